// @ts-nocheck
// Saving a style under a name, and the styles that are saved.

import { action } from "./api.js";
import { ask } from "./dialog.js";
import { byId, element, rebuild } from "./dom.js";
import { Gate } from "./pacing.js";

const PLACEHOLDER = / IMAGES(?= -o masks --as )/;
const folded = (name) => name.trim().normalize("NFC").toLowerCase();

export class SavedStyles {
  constructor(review, send, onSaved) {
    Object.assign(this, { review, send, onSaved, gate: new Gate(() => this.drawGate()) });
    const save = this.gate.pass(action(() => this.save()));
    // The form is not checked by the browser, which would complain at the second half of a double click.
    byId("save").onsubmit = (event) => {
      event.preventDefault();
      if (byId("style-name").value.trim()) save();
      else byId("style-name").focus();
    };
  }

  drawGate() {
    byId("save").querySelector("button").ariaDisabled = String(this.gate.isClosed);
  }

  async save() {
    const input = byId("style-name");
    const typed = input.value;
    const earlier = this.review.style.saved.find(({ name }) => folded(name) === folded(input.value));
    const question = earlier && { title: `Replace “${earlier.name}”?`, text: `It is saved as ${this.variantOf(earlier)}.`, confirm: "Replace" };
    try {
      if (earlier && (await ask(question)) === null) return;
      await this.send("save", { name: input.value, replace: Boolean(earlier) });
    } catch (error) {
      input.focus();
      throw error;
    }
    if (input.value === typed) input.value = "";
    await this.onSaved(this.review.style.saved.at(-1).output);
  }

  async delete(name) {
    const text = "Its model is removed from the review's folder. Your picks stay.";
    if ((await ask({ title: `Delete “${name}”?`, text, confirm: "Delete" })) !== null) await this.send("delete", { name });
  }

  variantOf({ output }) {
    return this.review.outputs[output].name;
  }

  // Only a style that is the result on show stands under it. The others are listed apart.
  draw(result) {
    const { saved } = this.review.style;
    const current = saved.filter((style) => this.variantOf(style) === result?.variant);
    const earlier = saved.filter((style) => !current.includes(style));
    const isNew = result && byId("save").hidden;
    byId("save").hidden = !result;
    if (isNew) byId("style-name").focus();
    byId("earlier-part").hidden = !earlier.length;
    rebuild(byId("saved"), current, () => current.map((style) => this.entry(style, `✓ Saved “${style.name}”. To draw new images this way:`)));
    rebuild(byId("earlier"), earlier, () => earlier.map((style) => this.entry(style, `“${style.name}” draws as ${this.variantOf(style)}:`)));
  }

  entry({ name, command }, heading) {
    const place = command.search(PLACEHOLDER);
    const code = element("code", {}, command.slice(0, place + 1), element("var", {}, "IMAGES"), command.slice(place + " IMAGES".length));
    const note = element("small", { className: "soft" }, "Put your folder of images in place of ", element("var", {}, "IMAGES"), ".");
    const remove = element("button", { ariaLabel: `Delete ${name}`, onclick: action(() => this.delete(name)) }, "Delete");
    return element("div", { className: "saved" }, element("p", {}, heading), code, note, remove);
  }
}
