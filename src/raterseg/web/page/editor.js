// The drawing tools. A stroke shows at once in ink, and the server then draws it into the mask, at full resolution.

import { action, query, request, showProblem } from "./api.js";
import { BrushSize } from "./brush.js";
import { ask } from "./dialog.js";
import { byId, element } from "./dom.js";
import { DRAFT, Edits } from "./edits.js";
import { Ink } from "./ink.js";
import { coalesced } from "./pacing.js";
import { Polygon } from "./polygon.js";

/**
 * @typedef {import("./ink.js").Stroke} Stroke
 * @typedef {import("./edits.js").Edit} Edit
 * @typedef {{index: number, pixels: string, edits: number, plane: number, slice: number, display: object}} View
 * @typedef {{key: string}} Source
 * @typedef {import("./edits.js").Listener & {onChange: () => unknown, onBusy: () => void, drawableView: () => View | null}} Listener
 */

/** @type {Record<string, {shape: string, adds: boolean} | null>} */
const TOOLS = {
  move: null,
  brush: { shape: "brush", adds: true },
  eraser: { shape: "brush", adds: false },
  lasso: { shape: "lasso", adds: true },
  cut: { shape: "lasso", adds: false },
  polygon: { shape: "polygon", adds: true },
  click: { shape: "click", adds: true },
};
const SHAPINGS = [
  { value: "fill", label: "Fill between slices", about: "Fills the empty slices between those that are drawn in this plane." },
  { value: "smooth", label: "Smooth", about: "Evens out bumps that are finer than the brush. The size stays." },
  { value: "specks", label: "Remove small islands", about: "Those that are smaller than the brush." },
  { value: "largest", label: "Keep the largest island" },
];
const PEN_ERASER = 32;
const MOST_POINTS = 10_000;
const SMALLEST_BOX = 8;
/** @type {Record<string, number>} */
const REACHES = { mouse: 8, pen: 10, touch: 18 };

export class Editor {
  name = "move";
  /** The one under way. @type {Stroke | null} */
  stroke = null;
  /** @type {(Polygon & {stroke: Stroke}) | null} */
  polygon = null;
  /** What that stroke or polygon edits. @type {{view: View, source: string} | null} */
  begunOn = null;
  /** The edits that the contours on screen do not show yet. @type {Edit[]} */
  unseen = [];
  /** @type {PointerEvent | null} */
  pointer = null;
  select = /** @type {HTMLSelectElement} */ (byId("structure"));

  /** @param {{structures: string[]}} review @param {any} scene @param {any} choice @param {Listener} listener */
  constructor(review, scene, choice, listener) {
    this.review = review;
    this.scene = scene;
    this.choice = choice;
    this.listener = listener;
    this.viewer = scene.viewer;
    this.ink = new Ink(this.viewer);
    this.edits = new Edits(listener);
    this.brush = new BrushSize(() => this.showBrush(this.pointer));
    this.encodeSoon = coalesced(() => this.encode());
    for (const name of Object.keys(TOOLS)) byId(`tool-${name}`).onclick = action(() => this.use(name));
    byId("structure").append(...review.structures.map((name, structure) => element("option", { value: structure }, name)));
    byId("structure").hidden = byId("take").hidden = review.structures.length < 2;
    byId("structure").onchange = action(() => this.use(this.name));
    this.viewer.svg.addEventListener("pointermove", (/** @type {PointerEvent} */ event) => this.showBrush(event));
    this.viewer.svg.addEventListener("pointerleave", () => this.showBrush(null));
  }

  get structure() {
    return Number(this.select.value);
  }

  get isBusy() {
    return Boolean(this.stroke || this.unseen.length);
  }

  /** A stroke that is under way is finished with the tool that began it. @param {string} name */
  use(name) {
    this.closePolygon();
    this.name = name;
    this.viewer.tool = TOOLS[name] && this;
    byId("stage").dataset.tool = name;
    for (const other of Object.keys(TOOLS)) byId(`tool-${other}`).ariaPressed = String(other === name);
    this.showBrush(null);
    if (TOOLS[name] && !this.isEditedOnShow) this.choice.reveal();
    return this.listener.onChange();
  }

  nextStructure() {
    this.select.value = String((this.structure + 1) % this.select.length);
    return this.use(this.name);
  }

  get isEditedOnShow() {
    const { source } = this.choice;
    return Boolean(source) && this.choice.isShown(source) && this.choice.showsStructure(source, this.structure);
  }

  get outline() {
    return this.scene.lines.find((/** @type {{source: Source, structure: number}} */ { source, structure }) => source.key === this.choice.key && structure === this.structure)?.path ?? "";
  }

  /** @param {PointerEvent | null} event */
  showBrush(event) {
    this.pointer = event;
    this.ink.showBrush(TOOLS[this.name]?.shape === "brush" ? event : null, this.brush.radius);
  }

  // So that a click on what is on show is quick, and missing weights are reported before anyone clicks.
  async encode() {
    if (this.name !== "click" || !this.scene.view) return;
    byId("stage").classList.add("encoding");
    await this.encodeAhead(this.scene.view).catch((error) => {
      showProblem(error);
      if (this.name === "click") this.use("move");
    });
    byId("stage").classList.remove("encoding");
  }

  /** @param {View} view */
  async encodeAhead({ index, plane, slice, display }) {
    if (this.name === "click") await request(`images/${index}/encoded?${query({ plane, slice, ...display })}`);
  }

  /** @param {PointerEvent} event */
  begin(event) {
    if (this.polygon) return this.pressPolygon(event);
    const [view, tool] = [this.listener.drawableView(), TOOLS[this.name]];
    if (!view || !tool) return;
    // Nothing is edited unseen: this press only brings the contour back.
    if (this.choice.source && !this.isEditedOnShow) return action(() => this.use(this.name))();
    const { shape, adds } = tool;
    const isInside = shape === "click" && this.scene.holds(this.outline, event);
    const isFlipped = Boolean(event.buttons & PEN_ERASER) || event.altKey || isInside;
    const [{ plane, slice }, { structure }] = [view, this];
    const stroke = { shape, adds: adds && !isFlipped, radius: this.brush.radius, points: [], structure, plane, slice };
    this.begunOn = { view, source: this.base() };
    if (shape === "polygon") {
      this.polygon = Object.assign(new Polygon(), { stroke });
      this.listener.onBusy();
      return this.pressPolygon(event);
    }
    this.stroke = stroke;
    this.lifted = new Promise((resume) => (this.onLift = () => resume(null)));
    this.extend(event);
  }

  /** @param {PointerEvent} event @returns {import("./ink.js").Point} */
  pointOf(event) {
    const { x, y } = this.viewer.pointAt(event);
    return [Math.round(x * 100) / 100, Math.round(y * 100) / 100];
  }

  /** @param {PointerEvent} event */
  pressPolygon(event) {
    this.polygon?.press(this.pointOf(event), (REACHES[event.pointerType] ?? REACHES.mouse) / this.viewer.matrix.a);
    this.draw();
  }

  dropPoint() {
    this.polygon?.points.pop();
    this.draw();
  }

  // Whatever else the person does closes it too, so that it is never lost.
  closePolygon() {
    const { polygon } = this;
    if (!polygon) return;
    this.polygon = null;
    this.sendStroke({ ...polygon.stroke, shape: "lasso", points: polygon.points });
    this.draw();
  }

  escape() {
    if (!this.stroke && !this.polygon) return this.use("move");
    this.polygon = null;
    this.cancel();
  }

  /** @param {PointerEvent} event */
  extend(event) {
    if (this.polygon) {
      this.polygon.drag(this.pointOf(event));
      return this.ink.showPolygon(this.polygon.points);
    }
    if (!this.stroke) return;
    const { points, shape } = this.stroke;
    const [from, events] = [Math.max(points.length - 1, 0), event.getCoalescedEvents?.() ?? []];
    for (const moved of events.length ? events : [event]) {
      if (points.length < MOST_POINTS) points.push(this.pointOf(moved));
    }
    if (shape === "brush") return this.ink.add(this.stroke, points.slice(from));
    if (shape === "lasso") return this.ink.showLasso(points);
    const [[left, top], [right, bottom]] = [points[0], points[points.length - 1]];
    const isBox = Math.hypot(right - left, bottom - top) * this.viewer.matrix.a >= SMALLEST_BOX;
    this.stroke.points = isBox ? [[left, top], [right, bottom]] : [[left, top]];
    this.ink.showLasso(isBox ? [[left, top], [right, top], [right, bottom], [left, bottom]] : []);
  }

  cancel() {
    this.stroke = null;
    this.polygon?.takeBack();
    this.onLift?.();
    this.draw();
  }

  end() {
    if (this.polygon?.release()) this.closePolygon();
    if (this.stroke) this.sendStroke(this.stroke);
    this.cancel();
  }

  /** @param {Stroke} stroke */
  sendStroke(stroke) {
    if (!this.begunOn || (stroke.shape === "lasso" && stroke.points.length < 3)) return;
    const { view } = this.begunOn;
    const source = this.base() === DRAFT && this.hasEdited(view) ? DRAFT : this.begunOn.source;
    showProblem(null);
    this.send(stroke.shape === "click" ? "clicks" : "strokes", { ...stroke, ...view.display, source }, stroke, view);
  }

  /** With the Click tool, the contour's box is carried, and the model outlines what is in it. @param {1 | -1} step */
  carry(step) {
    const { view } = this.scene;
    if (!view) return;
    if (!this.isEditedOnShow) this.choice.reveal();
    const { plane, slice, display } = view;
    this.send("carry", { source: this.base(), structure: this.structure, plane, slice, step, as_box: this.name === "click", ...display });
  }

  /** Whether an edit of the person's own has been made since that view was drawn. @param {View} view */
  hasEdited({ index, edits }) {
    return this.scene.view?.edits !== edits || this.unseen.some((edit) => edit.index === index && edit.hasChanged);
  }

  // What an edit changes: the chosen contour, which becomes the draft with the first edit.
  base() {
    const { view } = this.scene;
    return view && this.hasEdited(view) ? DRAFT : this.choice.source ? this.choice.fullKey : "blank";
  }

  /** @param {(source: Source) => string} labelOf */
  async take(labelOf) {
    const options = /** @type {Source[]} */ (this.choice.sources).filter(({ key }) => key !== DRAFT).map((source) => ({ value: source.key, label: labelOf(source) }));
    await this.sendChosen("take", "other", { title: `Take the ${this.review.structures[this.structure]} from`, options });
  }

  /** @param {boolean} isVolume */
  async reshape(isVolume) {
    const { structures } = this.review;
    const title = structures.length > 1 ? `Shape the ${structures[this.structure]}` : "Shape the contour";
    const text = `The brush is ${byId("size-name").textContent} wide.`;
    await this.sendChosen("shape", "tool", { title, text, options: SHAPINGS.slice(isVolume ? 0 : 1) });
  }

  /** @param {string} route @param {string} field @param {import("./dialog.js").Question} question */
  async sendChosen(route, field, question) {
    const [{ view }, source] = [this.scene, this.base()];
    const answer = view && (await ask(question));
    if (!answer) return;
    if (!this.isEditedOnShow) this.choice.reveal();
    const { plane, slice } = view;
    this.send(route, { source, structure: this.structure, [field]: answer, plane, slice, radius: this.brush.radius }, null, view);
  }

  /** @param {string} route @param {object} body @param {Stroke | null} stroke @param {View | null} view */
  send(route, body = {}, stroke = null, view = this.scene.view) {
    if (!view) return;
    const { index, pixels, edits } = view;
    /** @type {Edit} */
    const edit = { index, route, body: { ...body, pixels, edits }, stroke };
    this.unseen.push(edit);
    this.listener.onBusy();
    this.edits.add(edit);
    return edit;
  }

  // The edits that a reload which starts now will show.
  answered() {
    return this.unseen.filter((edit) => !this.edits.waiting.includes(edit));
  }

  /** @param {Edit[]} edits */
  forget(edits) {
    this.unseen = this.unseen.filter((edit) => !edits.includes(edit));
  }

  draw() {
    const { view } = this.scene;
    const placeOf = (/** @type {View | undefined} */ shown) => `${shown?.index} ${shown?.plane} ${shown?.slice}`;
    if (placeOf(view) !== placeOf(this.begunOn?.view)) this.closePolygon();
    if (!this.stroke) this.ink.showPolygon(this.polygon?.points ?? []);
    byId("ink").hidden = !view || !(TOOLS[this.name] || this.stroke) || this.choice.isBare;
    if (byId("ink").hidden) return;
    const isHere = (/** @type {Stroke} */ { plane, slice, structure }) => plane === view.plane && slice === view.slice && structure === this.structure;
    const strokes = this.unseen.flatMap(({ index, stroke }) => (index === view.index && stroke && isHere(stroke) ? [stroke] : []));
    this.ink.draw(this.outline, [...strokes, ...(this.stroke?.shape === "brush" ? [this.stroke] : [])]);
  }
}
