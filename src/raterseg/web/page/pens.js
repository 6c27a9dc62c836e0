// @ts-nocheck
// How a contour looks. Its colour says whose it is, and its dashes which structure. With more structures than
// dashes can tell apart, it is the other way round.

import { svgElement } from "./dom.js";

// No red or orange, which vanish on a fundus or on skin, and no two of one hue.
const COLOURS = ["#FFEB3B", "#22F0E0", "#FFA3D7", "#55E622", "#3D7BFF", "#CB3DFF", "#15151A"];
const DASHES = ["none", "8 5", "2 5", "13 4 2 4", "15 9", "2 4 2 10"];
const NEUTRAL = "#FFFFFF";
// The consensus is white, and the other fusions are pale, as they are nobody's.
const BY_KEY = {
  draft: "#FF9F1C", saved: "#C98A5E",
  "fusion-majority": "#FFF3B8", "fusion-staple": "#BDF5B0", "fusion-union": "#A9C8FF", "fusion-intersection": "#E3B8FF",
};
const GOLDEN_ANGLE = 137.5;

export class Pens {
  constructor(review) {
    Object.assign(this, { review, colours: new Map(), hollow: new Set(), places: new Map(), isByStructure: review.structures.length > (review.mode === "draw" ? 1 : DASHES.length) });
    this.people = new Set([...review.outputs.slice(1).map(({ name }) => name), ...review.raters]);
  }

  // A person shares a colour with the model's version of them, and keeps it unless someone else on this image has it.
  open(sources) {
    const here = new Set(sources.map(({ who }) => who).filter(Boolean));
    for (const who of here) this.people.add(who);
    this.colours.clear();
    for (const [number, who] of [...this.people].entries()) {
      if (!here.has(who)) continue;
      const [usual, taken] = [COLOURS[number % COLOURS.length], new Set(this.colours.values())];
      this.colours.set(who, [usual, ...COLOURS].find((colour) => !taken.has(colour)) ?? usual);
    }
    // Hollow is a second line of one colour: a rater's mask beside a model, or else a second attempt.
    const raters = sources.filter(({ kind }) => kind === "rater");
    const isSecond = ({ who }, place) => raters.slice(0, place).filter((other) => this.colours.get(other.who) === this.colours.get(who)).length % 2;
    const fusions = sources.filter(({ kind }) => kind === "fusion");
    this.hollow = new Set((this.review.method ? [...raters, ...fusions] : raters.filter(isSecond)).map(({ key }) => key));
    this.consensus = fusions[0]?.key;
    this.places = new Map(sources.filter(({ who }) => who).map(({ key }, place) => [key, place]));
  }

  // Without a structure, as the panel shows the source.
  of({ key, who }, structure = null) {
    const isHollow = this.hollow.has(key);
    if (!this.isByStructure) {
      const colour = this.colours.get(who) ?? (key === this.consensus ? NEUTRAL : BY_KEY[key]) ?? NEUTRAL;
      return { colour, dashes: dashesOf(structure ?? 0), isHollow };
    }
    const dashes = who ? DASHES[1 + (this.places.get(key) % (DASHES.length - 1))] : "none";
    return { colour: structure === null ? NEUTRAL : this.ofStructure(structure).colour, dashes, isHollow };
  }

  ofStructure(structure) {
    const colour = `hsl(${(50 + GOLDEN_ANGLE * structure) % 360} 95% ${[58, 78, 45][structure % 3]}%)`;
    return this.isByStructure ? { colour } : { dashes: dashesOf(structure) };
  }
}

export const dashesOf = (structure) => DASHES[structure % DASHES.length];

// The chosen contour is thicker, and has a white rim unless it is white itself.
export function contour(path, { colour = NEUTRAL, dashes = "none", isHollow = false }, isChosen = false) {
  const edge = colour === COLOURS.at(-1) ? "#FFF" : "#000";
  const width = (isHollow ? 4 : 1.9) + (isChosen ? 1.2 : 0);
  const rim = isChosen && colour !== NEUTRAL ? 2.2 : 0;
  const line = (stroke, thickness, opacity = 1) => svgElement("path", { d: path, stroke, "stroke-width": thickness, "stroke-opacity": opacity });
  const group = svgElement("g", { "stroke-dasharray": dashes, class: isChosen ? "chosen" : "other", color: colour });
  group.append(line(edge, width + rim + 1.6, 0.6), ...(rim ? [line(NEUTRAL, width + rim)] : []), line(colour, width));
  if (isHollow) group.append(line(edge, 1.3));
  return group;
}

export function swatch(pen) {
  return svgElement("svg", { class: "swatch", viewBox: "0 0 26 10", "aria-hidden": true }, contour("M0,5H26", pen));
}
