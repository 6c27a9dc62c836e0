// @ts-nocheck
// Which contours are on show, and which one is chosen: that one is highlighted, edited and saved.

import { DRAFT } from "./edits.js";
import { Memory } from "./memory.js";
import { person } from "./person.js";

const OUTPUTS_AT_FIRST = 8;

// The same from image to image, where a key may not be.
const identity = ({ kind, label }) => `${kind} ${label}`;

export class Choice {
  constructor(review) {
    Object.assign(this, { review, sources: [], key: null, looseness: 0, isRevealed: false, isBare: false, isAlone: false });
    this.toggled = new Map();
    this.hiddenStructures = new Set();
    this.showsRaters = !review.method;
    this.memory = new Memory(localStorage, review.place);
  }

  get source() {
    return this.sources.find(({ key }) => key === this.key);
  }

  // As the server knows it.
  get fullKey() {
    return this.looseness ? `${this.key}~${this.looseness}` : this.key;
  }

  // An image opens on what was last edited or accepted there.
  open({ sources, chosen }, isNewImage) {
    const [key, looseness = 0] = (chosen ?? this.fallback(sources) ?? "").split("~");
    Object.assign(this, { sources, key, looseness: Number(looseness) });
    Object.assign(this, { isPicked: false, origin: chosen ? null : this.source });
    if (isNewImage) this.isRevealed = Boolean(chosen) && !this.hiddenStructures.size;
  }

  // The command's `--as`, or what this person last accepted, or the style under their name, or the consensus.
  fallback(sources) {
    const { opens_on, method, mode, style } = this.review;
    const usable = ({ kind, masks }) => kind === "rater" && !masks.every(({ excluded }) => excluded);
    const own = style?.saved.find(({ name }) => name === person().by);
    const tests = [
      (source) => opens_on && (method ? source.kind === "model" && source.label === opens_on : usable(source) && source.who === opens_on),
      ({ key }) => key === this.memory.get(`usual ${person().by}`),
      ({ output }) => own && output === own.output,
      ({ kind }) => kind === (method ? "model" : "fusion"),
      usable,
      ({ kind }) => mode === "draw" && ["proposal", "blank"].includes(kind),
    ];
    return tests.map((test) => sources.find(test)).find(Boolean)?.key;
  }

  // Later images open on it. The first fusion is the consensus, whatever it is called on this image.
  prefer(source) {
    if (!["model", "fusion"].includes(source?.kind)) return;
    const isConsensus = !this.review.method && source.key === this.sources.find(({ kind }) => kind === "fusion")?.key;
    this.memory.set(`usual ${person().by}`, isConsensus ? null : source.key);
  }

  choose(key) {
    if (key !== this.key) Object.assign(this, { key, looseness: 0 });
    if (key !== DRAFT) this.origin = this.source;
    if (this.toggled.get(identity(this.source)) === false) this.toggled.delete(identity(this.source));
    this.isBare = false;
  }

  pick(key) {
    if (!this.sources.some((source) => source.key === key)) return;
    this.choose(key);
    this.isPicked = true;
  }

  isShown(source) {
    if (source.key === this.key) return this.isRevealed || this.toggled.get(identity(source)) !== false;
    if (this.isAlone || (["rater", "fusion"].includes(source.kind) && !this.showsRaters)) return false;
    const isUsual = ["rater", "settled"].includes(source.kind) || (source.kind === "model" && source.output < OUTPUTS_AT_FIRST);
    return this.toggled.get(identity(source)) ?? isUsual;
  }

  showsStructure(source, structure) {
    return !this.isBare && (!this.hiddenStructures.has(structure) || (this.isRevealed && source.key === this.key));
  }

  toggle(source) {
    this.toggled.set(identity(source), !this.isShown(source));
    this.isAlone &&= source.key === this.key;
    if (source.key === this.key) this.isRevealed = false;
  }

  toggleStructure(structure) {
    if (!this.hiddenStructures.delete(structure)) this.hiddenStructures.add(structure);
    this.isRevealed = false;
  }

  hideStructures(structures) {
    Object.assign(this, { hiddenStructures: new Set(structures), isRevealed: false, isBare: false });
  }

  // Whether all that Accept would save is on show.
  get isInFullView() {
    return Boolean(this.source) && !this.isBare && (this.isRevealed || (this.isShown(this.source) && !this.hiddenStructures.size));
  }

  reveal() {
    Object.assign(this, { isRevealed: true, isBare: false });
  }

  // The keys to ask the server for, each with its source. The chosen one is last, and so on top.
  wanted() {
    const others = this.sources.filter((source) => source.key !== this.key && this.isShown(source)).reverse();
    const chosen = this.source && this.isShown(this.source) ? [[this.fullKey, this.source]] : [];
    return [...others.map((source) => [source.key, source]), ...chosen];
  }
}
