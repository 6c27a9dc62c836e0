// @ts-nocheck
// What the viewer holds: the picture, a sharper part of it where it is large, the uncertainty and the contours.

import { fetchPicture, query, request } from "./api.js";
import { byId, picture, svgElement } from "./dom.js";
import { contour } from "./pens.js";

const SETTLED_MILLISECONDS = 120;
const REACHES = [2, 5, 9, 16];

export class Scene {
  constructor(viewer, choice, pens) {
    Object.assign(this, { viewer, choice, pens, view: null, lines: [], sharp: null });
    this.probe = document.createElement("canvas").getContext("2d");
  }

  // A `view` has index, pixels, plane, slice, display, wanted, chosen, beside, hidden and uncertainty.
  static async fetch(view) {
    const { index, pixels, plane, slice, display, wanted, chosen, beside, hidden, uncertainty } = view;
    const source = wanted.map(([key]) => key);
    const [shown, traced] = await Promise.all([
      fetchPicture(index, pixels, { plane, slice, ...display }),
      request(`images/${index}/outlines?${query({ plane, slice, source, chosen, beside, hidden, uncertainty })}`),
    ]);
    return { ...view, ...shown, ...traced, doubt: traced.uncertainty };
  }

  static fetchPart({ index, pixels, plane, slice, display }, box) {
    return fetchPicture(index, pixels, { plane, slice, ...display, box: box.map(Math.round) });
  }

  draw(view) {
    const isSamePicture = view.picture === this.view?.picture && view.index === this.view.index;
    if (!isSamePicture) Object.assign(this, { overview: picture(view.picture, view.box), sharp: null });
    this.view = view;
    this.lines = this.linesOf(view);
    const doubt = view.doubt ? [picture(view.doubt, view.box)] : [];
    const neighbours = (this.choice.isBare ? [] : (view.neighbours ?? [])).map((d) => svgElement("path", { class: "neighbour", d }));
    const kept = [this.overview, this.sharp].filter(Boolean);
    // A picture that is put in again is decoded again, which flickers.
    for (const child of [...this.viewer.svg.children]) if (!kept.includes(child)) child.remove();
    this.viewer.svg.append(...(isSamePicture ? [] : kept), ...doubt, ...neighbours, ...this.lines.map(({ node }) => node));
    if (!isSamePicture) this.sharpenSoon();
  }

  linesOf({ wanted, outlines }) {
    return wanted.flatMap(([key, source]) =>
      Object.entries(outlines[key]).filter(([structure]) => this.choice.showsStructure(source, Number(structure))).map(([structure, path]) => {
        const node = contour(path, this.pens.of(source, Number(structure)), source.key === this.choice.key);
        Object.assign(node.dataset, { key: source.key, structure });
        node.classList.toggle("excluded", Boolean(source.masks?.some((mask) => mask.excluded && [null, Number(structure)].includes(mask.structure))));
        return { source, structure: Number(structure), path, node };
      }));
  }

  clear() {
    Object.assign(this, { view: null, lines: [], sharp: null });
    this.viewer.svg.replaceChildren();
    delete byId("viewer").dataset.image;
  }

  sharpenSoon() {
    clearTimeout(this.timer);
    if (this.view?.is_reduced) this.timer = setTimeout(() => this.sharpen().catch(() => {}), SETTLED_MILLISECONDS);
  }

  async sharpen() {
    const { overview } = this;
    const part = await Scene.fetchPart(this.view, this.viewer.visible);
    if (overview !== this.overview || !this.view) return;
    const before = this.sharp;
    this.sharp = picture(part.picture, part.box);
    this.sharp.addEventListener("load", () => before?.remove());
    (before?.isConnected ? before : overview).after(this.sharp);
  }

  holds(path, event) {
    const { x, y } = this.viewer.pointAt(event);
    return this.probe.isPointInPath(new Path2D(path), x, y, "evenodd");
  }

  // The lines nearest to the pointer: several, where they run together.
  linesAt(event, isExact = false) {
    const [{ x, y }, scale] = [this.viewer.pointAt(event), this.viewer.matrix.a];
    for (const reach of isExact ? REACHES.slice(0, 2) : REACHES) {
      Object.assign(this.probe, { lineWidth: (2 * reach) / scale, lineJoin: "round" });
      const near = this.lines.filter((line) => this.probe.isPointInStroke((line.shape ??= new Path2D(line.path)), x, y));
      if (near.length) return near.reverse();
    }
    return [];
  }
}
