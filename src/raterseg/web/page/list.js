// @ts-nocheck
// The list of images. Only the rows in view exist, so that thousands cost nothing.

import { byId, element } from "./dom.js";
import { shorten } from "./names.js";

const LETTERS = 20;
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const folded = (text) => text.normalize("NFKD").replace(/\p{Diacritic}/gu, "").toLowerCase();
const FILTERS = {
  all: () => true,
  open: (mark) => !["accepted", "flagged"].includes(mark?.status),
  accepted: (mark) => mark?.status === "accepted",
  flagged: (mark) => mark?.status === "flagged",
  edited: (mark) => mark?.unaccepted || mark?.edited,
  suspicious: (mark, reason) => reason === undefined || reason.startsWith("⚠"),
};

function sign(mark, { flagged, accepted, waiting }) {
  if (mark?.status === "changed") return ["!", "changed", "The image has changed since it was accepted"];
  if (mark?.status === "flagged") return mark.unaccepted ? ["⚑✎", "flagged", `${flagged}, and edited`] : ["⚑", "flagged", flagged];
  if (mark?.unaccepted) return ["✎", "unaccepted", waiting];
  if (mark?.status) return ["✓", "accepted", accepted];
  return mark?.excluded ? ["⊘", "soft", "A mask is excluded"] : ["", "", ""];
}

export class ImageList {
  constructor(review, onChoose) {
    Object.assign(this, { review, onChoose, scores: new Map(), reasons: new Map(), unfamiliar: new Set(), current: 0, highest: 0.01 });
    this.rowHeight = review.mode === "data" ? 46 : 38;
    this.order = review.images.map((_, index) => index);
    this.labels = shorten(review.images, LETTERS);
    this.visited = new Set();
    // What was decided since the list was last narrowed. It may have left the list, and ← still leads back to it.
    this.decided = new Set();
    byId("list").addEventListener("scroll", () => this.draw());
    for (const id of ["filter", "sort", "search"]) {
      byId(id).addEventListener("input", () => {
        this.decided.clear();
        byId("list").scrollTop = 0;
        this.draw();
      });
    }
    byId("search").addEventListener("keydown", (event) => {
      if (event.key === "Enter" && this.shown().length) this.pick(this.shown()[0], event);
      if (event.key === "Escape") event.target.blur();
    });
    new ResizeObserver(() => this.draw()).observe(byId("list"));
  }

  // What the person has been through keeps its place, so that new ranks never make them skip or repeat an image.
  // So does the image after it, which is loaded ahead. An audit's ranks come all at once, and order everything.
  addRanks(ranks) {
    for (const [index, score, reason, isUnfamiliar] of ranks) {
      this.unfamiliar[isUnfamiliar ? "add" : "delete"](index);
      this.scores.set(index, score);
      this.reasons.set(index, isUnfamiliar ? "⚠ unfamiliar to the model" : reason);
      this.highest = Math.max(this.highest, score);
    }
    const isWhole = ranks.length === this.order.length;
    const stays = (index) => !isWhole && (this.visited.has(index) || (this.visited.size && index === this.loadedAhead));
    const score = (index) => this.scores.get(index) ?? -1;
    const worstFirst = (a, b) => this.unfamiliar.has(b) - this.unfamiliar.has(a) || score(b) - score(a) || a - b;
    const rest = this.order.filter((index) => !stays(index)).sort(worstFirst).values();
    this.order = this.order.map((index) => (stays(index) ? index : rest.next().value));
    this.draw();
  }

  sorted() {
    if (byId("sort").value !== "name") return this.order;
    this.alphabetical ??= [...this.order].sort((a, b) => byName(this.review.images[a], this.review.images[b]));
    return this.alphabetical;
  }

  fits() {
    const [filter, words] = [FILTERS[byId("filter").value], folded(byId("search").value).split(" ").filter(Boolean)];
    this.searched ??= this.review.images.map((name, index) => folded(`${name} ${name.replace(/[^/]*$/, "")}${this.review.files?.[index] ?? ""}`));
    return (index) => filter(this.review.marks[index], this.reasons.get(index)) && words.every((word) => this.searched[index].includes(word));
  }

  shown() {
    return this.sorted().filter(this.fits());
  }

  // From an image that is not listed, → leads to the first that is, if none follows.
  neighbour(step) {
    const [order, fits] = [this.sorted(), this.fits()];
    const place = order.indexOf(this.current);
    if (step < 0) return order.slice(0, place).findLast((index) => fits(index) || this.decided.has(index));
    return order.slice(place + 1).find(fits) ?? (fits(this.current) ? undefined : order.find(fits));
  }

  // The next that is still to do, or else the first.
  nextOpen(after = this.current) {
    const open = this.order.filter((index) => index !== after && FILTERS.open(this.review.marks[index]));
    return open.find((index) => index > after) ?? open[0];
  }

  choose(index) {
    this.current = index;
    const [list, place] = [byId("list"), this.shown().indexOf(index)];
    const top = place * this.rowHeight;
    this.draw();
    if (place >= 0) list.scrollTop = Math.min(Math.max(list.scrollTop, top + 2 * this.rowHeight - list.clientHeight), top);
  }

  draw() {
    const [list, shown] = [byId("list"), this.shown()];
    const first = Math.max(Math.floor(list.scrollTop / this.rowHeight) - 4, 0);
    const inView = shown.slice(first, first + Math.ceil(list.clientHeight / this.rowHeight) + 8);
    const place = shown.indexOf(this.current);
    byId("rows").style.height = `${shown.length * this.rowHeight}px`;
    byId("rows").replaceChildren(...inView.map((index, offset) => this.row(index, first + offset)));
    byId("no-rows").hidden = shown.length > 0;
    byId("position").textContent = `${place < 0 ? "–" : (place + 1).toLocaleString()} of ${shown.length.toLocaleString()}`;
    byId("previous").disabled = this.neighbour(-1) === undefined;
    byId("next").disabled = this.neighbour(1) === undefined;
  }

  // The keys are the image's again, and on a narrow screen the image comes back into view.
  pick(index, event) {
    event.preventDefault();
    document.activeElement.blur();
    scrollTo({ top: 0 });
    this.onChoose(index);
  }

  row(index, place) {
    const [name, score, reason] = [this.review.images[index], this.scores.get(index), this.reasons.get(index)];
    const [symbol, className, title] = sign(this.review.marks[index], this.review.words);
    const bar = element("i");
    bar.style.width = `${(100 * (score ?? 0)) / this.highest}%`;
    const row = element(
      "button",
      { className: "row", title: reason ? `${name}\n${reason}` : name, tabIndex: -1, ariaCurrent: String(index === this.current) },
      element("b", { className, title }, symbol),
      element("span", {}, this.labels[index]),
      bar,
      element("small", {}, score === null ? "error" : (score?.toFixed(this.review.method ? 2 : 1) ?? "…")),
      ...(reason ? [element("em", { className: reason.startsWith("⚠") ? "warning" : "" }, reason)] : []),
    );
    // Not on click: a redraw between the press and the release would lose it.
    row.addEventListener("mousedown", (event) => event.button || this.pick(index, event));
    Object.assign(row.style, { top: `${place * this.rowHeight}px`, height: `${this.rowHeight}px` });
    return row;
  }
}
