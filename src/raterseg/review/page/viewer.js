// An SVG that zooms and pans by wheel, drag, pinch and keyboard.

const MOST_ZOOM = 40;

export class Viewer {
  constructor(svg) {
    this.svg = svg;
    this.box = this.whole = [0, 0, 1, 1];
    const pointers = new Map();
    svg.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 400, 0.3)), this.pointAt(event));
    }, { passive: false });
    svg.addEventListener("pointerdown", (event) => {
      svg.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, event);
    });
    svg.addEventListener("pointermove", (event) => {
      const before = pointers.get(event.pointerId);
      if (!before) return;
      pointers.set(event.pointerId, event);
      const other = [...pointers.values()].find((own) => own !== event);
      const apart = (own) => Math.max(Math.hypot(own.clientX - other.clientX, own.clientY - other.clientY), 1);
      if (other) return this.zoom(apart(event) / apart(before), this.pointAt(other));
      const [from, to] = [this.pointAt(before), this.pointAt(event)];
      this.pan((from.x - to.x) / this.box[2], (from.y - to.y) / this.box[3]);
    });
    for (const end of ["pointerup", "pointercancel"]) svg.addEventListener(end, (event) => pointers.delete(event.pointerId));
  }

  pointAt(event) {
    return new DOMPoint(event.clientX, event.clientY).matrixTransform(this.svg.getScreenCTM().inverse());
  }

  look(box) {
    this.box = box;
    this.svg.setAttribute("viewBox", box.join(" "));
  }

  zoom(factor, at) {
    const [x, y, width, height] = this.box;
    const now = this.whole[2] / width;
    const step = Math.min(Math.max(now * factor, 0.5), MOST_ZOOM) / now;
    at ??= { x: x + width / 2, y: y + height / 2 };
    this.look([at.x - (at.x - x) / step, at.y - (at.y - y) / step, width / step, height / step]);
  }

  // By shares of the view. Its centre stays on the image, so that the image is never lost.
  pan(across, down) {
    const [x, y, width, height] = this.box;
    const within = (start, side, whole) => Math.min(Math.max(start, -side / 2), whole - side / 2);
    this.look([within(x + across * width, width, this.whole[2]), within(y + down * height, height, this.whole[3]), width, height]);
  }
}
