// Find my style: the same image with each variant's contour, to pick from.

import { action, fetchFrame, request } from "./api.js";
import { byId, contour, element, picture, svgElement } from "./dom.js";

// The same for all, so that no colour is favoured.
const PEN = { name: "contour", colour: "#56F0E0", dashes: [] };

export class FindStyle {
  constructor(review, onSaved) {
    Object.assign(this, { review, style: review.style, turn: 0 });
    byId("undo").onclick = action(() => this.send("undo"));
    byId("restart").onclick = action(() => this.send("restart"));
    byId("more").onclick = action(() => this.send("questions", { more: true }));
    byId("save").onsubmit = (event) => {
      event.preventDefault();
      action(async () => {
        await this.send("save", { name: byId("style-name").value });
        byId("style-name").value = "";
        await onSaved(this.style.saved.at(-1).output);
      })();
    };
  }

  key({ key, repeat }) {
    const control = key === "u" || key === "Backspace" ? byId("undo") : byId("cards").children[Number.parseInt(key) - 1];
    return control && !repeat ? () => control.click() : undefined;
  }

  async open() {
    if (this.review.offered.length > 1) return this.send("questions");
    byId("prompt").textContent = "This model has no styles to choose from";
    byId("hint").textContent = "Train one with several raters or styles, such as with --styles 3.";
    byId("style").querySelector(".tally").hidden = true;
  }

  async send(what, body = {}) {
    this.style = await request(`style/${what}`, body);
    await this.draw();
  }

  async draw() {
    const { questions, preference, saved } = this.style;
    const open = questions.filter((own) => own.picked === null);
    const turn = ++this.turn;
    this.drawTally();
    byId("save").hidden = Boolean(open.length) || !preference;
    byId("saved").replaceChildren(...saved.flatMap(({ name, command }) => [
      element("p", {}, `✓ Saved “${name}”. To draw new images this way:`),
      element("code", {}, command),
    ]));
    if (!open.length) {
      byId("cards").replaceChildren();
      byId("prompt").textContent = preference ? `Your style is ${preference.variant}` : "Looking for the most disputed images…";
      byId("hint").textContent = preference ? "Of the model's ways of drawing, it is the nearest to the contours that you picked." : "";
      return;
    }
    for (const card of byId("cards").children) card.disabled = true;
    const [{ index }, outputs] = [open[0], this.review.offered];
    const frame = await fetchFrame(index, { outputs });
    if (turn !== this.turn) return;
    byId("prompt").textContent = "Which contour would you draw?";
    byId("hint").textContent = `Image ${questions.indexOf(open[0]) + 1} of ${questions.length}: ${this.review.images[index]}`;
    byId("cards").className = outputs.length > 4 ? "many" : "";
    byId("cards").dataset.image = this.review.images[index];
    byId("cards").replaceChildren(...outputs.map((output, place) => this.card(frame, index, output, place)));
    if (open[1]) fetchFrame(open[1].index, { outputs }).catch(() => {});
  }

  card(frame, index, output, place) {
    const name = this.review.outputs[output].name + (frame.outputs[output] ? "" : " (nothing drawn)");
    const view = svgElement("svg", { viewBox: frame.focus.join(" "), "aria-hidden": true });
    view.append(picture(frame, frame.picture), contour(frame.outputs[output], PEN));
    const caption = element("div", {}, element("kbd", {}, String(place + 1)), element("span", {}, name));
    return element("button", { className: "card", onclick: action(() => this.send("pick", { index, output })) }, view, caption);
  }

  drawTally() {
    const { questions, picks, preference } = this.style;
    byId("picks").replaceChildren(...questions.map(({ picked }) =>
      element("li", { className: picked === null ? "soft" : "" }, picked === null ? "…" : this.review.outputs[picked].name)));
    const share = preference?.agreeing / picks;
    const verdict = picks < 3 ? "" : share >= 0.8 ? "Consistent. " : share >= 0.6 ? "Fairly consistent. " : "Mixed: more images would help. ";
    byId("consistency").textContent = !preference ? "" :
      `${verdict}${preference.agreeing} of ${picks} picks are ${preference.variant}, which matches them all with a Dice of ${preference.dice.toFixed(2)}.`;
    byId("undo").disabled = byId("restart").disabled = !picks;
    byId("more").disabled = !questions.length || questions.length >= this.review.images.length;
  }
}
