// Going through the objects that some rater missed, split or merged, to keep, drop, split or merge each.

import { query, request, showProblem } from "./api.js";
import { byId, svgElement } from "./dom.js";

export const OBJECT_TOOLS = ["keep", "drop", "split", "merge"];

/**
 * @typedef {object} Disputed
 * @property {number} count
 * @property {number} place
 * @property {number[]} [mark]
 * @property {string} text
 * @property {number[]} position
 * @property {number[]} frame
 * @property {number[]} view
 */

export class Objects {
  /** @param {any} browse */
  constructor(browse) {
    this.browse = browse;
    this.isOpen = false;
    /** @type {Disputed | null} */
    this.found = null;
    /** The image, structure and plane that `found` is about. */
    this.subject = "";
  }

  get wanted() {
    const { list, editor, planes } = this.browse;
    return `${list.current} ${editor.structure} ${planes.plane}`;
  }

  close() {
    Object.assign(this, { isOpen: false, found: null, subject: "" });
    return this.browse.show();
  }

  /** The first step opens the bar. @param {number} by */
  async step(by) {
    const { browse, wanted } = this;
    if (!browse.details?.has_objects) return;
    const place = this.found && this.subject === wanted ? this.found.place + by : 0;
    Object.assign(this, { isOpen: true, found: null, subject: wanted });
    const asked = query({ structure: browse.editor.structure, plane: browse.planes.plane, place: place || 0 });
    /** @type {Disputed} */
    const found = await request(`images/${browse.list.current}/object?${asked}`);
    if (this.subject !== wanted) return;
    this.found = found;
    if (found.count && browse.planes.isVolume) browse.planes.position = [...found.position];
    await browse.show();
    if (found.count && this.subject === wanted) browse.viewer.look(found.view);
  }

  /** Keeping or dropping settles an object, so the next one follows. @param {string} tool */
  async edit(tool) {
    const { found, browse } = this;
    const { editor, choice, note } = browse;
    if (!found?.mark || this.subject !== this.wanted) return;
    if (!editor.isEditedOnShow) choice.reveal();
    const edit = editor.send("object", { source: editor.base(), structure: editor.structure, tool, mark: found.mark });
    await editor.edits.done;
    if (edit?.hasChanged === undefined || !["keep", "drop"].includes(tool)) return;
    const isLast = found.place + 1 === found.count;
    if (!isLast) await this.step(1);
    note.show(`${tool === "keep" ? "Kept" : "Dropped"} object ${found.place + 1}${isLast ? ", which was the last" : ""}`);
  }

  draw() {
    const { found, browse } = this;
    const isOffered = Boolean(browse.details?.has_objects);
    byId("objects").hidden = !isOffered;
    byId("object-bar").hidden = !(this.isOpen && isOffered);
    if (byId("object-bar").hidden) return;
    if (this.subject !== this.wanted) return void this.step(0).catch(showProblem);
    byId("object-place").textContent = found?.count ? `${found.place + 1} of ${found.count}` : "";
    byId("object-text").textContent = byId("object-text").title = !found ? "" : found.count ? found.text : "Every rater has the same objects here.";
    for (const tool of OBJECT_TOOLS) byId(`object-${tool}`).ariaDisabled = String(!found?.count);
    if (!found?.count) return;
    const [x, y, width, height] = found.frame;
    browse.viewer.svg.append(svgElement("rect", { class: "frame", x, y, width, height }));
  }
}
