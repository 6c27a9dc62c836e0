// @ts-nocheck
// Find my style: the same image with each variant's contour, to pick from.

import { action, request } from "./api.js";
import { byId, element, picture, svgElement } from "./dom.js";
import { Gate } from "./pacing.js";
import { contour, dashesOf, swatch } from "./pens.js";
import { SavedStyles } from "./saved.js";
import { Scene } from "./scene.js";

// The cards have one colour, no names and a new order each time, so that only the contour is favoured.
const COLOUR = "#56F0E0";
const shuffled = (items) => items.map((item) => [Math.random(), item]).sort(([a], [b]) => a - b).map(([, item]) => item);

export class FindStyle {
  constructor(review, sync, onSaved) {
    Object.assign(this, { review, sync, turn: 0 });
    this.gate = new Gate(() => this.drawGate());
    this.saved = new SavedStyles(review, (what, body) => this.send(what, body), onSaved);
    byId("undo").onclick = this.sending("back");
    byId("restart").onclick = this.sending("restart");
    byId("more").onclick = this.sending("questions", { more: true });
    byId("style-retry").onclick = action(() => this.open());
    const legend = review.structures.map((name, structure) => element("span", {}, swatch({ colour: COLOUR, dashes: dashesOf(structure) }), name));
    byId("style-legend").append(...(legend.length > 1 ? legend : []));
  }

  sending(what, body) {
    return this.gate.pass(action(() => this.send(what, body)));
  }

  async open() {
    if (this.review.offered.length > 1) return this.send("questions");
    byId("prompt").textContent = "This model has no styles to choose from";
    byId("hint").textContent = "Train one with several raters or styles, such as with --styles 3.";
    byId("style").querySelector(".tally").hidden = true;
  }

  async send(what, body = {}) {
    await request(`style/${what}`, body);
    await this.sync.now();
    await this.draw();
  }

  async draw() {
    const { questions, preference } = this.review.style;
    const open = questions.filter(({ picked }) => picked === null);
    const turn = ++this.turn;
    this.drawTally();
    this.saved.draw(!open.length && preference);
    byId("style-retry").hidden = true;
    byId("style-legend").hidden = !open.length;
    if (open[0]?.index === this.shownIndex && open.length) return this.drawHint(open[0]);
    this.shownIndex = null;
    for (const card of byId("cards").children) card.disabled = true;
    if (!open.length) {
      byId("cards").replaceChildren();
      byId("prompt").textContent = preference ? `Your style is ${preference.variant}` : "Looking for the most disputed images…";
      byId("hint").textContent = preference ? "Of the model's ways of drawing, it is the nearest to the contours that you picked." : "";
      return;
    }
    const view = await this.fetch(open[0].index).catch((error) => {
      byId("style-retry").hidden = false;
      throw error;
    });
    if (turn !== this.turn) return;
    this.drawCards(view);
    this.drawHint(open[0]);
    if (open[1]) this.fetch(open[1].index).catch(() => {});
  }

  async fetch(index) {
    const { pixels, plane, position } = await request(`images/${index}/details`);
    const wanted = this.review.offered.map((output) => [`output-${output}`]);
    const view = await Scene.fetch({ index, pixels, plane, slice: position[plane], wanted });
    return view.is_reduced ? { ...view, ...(await Scene.fetchPart(view, view.focus)) } : view;
  }

  drawHint(question) {
    const { questions } = this.review.style;
    byId("prompt").textContent = "Which contour would you draw?";
    byId("hint").textContent = `Image ${questions.indexOf(question) + 1} of ${questions.length}: ${this.review.images[question.index]}`;
  }

  drawCards(view) {
    const [cards, { offered }] = [byId("cards"), this.review];
    const columns = offered.length === 4 ? 2 : Math.min(offered.length, 3);
    cards.style.setProperty("--columns", columns);
    cards.style.setProperty("--rows", Math.min(Math.ceil(offered.length / columns), 2));
    cards.dataset.image = this.review.images[view.index];
    cards.replaceChildren(...shuffled(offered).map((output, place) => this.card(view, output, place)));
    this.shownIndex = view.index;
    this.drawGate();
  }

  card(view, output, place) {
    const paths = Object.entries(view.outlines[`output-${output}`]);
    const name = paths.length ? "" : "Nothing drawn";
    const lines = paths.map(([structure, path]) => contour(path, { colour: COLOUR, dashes: dashesOf(Number(structure)) }));
    const svg = svgElement("svg", { viewBox: view.focus.join(" "), "aria-hidden": true }, picture(view.picture, view.box), ...lines);
    const caption = element("div", {}, element("kbd", {}, String(place + 1)), element("span", {}, name));
    const card = element("button", { className: "card", onclick: this.sending("pick", { index: view.index, output }) }, svg, caption);
    card.dataset.variant = this.review.outputs[output].name;
    return card;
  }

  drawGate() {
    for (const button of byId("style").querySelectorAll(".card, .actions button")) button.ariaDisabled = String(this.gate.isClosed);
  }

  drawTally() {
    const { questions, picks, preference, can_undo } = this.review.style;
    const isBlind = questions.some(({ picked }) => picked === null);
    byId("picks").replaceChildren(...questions.map(({ picked }) =>
      element("li", { className: picked === null ? "soft" : "" }, picked === null ? "…" : isBlind ? "Picked" : this.review.outputs[picked].name)));
    const share = preference?.agreeing / picks;
    const verdict = picks < 3 ? "" : share >= 0.8 ? "Consistent. " : share >= 0.6 ? "Fairly consistent. " : "Mixed: more images would help. ";
    byId("consistency").textContent = !preference || isBlind ? "" :
      `${verdict}${preference.agreeing} of ${picks} picks are ${preference.variant}, which matches them all with a Dice of ${preference.dice.toFixed(2)}.`;
    byId("undo").disabled = !can_undo;
    byId("restart").disabled = !picks;
    byId("more").disabled = !questions.length || questions.length >= this.review.images.length;
  }
}
