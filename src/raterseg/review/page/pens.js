// How a contour looks. Its colour says whose it is, and its dashes which structure.

import { svgElement } from "./dom.js";

// No red or orange, which vanish on a fundus or on skin, and no two of one hue.
const COLOURS = ["#FFEB3B", "#22F0E0", "#FFA3D7", "#55E622", "#3D7BFF", "#CB3DFF", "#15151A"];
const DASHES = ["none", "8 5", "2 5", "13 4 2 4", "15 9", "2 4 2 10"];
const NEUTRAL = "#FFFFFF";

export class Pens {
  constructor(review) {
    this.review = review;
    this.numbers = new Map();
    for (const who of [...review.outputs.slice(1).map(({ name }) => name), ...review.raters]) this.colour({ kind: "rater", who });
  }

  // A person keeps their colour from image to image, and shares it with the model's version of them.
  colour({ kind, who }) {
    if (!who || !["rater", "model"].includes(kind)) return NEUTRAL;
    if (!this.numbers.has(who)) this.numbers.set(who, this.numbers.size);
    return COLOURS[this.numbers.get(who) % COLOURS.length];
  }

  of(source, structure = 0) {
    return { colour: this.colour(source), dashes: dashesOf(structure), isHollow: source.kind === "rater" && Boolean(this.review.method) };
  }
}

export const dashesOf = (structure) => DASHES[structure % DASHES.length];

export function contour(path, { colour = NEUTRAL, dashes = "none", isHollow = false }, isChosen = false) {
  const edge = colour === COLOURS.at(-1) ? "#FFF" : "#000";
  const width = (isHollow ? 4.2 : 2) + (isChosen ? 1.2 : 0);
  const line = (stroke, thickness, opacity = 1) => svgElement("path", { d: path, stroke, "stroke-width": thickness, "stroke-opacity": opacity });
  const group = svgElement("g", { "stroke-dasharray": dashes, class: isChosen ? "chosen" : "other", color: colour });
  group.append(line(edge, width + 1.8, 0.6), line(colour, width), ...(isHollow ? [line(edge, 1.4)] : []));
  return group;
}

export function swatch(pen) {
  return svgElement("svg", { class: "swatch", viewBox: "0 0 26 10", "aria-hidden": true }, contour("M0,5H26", pen, true));
}
