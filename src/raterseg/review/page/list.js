// The list of images. Only the rows in view exist, so that thousands cost nothing.

import { byId, element } from "./dom.js";

const ROW_HEIGHT = 34;
const MARKS = { accepted: "✓", flagged: "⚑" };

export class ImageList {
  constructor(review, onChoose) {
    Object.assign(this, { review, onChoose, scores: new Map(), current: 0 });
    this.order = review.images.map((_, index) => index);
    this.visited = new Set();
    byId("list").addEventListener("scroll", () => this.draw());
    byId("filter").addEventListener("change", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(byId("list"));
  }

  // What the person has been through keeps its place, so that new ranks never make them skip or repeat an image.
  // So does the image after it, which is loaded ahead.
  addRanks(ranks) {
    for (const [index, score] of ranks) this.scores.set(index, score);
    const stays = (index) => this.visited.has(index) || (this.visited.size && index === this.loadedAhead);
    const score = (index) => this.scores.get(index) ?? -1;
    const rest = this.order.filter((index) => !stays(index)).sort((a, b) => score(b) - score(a) || a - b).values();
    this.order = this.order.map((index) => (stays(index) ? index : rest.next().value));
    this.highest = ranks.reduce((most, [, own]) => Math.max(most, own), this.highest ?? 0.01);
    this.draw();
  }

  shown() {
    const wanted = byId("filter").value;
    const fits = (index) => wanted === "all" || (this.review.verdicts[index]?.status ?? "open") === wanted;
    return this.order.filter((index) => fits(index) || index === this.current);
  }

  neighbour(step) {
    const shown = this.shown();
    return shown[shown.indexOf(this.current) + step];
  }

  choose(index) {
    this.current = index;
    const list = byId("list");
    const top = this.shown().indexOf(index) * ROW_HEIGHT;
    this.draw();
    list.scrollTop = Math.min(Math.max(list.scrollTop, top + 2 * ROW_HEIGHT - list.clientHeight), top);
  }

  draw() {
    const [list, shown] = [byId("list"), this.shown()];
    const first = Math.max(Math.floor(list.scrollTop / ROW_HEIGHT) - 4, 0);
    const inView = shown.slice(first, first + Math.ceil(list.clientHeight / ROW_HEIGHT) + 8);
    byId("rows").style.height = `${shown.length * ROW_HEIGHT}px`;
    byId("rows").replaceChildren(...inView.map((index, place) => this.row(index, first + place)));
    byId("position").textContent = `${(shown.indexOf(this.current) + 1).toLocaleString()} of ${shown.length.toLocaleString()}`;
    byId("previous").disabled = shown[0] === this.current;
    byId("next").disabled = shown.at(-1) === this.current;
  }

  row(index, place) {
    const [name, status, score] = [this.review.images[index], this.review.verdicts[index]?.status, this.scores.get(index)];
    const bar = element("i");
    bar.style.width = `${(100 * (score ?? 0)) / (this.highest ?? 1)}%`;
    const row = element(
      "button",
      { className: "row", title: name, tabIndex: -1, ariaCurrent: String(index === this.current) },
      element("b", { className: status ?? "", title: status ?? "" }, MARKS[status] ?? ""),
      element("span", {}, name),
      bar,
      element("small", {}, score === null ? "error" : (score?.toFixed(2) ?? "…")),
    );
    // Not on click: a redraw between the press and the release would lose it.
    row.addEventListener("mousedown", () => this.onChoose(index));
    row.style.top = `${place * ROW_HEIGHT}px`;
    return row;
  }
}
