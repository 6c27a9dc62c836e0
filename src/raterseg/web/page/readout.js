// The size of the structure that is being edited, and the image's value under the pointer.

import { query, request } from "./api.js";
import { byId } from "./dom.js";

const REST_MILLISECONDS = 80;

export class Readout {
  /** @param {any} scene */
  constructor(scene) {
    this.scene = scene;
    this.timer = 0;
    scene.viewer.svg.addEventListener("pointermove", (/** @type {PointerEvent} */ event) => this.follow(event));
    scene.viewer.svg.addEventListener("pointerleave", () => this.follow(null));
  }

  /** @param {number} structure */
  draw(structure) {
    const size = this.scene.view?.sizes?.[structure];
    byId("area").textContent = size && !size.startsWith("0 ") ? size : "";
    this.follow(this.pointer ?? null);
  }

  /** The server is asked once the pointer rests. @param {PointerEvent | null} event */
  follow(event) {
    clearTimeout(this.timer);
    this.pointer = event;
    if (event && !event.buttons) this.timer = setTimeout(() => this.read(event).catch(() => {}), REST_MILLISECONDS);
    else byId("value").textContent = "";
  }

  /** @param {PointerEvent} event */
  async read(event) {
    const { view, viewer } = this.scene;
    if (!view) return;
    const { x, y } = viewer.pointAt(event);
    /** @type {number[]} */
    const values = await request(`images/${view.index}/value?${query({ plane: view.plane, slice: view.slice, x, y })}`);
    const text = values.map((value) => (Number.isInteger(value) ? value : Number(value.toPrecision(4)))).join(", ");
    if (this.pointer === event) byId("value").textContent = text && `value ${text}`;
  }
}
