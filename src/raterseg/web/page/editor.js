// @ts-nocheck
// The drawing tools. A stroke shows at once in ink, and the server then draws it into the mask, at full resolution.

import { action } from "./api.js";
import { DRAFT } from "./choice.js";
import { byId, clamp, element, rebuild } from "./dom.js";
import { Edits } from "./edits.js";
import { Ink } from "./ink.js";

const TOOLS = {
  move: null,
  brush: { shape: "brush", adds: true },
  eraser: { shape: "brush", adds: false },
  lasso: { shape: "lasso", adds: true },
  cut: { shape: "lasso", adds: false },
};
const PEN_ERASER = 32;
const MOST_POINTS = 10_000;
const LARGEST_BRUSH = 1000;

export class Editor {
  // `listener` has onChange(), onBusy(), settledView(), and what Edits needs.
  constructor(review, scene, choice, listener) {
    Object.assign(this, { scene, choice, listener, viewer: scene.viewer, name: "move", stroke: null, unseen: [] });
    this.ink = new Ink(this.viewer);
    this.edits = new Edits(listener);
    for (const name of Object.keys(TOOLS)) byId(`tool-${name}`).onclick = action(() => this.use(name));
    for (const route of ["undo", "redo"]) byId(`edit-${route}`).onclick = action(() => this.send(route, {}));
    byId("structure").append(...review.structures.map((name, structure) => element("option", { value: structure }, name)));
    byId("structure").hidden = review.structures.length < 2;
    byId("structure").onchange = action(() => this.use(this.name));
    byId("take").onchange = action(() => this.take(byId("take").value));
    byId("size").oninput = () => this.resize(1);
    this.viewer.svg.addEventListener("pointermove", (event) => this.showBrush(event));
    this.viewer.svg.addEventListener("pointerleave", () => this.showBrush(null));
  }

  get structure() {
    return Number(byId("structure").value);
  }

  get diameter() {
    return Math.round(2 ** byId("size").valueAsNumber);
  }

  get isBusy() {
    return Boolean(this.stroke || this.unseen.length);
  }

  // Until the person sets it, the brush suits the image.
  suit(width) {
    if (!this.isSized) byId("size").value = Math.log2(Math.max(width / 40, 3));
    byId("size-name").textContent = `${this.diameter} px`;
  }

  resize(factor) {
    this.isSized = true;
    const wanted = factor > 1 ? Math.ceil(this.diameter * factor) : Math.floor(this.diameter * factor);
    if (factor !== 1) byId("size").value = Math.log2(clamp(wanted, 1, LARGEST_BRUSH));
    this.suit();
    this.showBrush(this.pointer);
  }

  use(name) {
    this.cancel();
    this.name = name;
    this.viewer.tool = TOOLS[name] && this;
    byId("stage").dataset.tool = name;
    for (const other of Object.keys(TOOLS)) byId(`tool-${other}`).ariaPressed = String(other === name);
    this.showBrush(null);
    if (TOOLS[name] && !this.isEditedOnShow) this.choice.reveal();
    return this.listener.onChange();
  }

  nextStructure() {
    byId("structure").value = (this.structure + 1) % byId("structure").length;
    return this.use(this.name);
  }

  get isEditedOnShow() {
    const { source } = this.choice;
    return Boolean(source) && this.choice.isShown(source) && this.choice.showsStructure(source, this.structure);
  }

  showBrush(event) {
    this.pointer = event;
    this.ink.showBrush(TOOLS[this.name]?.shape === "brush" ? event : null, this.diameter / 2);
  }

  begin(event) {
    const view = this.listener.settledView();
    if (!view) return;
    // Nothing is edited unseen: this press only brings the contour back.
    if (this.choice.source && !this.isEditedOnShow) return action(() => this.use(this.name))();
    const { shape, adds } = TOOLS[this.name];
    const isFlipped = Boolean(event.buttons & PEN_ERASER) || event.altKey;
    const [{ plane, slice }, { structure }] = [view, this];
    this.stroke = { shape, adds: adds && !isFlipped, radius: this.diameter / 2, points: [], structure, plane, slice };
    this.extend(event);
  }

  extend(event) {
    if (!this.stroke) return;
    const { points, shape } = this.stroke;
    const [from, events] = [Math.max(points.length - 1, 0), event.getCoalescedEvents?.() ?? []];
    for (const { x, y } of (events.length ? events : [event]).map((moved) => this.viewer.pointAt(moved))) {
      if (points.length < MOST_POINTS) points.push([x, y].map((value) => Math.round(value * 100) / 100));
    }
    if (shape === "lasso") this.ink.showLasso(points);
    else this.ink.add(this.stroke, points.slice(from));
  }

  cancel() {
    this.stroke = null;
    this.ink.showLasso([]);
    this.draw();
  }

  end() {
    const { stroke } = this;
    this.stroke = null;
    if (stroke && this.scene.view && (stroke.shape === "brush" || stroke.points.length > 2)) {
      action(() => this.send("strokes", { ...stroke, source: this.base() }, stroke))();
    }
    this.cancel();
  }

  // What an edit changes: the chosen contour, which becomes the person's own with the first edit.
  base() {
    const isUnderway = this.unseen.some(({ index }) => index === this.scene.view.index);
    return isUnderway ? DRAFT : this.choice.source ? this.choice.fullKey : "blank";
  }

  take(other) {
    byId("take").value = "";
    return this.send("take", { source: this.base(), structure: this.structure, other });
  }

  send(route, body, stroke = null) {
    if (!this.scene.view) return;
    const { index, pixels } = this.scene.view;
    const edit = { index, route, body: { ...body, pixels }, stroke };
    this.unseen.push(edit);
    this.listener.onBusy();
    return this.edits.add(edit);
  }

  // The edits that a reload which starts now will show.
  answered() {
    return this.unseen.filter((edit) => !this.edits.waiting.includes(edit));
  }

  forget(edits) {
    this.unseen = this.unseen.filter((edit) => !edits.includes(edit));
  }

  draw() {
    const { view, lines } = this.scene;
    byId("ink").hidden = !view || !TOOLS[this.name] || this.choice.isBare;
    if (byId("ink").hidden) return;
    const isHere = ({ plane, slice, structure }) => plane === view.plane && slice === view.slice && structure === this.structure;
    const strokes = this.unseen.filter(({ index, stroke }) => index === view.index && stroke && isHere(stroke)).map(({ stroke }) => stroke);
    const line = lines.find(({ source, structure }) => source.key === this.choice.key && structure === this.structure);
    this.ink.draw(line?.path ?? "", [...strokes, ...(this.stroke?.shape === "brush" ? [this.stroke] : [])]);
  }

  drawControls(details, labelOf) {
    byId("edit-undo").disabled = !details?.draft?.can_undo && !this.unseen.length;
    byId("edit-redo").disabled = !details?.draft?.can_redo;
    const others = this.choice.sources.filter(({ key }) => key !== DRAFT);
    byId("take").hidden = byId("structure").hidden;
    const options = [["", "Take from…"], ...others.map((source) => [source.key, labelOf(source)])];
    rebuild(byId("take"), options, () => options.map(([value, label]) => element("option", { value }, label)));
  }
}
