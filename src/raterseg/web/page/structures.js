// @ts-nocheck
// The ways to narrow the view to a structure: its box, its "Only" button, and a reason that names it.

import { action } from "./api.js";
import { byId, element, rebuild } from "./dom.js";
import { swatch } from "./pens.js";

export class Structures {
  // `listener` has onChange() and onLookAt(structure).
  constructor(names, choice, pens, listener) {
    Object.assign(this, { names, choice, pens, listener, dice: {}, followsReasons: false });
    byId("structures-part").hidden = names.length < 2;
    byId("all-structures").onclick = this.changing(() => choice.hiddenStructures.clear());
  }

  // The one that is on show, if the others are hidden.
  get lone() {
    const shown = [...this.names.keys()].filter((structure) => !this.choice.hiddenStructures.has(structure));
    return shown.length === 1 && this.names.length > 1 ? shown[0] : null;
  }

  changing(work) {
    return action(() => {
      this.followsReasons = false;
      work();
      return this.listener.onChange();
    });
  }

  showOnly(structure) {
    this.choice.hideStructures([...this.names.keys()].filter((other) => other !== structure));
  }

  lookingAt(structure, isReason) {
    return action(() => {
      this.followsReasons = isReason;
      this.showOnly(structure);
      return this.listener.onLookAt(structure);
    });
  }

  // A reason is about one image, so the next shows its own worst structure. "Only" holds from image to image.
  open({ reasons, dice, worst }, isNewImage) {
    this.dice = dice;
    if (isNewImage && this.followsReasons) this.showOnly(worst);
    const reason = ({ text, structure }) =>
      structure === null ? text : element("button", { title: "Look at it closely", onclick: this.lookingAt(structure, true) }, text);
    rebuild(byId("reasons"), reasons, () => reasons.map((one) => element("li", {}, reason(one))));
  }

  row(name, structure) {
    const box = element("input", { type: "checkbox", ariaLabel: name, onchange: this.changing(() => this.choice.toggleStructure(structure)) });
    return element(
      "div",
      { className: "source" },
      element("label", {}, box, swatch(this.pens.ofStructure(structure)), element("span", {}, name)),
      element("small", { className: "soft", title: "The mean Dice between its contours" }),
      element("button", { className: "minor", ariaLabel: `Only ${name}`, onclick: this.lookingAt(structure, false) }, "Only"),
    );
  }

  draw() {
    rebuild(byId("structures"), this.pens.isByStructure, () => this.names.map((name, structure) => this.row(name, structure)));
    [...byId("structures").children].forEach((row, structure) => {
      row.querySelector("input").checked = !this.choice.hiddenStructures.has(structure);
      row.querySelector("small").textContent = this.dice[structure]?.toFixed(2) ?? "";
    });
    byId("all-structures").hidden = !this.choice.hiddenStructures.size;
  }
}
