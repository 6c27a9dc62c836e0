// The brush's size: in millimetres where the image has them, so that it is the same on every image and plane.

import { byId, clamp } from "./dom.js";

const MOST_PIXELS = 1000;
const STEP = 1.25;

export class BrushSize {
  /** @param {() => void} onChange */
  constructor(onChange) {
    this.onChange = onChange;
    this.slider = /** @type {HTMLInputElement} */ (byId("size"));
    /** What the person has set, by unit. @type {Record<string, number>} */
    this.chosen = {};
    this.image = { unit: "px", pixel: 1, width: 1 };
    this.slider.oninput = () => this.set(2 ** this.slider.valueAsNumber * this.image.pixel);
  }

  /** The diameter, in the image's unit. Until the person sets it, it suits the image. */
  get size() {
    const { unit, pixel, width } = this.image;
    const size = clamp(this.chosen[unit] ?? Math.max(width / 40, 3) * pixel, pixel, MOST_PIXELS * pixel);
    return unit === "px" || size >= 5 ? Math.round(size) : Number(size.toPrecision(2));
  }

  /** In pixels across the plane. */
  get radius() {
    return this.size / this.image.pixel / 2;
  }

  /** @param {{pixel: number, width: number}} plane @param {boolean} hasMillimetres */
  suit({ pixel, width }, hasMillimetres) {
    this.image = { unit: hasMillimetres ? "mm" : "px", pixel, width };
    this.draw();
  }

  /** @param {1 | -1} way */
  step(way) {
    const { size } = this;
    this.set(size * STEP ** way);
    if (this.size === size) this.set(size + way);
  }

  /** @param {number} size */
  set(size) {
    this.chosen[this.image.unit] = size;
    this.draw();
    this.onChange();
  }

  draw() {
    this.slider.value = String(Math.log2(2 * this.radius));
    byId("size-name").textContent = `${this.size} ${this.image.unit}`;
  }
}
