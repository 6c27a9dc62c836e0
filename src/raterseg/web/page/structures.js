// @ts-nocheck
// The ways to narrow the view to a structure: its box, its "Only" button, and a reason that names it.

import { action } from "./api.js";
import { byId, element, rebuild } from "./dom.js";
import { dashesOf, swatch } from "./pens.js";

export class Structures {
  // `listener` has onChange() and onLookAt(structure).
  constructor(names, choice, listener) {
    Object.assign(this, { choice, listener });
    const changing = (work) => action(() => {
      work();
      return listener.onChange();
    });
    this.boxes = names.map((_, structure) => element("input", { type: "checkbox", onchange: changing(() => choice.toggleStructure(structure)) }));
    byId("structures-part").hidden = names.length < 2;
    byId("all-structures").onclick = changing(() => choice.hiddenStructures.clear());
    byId("structures").append(...names.map((name, structure) => element(
      "div",
      { className: "source" },
      element("label", {}, this.boxes[structure], swatch({ dashes: dashesOf(structure) }), element("span", {}, name)),
      element("button", { className: "minor", ariaLabel: `Only ${name}`, onclick: this.lookingAt(structure) }, "Only"),
    )));
  }

  lookingAt(structure) {
    return action(() => {
      this.choice.hideStructures([...this.boxes.keys()].filter((other) => other !== structure));
      return this.listener.onLookAt(structure);
    });
  }

  drawReasons(reasons) {
    const reason = ({ text, structure }) =>
      structure === null ? text : element("button", { title: "Look at it closely", onclick: this.lookingAt(structure) }, text);
    rebuild(byId("reasons"), reasons, () => reasons.map((one) => element("li", {}, reason(one))));
  }

  draw() {
    this.boxes.forEach((box, structure) => (box.checked = !this.choice.hiddenStructures.has(structure)));
    byId("all-structures").hidden = !this.choice.hiddenStructures.size;
  }
}
