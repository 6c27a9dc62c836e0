// @ts-nocheck
// The panel of contours: a box shows or hides, and a name chooses.

import { byId, element, rebuild } from "./dom.js";
import { shorten } from "./names.js";
import { swatch } from "./pens.js";

const PANELS = { model: "outputs", rater: "raters", fusion: "fusions", blank: "fusions", proposal: "fusions", settled: "fusions", draft: "yours", saved: "yours" };
const OPTION_LETTERS = 22;
const KEY_LETTERS = 14;

export class Layers {
  // `listener` has onChange(), inTurn(work) and onExclude(label, masks, excluded).
  constructor(review, choice, pens, listener) {
    Object.assign(this, { review, choice, pens, listener });
    const onSwitch = (id, work) => (byId(id).onchange = () => this.apply(() => work(byId(id).checked)));
    onSwitch("drawn", (isOn) => (choice.showsRaters = isOn));
    onSwitch("bare", (isOn) => (choice.isBare = isOn));
    onSwitch("alone", (isOn) => Object.assign(choice, { isAlone: isOn, isBare: false }));
    onSwitch("uncertainty", () => {});
    onSwitch("by-structure", (isOn) => (pens.isByStructure = isOn));
    byId("by-structure").checked = pens.isByStructure;
    byId("by-structure").parentElement.hidden = review.structures.length < 2;
    byId("accept-as").onchange = () => this.pick(byId("accept-as").value);
    byId("looseness").oninput = () => this.apply(() => {
      choice.pick(choice.key);
      choice.looseness = byId("looseness").valueAsNumber;
    });
    for (const id of ["fill", "others"]) {
      byId(id).oninput = () => byId("stage").style.setProperty(`--${id}`, byId(id).value);
      byId(id).oninput();
    }
  }

  apply(work) {
    work();
    this.listener.onChange();
  }

  pick(key) {
    this.listener.inTurn(() => this.apply(() => this.choice.pick(key)));
  }

  // The sources that the number keys stand for, from 0.
  get numbered() {
    const of = (wanted) => this.choice.sources.filter(({ kind }) => kind === wanted);
    return this.review.method ? of("model") : [of("fusion")[0], ...of("rater")];
  }

  pressNumber(number, toggles) {
    const source = this.numbered[number];
    if (source) this.apply(() => (toggles ? this.choice.toggle(source) : this.choice.pick(source.key)));
  }

  chooseNext(step) {
    const { sources, source } = this.choice;
    if (source) this.apply(() => this.choice.pick(sources.at((sources.indexOf(source) + step) % sources.length).key));
  }

  draw() {
    const { choice } = this;
    for (const id of new Set(Object.values(PANELS))) {
      const isListed = (source) => !["rater", "fusion"].includes(source.kind) || choice.showsRaters || source.key === choice.key;
      const sources = choice.sources.filter((source) => PANELS[source.kind] === id && isListed(source));
      const content = sources.map((source) => [source.key, source.label, this.pens.of(source), source.masks?.map(({ structure }) => structure)]);
      rebuild(byId(id), content, () => sources.map((source) => this.row(source)));
      sources.forEach((source, place) => this.update(byId(id).children[place], source));
      byId(`${id}-part`).hidden = !choice.sources.some(({ kind }) => PANELS[kind] === id);
    }
    const labels = choice.sources.map((source) => this.fullLabel(source));
    rebuild(byId("accept-as"), [labels, choice.sources.map(({ key }) => key)], () =>
      shorten(labels, OPTION_LETTERS).map((label, place) => element("option", { value: choice.sources[place].key }, label)));
    byId("accept-as").value = choice.key;
    byId("accept-as").hidden = this.review.mode === "draw" && !choice.sources.some(({ kind }) => kind === "proposal");
    byId("drawn").checked = choice.showsRaters;
    byId("bare").checked = choice.isBare;
    byId("alone").checked = choice.isAlone;
    const shown = choice.sources.filter((source) => choice.isShown(source));
    const names = shorten(shown.map((source) => this.fullLabel(source)), KEY_LETTERS);
    rebuild(byId("colour-key"), [names, shown.map((source) => this.pens.of(source))], () =>
      shown.map((source, place) => element("span", {}, swatch(this.pens.of(source)), names[place])));
    Object.assign(byId("looseness"), { value: choice.looseness, disabled: choice.source?.kind !== "model" });
  }

  // Beside a model, a rater's name alone could mean their mask or the model's version of it.
  fullLabel({ kind, label, who }) {
    if (!this.review.method || !who || !this.choice.sources.some((source) => source.kind === "rater")) return label;
    return kind === "rater" ? `${label}, as drawn` : `${label}, by the model`;
  }

  row(source) {
    const { key } = source;
    const now = () => this.choice.sources.find((other) => other.key === key);
    const number = this.numbered.indexOf(source);
    const box = element("input", { type: "checkbox", ariaLabel: `Show ${this.fullLabel(source)}`, onchange: () => this.apply(() => this.choice.toggle(now())) });
    const name = element("button", { className: "pick", onclick: () => this.pick(key) }, swatch(this.pens.of(source)), element("span", {}, source.label));
    const row = element("div", { className: "source" }, box, name);
    if (source.kind === "rater") {
      const onclick = ({ detail }) => {
        const asked = [source.label, this.excludable(now()), !this.isExcluded(now())];
        if (detail < 2) this.listener.inTurn(() => this.listener.onExclude(...asked));
      };
      row.append(element("button", { className: "minor exclude", onclick }));
    }
    if (number >= 0 && number < 10) row.append(element("kbd", {}, number ? String(number) : "C"));
    row.dataset.key = key;
    return row;
  }

  update(row, source) {
    const [box, name, exclude] = [row.querySelector("input"), row.querySelector(".pick"), row.querySelector(".exclude")];
    box.checked = this.choice.isShown(source);
    name.ariaPressed = String(source.key === this.choice.key);
    name.title = source.about;
    row.classList.toggle("suspicious", Boolean(source.is_suspicious));
    if (!exclude) return;
    const isExcluded = this.isExcluded(source);
    const verb = isExcluded ? "Restore" : "Exclude";
    row.classList.toggle("excluded", isExcluded);
    Object.assign(exclude, { textContent: verb, ariaLabel: `${verb} ${source.label}`, disabled: !this.excludable(source).length });
  }

  // Where each structure has a file, only those on show are excluded.
  excludable({ masks }) {
    return masks.filter(({ structure }) => !this.choice.hiddenStructures.has(structure));
  }

  isExcluded(source) {
    return this.excludable(source).length > 0 && this.excludable(source).every(({ excluded }) => excluded);
  }
}
