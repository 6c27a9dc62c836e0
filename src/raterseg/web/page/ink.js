// The structure being edited, filled in, with the strokes that the server has not drawn yet.
// The canvas is as large as the screen, not the image, so a stroke costs the same on any image.

import { byId } from "./dom.js";

const COLOUR = "#22F0E0";
const CLICK_RADIUS = 5;
const HANDLE = 4;

/**
 * @typedef {import("./polygon.js").Point} Point
 * @typedef {{shape: string, adds: boolean, radius: number}} Nib
 * @typedef {Nib & {points: Point[], structure: number, plane: number, slice: number}} Stroke
 */

export class Ink {
  /** @param {any} viewer */
  constructor(viewer) {
    this.viewer = viewer;
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("ink"));
    this.context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
  }

  /** @param {string} path @param {Stroke[]} strokes */
  draw(path, strokes) {
    const { canvas, context } = this;
    const { width, height } = this.viewer.svg.getBoundingClientRect();
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    context.setTransform(new DOMMatrix().scale(devicePixelRatio).multiply(this.viewer.matrix));
    Object.assign(context, { fillStyle: COLOUR, strokeStyle: COLOUR, lineCap: "round", lineJoin: "round" });
    context.clip(new Path2D(`M0,0h${this.viewer.whole[2]}v${this.viewer.whole[3]}H0Z`));
    context.fill(new Path2D(path), "evenodd");
    for (const stroke of strokes) this.add(stroke, stroke.points);
  }

  /** @param {Nib} nib @param {Point[]} points @returns {void} */
  add({ shape, adds, radius }, points) {
    const { context } = this;
    if (shape === "click") return this.add({ shape: "brush", adds, radius: CLICK_RADIUS / this.viewer.matrix.a }, points.slice(-1));
    context.globalCompositeOperation = adds ? "source-over" : "destination-out";
    context.beginPath();
    for (const [x, y] of points) context.lineTo(x, y);
    if (shape === "lasso") return context.fill("evenodd");
    context.lineWidth = 2 * radius;
    context.stroke();
    context.beginPath();
    context.arc(...points[0], radius, 0, 2 * Math.PI);
    context.fill();
  }

  /** @param {PointerEvent | null} event @param {number} radius */
  showBrush(event, radius) {
    const { x, y } = event ? this.viewer.within(event) : { x: 0, y: 0 };
    const ring = { cx: x, cy: y, r: event ? radius * this.viewer.matrix.a : 0 };
    for (const [name, value] of Object.entries(ring)) byId("ring").setAttribute(name, String(value));
  }

  /** @param {Point[]} points @param {boolean} hasHandles */
  showLasso(points, hasHandles = false) {
    const { matrix } = this.viewer;
    const onScreen = points.map((point) => new DOMPoint(...point).matrixTransform(matrix));
    byId("loop").setAttribute("points", onScreen.map(({ x, y }) => `${x},${y}`).join(" "));
    const handle = (/** @type {DOMPoint} */ { x, y }) => `M${x - HANDLE},${y - HANDLE}h${2 * HANDLE}v${2 * HANDLE}h${-2 * HANDLE}Z`;
    byId("handles").setAttribute("d", hasHandles ? onScreen.map(handle).join("") : "");
  }

  /** @param {Point[]} points */
  showPolygon(points) {
    this.showLasso(points, true);
  }
}
