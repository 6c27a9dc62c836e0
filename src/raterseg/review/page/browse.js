// Browsing: one image with its contours, to accept or flag.

import { action, fetchFrame, request } from "./api.js";
import { byId, contour, element, picture, swatch } from "./dom.js";
import { ImageList } from "./list.js";
import { Viewer } from "./viewer.js";

const SHOWN_AT_FIRST = 8;

export class Browse {
  constructor(review) {
    Object.assign(this, { review, place: null, frame: null, shownIndex: null, turn: 0, hiddenRaters: new Set() });
    this.viewer = new Viewer(byId("viewer"));
    this.list = new ImageList(review, action((index) => this.go(index)));
    this.boxes = review.outputs.map((_, number) => element("input", { type: "checkbox", checked: number < SHOWN_AT_FIRST }));
    review.outputs.forEach((output, number) => {
      const key = number < 10 ? [element("kbd", {}, number ? String(number) : "C")] : [];
      byId("outputs").append(element("label", { title: output.name }, this.boxes[number], swatch(output), element("span", {}, output.name), ...key));
      byId("accept-as").append(element("option", { value: number }, output.name));
    });
    byId("accept-as").value = review.style.saved.at(-1)?.output ?? 0;
    for (const box of [...this.boxes, byId("uncertainty"), byId("drawn")]) box.onchange = action(() => this.show());
    byId("accept-as").onchange = action(() => this.acceptAs(Number(byId("accept-as").value)));
    byId("slice").oninput = action(() => this.toSlice(byId("slice").valueAsNumber));
    const buttons = {
      previous: () => this.step(-1),
      next: () => this.step(1),
      accept: () => this.decide("accepted"),
      flag: () => this.decide("flagged"),
      "zoom-in": () => this.viewer.zoom(1.4),
      "zoom-out": () => this.viewer.zoom(1 / 1.4),
      "zoom-fit": () => this.lookAt(false),
      "zoom-focus": () => this.lookAt(true),
      download: () => this.download(),
    };
    for (const [id, work] of Object.entries(buttons)) byId(id).onclick = action(work);
    this.showVerdict();
  }

  // The work for a key, if it has any.
  key({ key, shiftKey }) {
    const arrow = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key];
    if (arrow && shiftKey) return () => this.viewer.pan(arrow[0] / 8, arrow[1] / 8);
    if (arrow?.[1] && this.frame?.slices) return () => this.toSlice((this.place ?? this.frame.slice) - arrow[1]);
    if (arrow) return () => this.step(arrow[0] + arrow[1]);
    if (key === "x") return () => this.decide(null);
    const ids = { a: "accept", f: "flag", u: "uncertainty", m: "drawn", z: "zoom-focus", 0: "zoom-fit", "+": "zoom-in", "=": "zoom-in", "-": "zoom-out" };
    const control = byId(ids[key.toLowerCase()]) ?? this.boxes[key === "c" ? 0 : Number.parseInt(key)];
    return control && (() => control.click());
  }

  async addRanks(ranks) {
    this.list.addRanks(ranks);
    // Until the person does something, the most disputed image so far is the one on show.
    if (!this.list.visited.size && (this.list.order[0] !== this.list.current || !this.turn)) {
      this.list.choose(this.list.order[0]);
      await this.show();
    }
  }

  stay() {
    this.list.visited.add(this.list.current);
  }

  async go(index) {
    if (index === undefined) return;
    this.list.choose(index);
    this.stay();
    this.place = null;
    history.replaceState(null, "", `#${index}`);
    await this.show();
  }

  step(by) {
    return this.go(this.list.neighbour(by));
  }

  toSlice(place) {
    this.place = Math.min(Math.max(place, 0), this.frame.slices - 1);
    return this.show();
  }

  acceptAs(output) {
    byId("accept-as").value = output;
    this.boxes[output].checked = true;
    return this.show();
  }

  async decide(status) {
    const index = this.list.current;
    if (this.isDeciding || (status === "accepted" && this.shownIndex !== index)) return; // only what was seen
    this.isDeciding = true;
    try {
      const verdict = await request(`images/${index}/verdict`, { status, output: Number(byId("accept-as").value) });
      if (status) this.review.verdicts[index] = verdict;
      else delete this.review.verdicts[index];
    } finally {
      this.isDeciding = false;
    }
    this.showVerdict();
    this.list.draw();
    if (status && index === this.list.current) await this.step(1);
  }

  async download() {
    const link = element("a", { href: URL.createObjectURL(await request("accepted.zip")), download: "accepted.zip" });
    link.click();
  }

  lookAt(contours) {
    this.followsContours = contours;
    if (this.frame) this.viewer.look(contours ? this.frame.focus : this.viewer.whole);
  }

  async show() {
    const [index, turn] = [this.list.current, ++this.turn];
    const outputs = this.boxes.flatMap((box, number) => (box.checked ? [number] : []));
    const wanted = { outputs, uncertainty: byId("uncertainty").checked, drawn: byId("drawn").checked };
    byId("name").textContent = this.review.images[index];
    byId("viewer").classList.add("waiting");
    this.showVerdict();
    // One request at a time: a held key would otherwise queue up images that nobody will see.
    await this.loading?.catch(() => {});
    if (turn !== this.turn) return;
    this.loading = fetchFrame(index, { ...wanted, place: this.place });
    const frame = await this.loading.catch((error) => {
      if (turn !== this.turn) return null;
      byId("viewer").replaceChildren();
      this.shownIndex = null;
      throw error;
    });
    if (turn !== this.turn) return;
    const isNew = index !== this.shownIndex;
    Object.assign(this, { frame, shownIndex: index });
    this.viewer.whole = [0, 0, frame.width, frame.height];
    if (isNew) this.lookAt(this.followsContours);
    this.draw();
    const next = this.list.neighbour(1);
    this.list.loadedAhead = next;
    if (next !== undefined && !frame.slices) fetchFrame(next, wanted).catch(() => {});
  }

  draw() {
    const { frame, review } = this;
    const pens = new Map();
    for (const { rater } of frame.drawn) {
      const output = review.outputs.find((own) => own.name === rater);
      const colour = output?.colour ?? review.colours[pens.size % review.colours.length];
      if (!pens.has(rater)) pens.set(rater, { name: rater ?? "unnamed", colour, dotted: true });
    }
    byId("viewer").replaceChildren(
      ...[frame.picture, frame.uncertainty].filter(Boolean).map((source) => picture(frame, source)),
      ...frame.drawn.filter(({ rater }) => !this.hiddenRaters.has(rater)).map(({ rater, path }) => contour(path, pens.get(rater))),
      ...Object.entries(frame.outputs).reverse().map(([number, path]) => contour(path, review.outputs[number])),
    );
    byId("viewer").classList.remove("waiting");
    byId("viewer").dataset.image = review.images[this.shownIndex];
    const raters = JSON.stringify([...pens.keys()]);
    // Only when they change, or a toggle would lose the keyboard's focus.
    if (raters !== this.raters) byId("raters").replaceChildren(...[...pens].map(([rater, pen]) => this.raterToggle(rater, pen)));
    this.raters = raters;
    byId("slices").hidden = !frame.slices;
    Object.assign(byId("slice"), { max: Math.max(frame.slices - 1, 0), value: frame.slice ?? 0 });
    byId("slice-name").textContent = `Slice ${frame.slice + 1} of ${frame.slices}`;
  }

  raterToggle(rater, pen) {
    const box = element("input", { type: "checkbox", checked: !this.hiddenRaters.has(rater) });
    box.onchange = () => {
      this.hiddenRaters[box.checked ? "delete" : "add"](rater);
      this.draw();
    };
    return element("label", { title: pen.name }, box, swatch(pen), element("span", {}, pen.name));
  }

  showVerdict() {
    const { verdicts, outputs } = this.review;
    const verdict = verdicts[this.list.current];
    const accepted = Object.values(verdicts).filter((own) => own.status === "accepted").length;
    byId("verdict").className = verdict?.status ?? "";
    byId("verdict").textContent = !verdict ? "" : verdict.status === "flagged" ? "⚑ Flagged" : `✓ Accepted: ${outputs[verdict.output].name}`;
    byId("download").disabled = !Object.keys(verdicts).length;
    byId("download").textContent = `Download accepted (${accepted.toLocaleString()})`;
  }
}
