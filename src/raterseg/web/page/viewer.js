// @ts-nocheck
// An SVG that zooms and pans by wheel, drag, pinch and keyboard, and hands strokes and taps on.

import { clamp } from "./dom.js";

const FEWEST_PIXELS_ACROSS = 12;
const TAP_DISTANCE = 6;
const [MIDDLE_BUTTON, RIGHT_BUTTON] = [1, 2];

export class Viewer {
  // `listener` has onLook(), onTap(event), onRightDrag(across, down), and onWheel(event), which is true if it took it.
  constructor(svg, listener) {
    Object.assign(this, { svg, listener, pointers: new Map(), tool: null, gesture: null, hasPen: false });
    this.box = this.whole = [0, 0, 1, 1];
    svg.addEventListener("wheel", (event) => {
      event.preventDefault();
      if (listener.onWheel(event)) return;
      this.zoom(Math.exp(-Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 400, 0.3)), this.pointAt(event));
    }, { passive: false });
    svg.addEventListener("contextmenu", (event) => event.preventDefault());
    // Chromium would take a quick stroke for a fling, and swallow the next tap, on Undo perhaps, to stop it.
    svg.addEventListener("touchmove", (event) => event.preventDefault(), { passive: false });
    svg.addEventListener("pointerdown", (event) => this.press(event));
    svg.addEventListener("pointermove", (event) => this.move(event));
    for (const end of ["pointerup", "pointercancel"]) svg.addEventListener(end, (event) => this.release(event));
    new ResizeObserver(() => listener.onLook()).observe(svg.parentElement);
  }

  press(event) {
    // Once a pen is in use, a touch may be the hand that holds it: it never draws, nor ends a stroke.
    this.hasPen ||= event.pointerType === "pen";
    const isHand = this.hasPen && event.pointerType === "touch";
    if (isHand && this.gesture?.kind === "draw") return;
    if (event.pointerType === "pen") this.pointers.clear();
    this.svg.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, event);
    if (this.gesture?.kind === "draw") this.gesture.tool.cancel();
    const isPlain = this.pointers.size === 1 && event.button !== MIDDLE_BUTTON;
    const kind = !isPlain ? "move" : event.button === RIGHT_BUTTON ? "adjust" : isHand || event.shiftKey ? "move" : this.tool ? "draw" : "tap";
    this.gesture = { kind, start: event, tool: this.tool };
    if (kind === "draw") this.tool.begin(event);
  }

  move(event) {
    const before = this.pointers.get(event.pointerId);
    if (!before) return;
    const { kind, start } = this.gesture;
    if (kind === "tap" && distance(event, start) < TAP_DISTANCE) return;
    this.pointers.set(event.pointerId, event);
    if (kind === "draw") return this.gesture.tool.extend(event);
    if (kind === "adjust") return this.listener.onRightDrag(event.clientX - before.clientX, event.clientY - before.clientY);
    this.gesture.kind = "move";
    const other = [...this.pointers.values()].find((pointer) => pointer !== event);
    const [from, to, fingers] = [this.pointAt(before), this.pointAt(event), this.pointers.size];
    this.pan((from.x - to.x) / this.box[2] / fingers, (from.y - to.y) / this.box[3] / fingers);
    if (other) {
      const middle = { clientX: (event.clientX + other.clientX) / 2, clientY: (event.clientY + other.clientY) / 2 };
      this.zoom(Math.max(distance(event, other), 1) / Math.max(distance(before, other), 1), this.pointAt(middle));
    }
  }

  release(event) {
    if (!this.pointers.delete(event.pointerId) || this.pointers.size) return;
    const [{ kind, tool }, isMeant] = [this.gesture, event.type === "pointerup"];
    this.gesture = null;
    if (kind === "draw") tool[isMeant ? "end" : "cancel"]();
    if (kind === "tap" && isMeant) this.listener.onTap(event);
  }

  // From the image's coordinates to those of the element.
  get matrix() {
    const [x, y, width, height] = this.box;
    const frame = this.svg.getBoundingClientRect();
    const scale = Math.min(frame.width / width, frame.height / height) || 1;
    return new DOMMatrix([scale, 0, 0, scale, frame.width / 2 - scale * (x + width / 2), frame.height / 2 - scale * (y + height / 2)]);
  }

  within({ clientX, clientY }) {
    const { left, top } = this.svg.getBoundingClientRect();
    return new DOMPoint(clientX - left, clientY - top);
  }

  pointAt(event) {
    return this.within(event).matrixTransform(this.matrix.inverse());
  }

  // What is on screen, which is more than the box unless their shapes are alike.
  get visible() {
    const { left, top, right, bottom } = this.svg.getBoundingClientRect();
    const [from, to] = [this.pointAt({ clientX: left, clientY: top }), this.pointAt({ clientX: right, clientY: bottom })];
    return [from.x, from.y, to.x - from.x, to.y - from.y];
  }

  look(box) {
    this.box = box;
    this.svg.setAttribute("viewBox", box.join(" "));
    this.listener.onLook();
  }

  zoom(factor, at) {
    const [x, y, width, height] = this.box;
    const side = Math.max(width, height);
    const step = side / clamp(side / factor, Math.min(FEWEST_PIXELS_ACROSS, side), 2 * Math.max(this.whole[2], this.whole[3]));
    at ??= { x: x + width / 2, y: y + height / 2 };
    this.look([at.x - (at.x - x) / step, at.y - (at.y - y) / step, width / step, height / step]);
  }

  // By shares of the view. Its centre stays on the image, so that the image is never lost.
  pan(across, down) {
    const [x, y, width, height] = this.box;
    const within = (start, side, whole) => clamp(start, -side / 2, whole - side / 2);
    this.look([within(x + across * width, width, this.whole[2]), within(y + down * height, height, this.whole[3]), width, height]);
  }
}

const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
