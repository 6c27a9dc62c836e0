// @ts-nocheck
// Which contours are on show, and which one is chosen: that one is highlighted, edited and saved.

const OUTPUTS_AT_FIRST = 8;
export const DRAFT = "draft";

// The same from image to image, where a key may not be.
const identity = ({ kind, label }) => `${kind} ${label}`;

export class Choice {
  constructor(review) {
    Object.assign(this, { review, sources: [], key: null, looseness: 0, isRevealed: false, isBare: false });
    this.toggled = new Map();
    this.hiddenStructures = new Set();
    this.showsRaters = !review.method;
    this.usual = review.method ? `output-${review.style.saved.at(-1)?.output ?? 0}` : "fusion-majority";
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
    if (isNewImage) this.isRevealed = Boolean(chosen);
  }

  fallback(sources) {
    const usable = ({ kind, masks }) => kind === "rater" && !masks.every(({ excluded }) => excluded);
    return (sources.find(({ key }) => key === this.usual) ?? sources.find(usable))?.key;
  }

  choose(key) {
    if (key !== this.key) Object.assign(this, { key, looseness: 0 });
    if (this.toggled.get(identity(this.source)) === false) this.toggled.delete(identity(this.source));
    if (["model", "fusion"].includes(this.source.kind)) this.usual = key;
    this.isBare = false;
  }

  isShown(source) {
    if (source.key === this.key) return this.isRevealed || this.toggled.get(identity(source)) !== false;
    if (["rater", "fusion"].includes(source.kind) && !this.showsRaters) return false;
    const isUsual = source.kind === "rater" || (source.kind === "model" && source.output < OUTPUTS_AT_FIRST);
    return this.toggled.get(identity(source)) ?? isUsual;
  }

  showsStructure(source, structure) {
    return !this.isBare && (!this.hiddenStructures.has(structure) || (this.isRevealed && source.key === this.key));
  }

  toggle(source) {
    this.toggled.set(identity(source), !this.isShown(source));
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
