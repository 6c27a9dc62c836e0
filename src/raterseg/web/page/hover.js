// @ts-nocheck
// Naming the contours under the pointer.

import { byId, element } from "./dom.js";
import { swatch } from "./pens.js";

const MOST_NAMED = 6;
const OFFSET = 16;

export class Hover {
  constructor(scene, describe) {
    Object.assign(this, { scene, describe, lines: [] });
    const { svg } = scene.viewer;
    svg.addEventListener("pointermove", (event) => (event.buttons || scene.viewer.tool ? this.hide() : this.show(event)));
    // A finger leaves as soon as it is lifted, and its label should stay to be read.
    svg.addEventListener("pointerleave", (event) => event.pointerType === "touch" || this.hide());
  }

  show(event) {
    this.hide();
    this.lines = this.scene.linesAt(event);
    if (!this.lines.length) return;
    const [label, { x, y }] = [byId("hover"), this.scene.viewer.within(event)];
    const rows = this.lines.slice(0, MOST_NAMED).map(({ source, structure }) =>
      element("div", {}, swatch(this.scene.pens.of(source, structure)), this.describe(source, structure)));
    const rest = this.lines.length - rows.length;
    label.replaceChildren(...rows, ...(rest ? [element("div", { className: "soft" }, `and ${rest} more`)] : []));
    label.hidden = false;
    const { clientWidth, clientHeight } = label.parentElement;
    label.style.left = `${Math.max(Math.min(x + OFFSET, clientWidth - label.offsetWidth), 0)}px`;
    label.style.top = `${y + OFFSET + label.offsetHeight > clientHeight ? y - OFFSET - label.offsetHeight : y + OFFSET}px`;
    for (const { node } of this.lines) node.classList.add("hovered");
  }

  hide() {
    byId("hover").hidden = true;
    for (const { node } of this.lines.splice(0)) node.classList.remove("hovered");
  }
}
