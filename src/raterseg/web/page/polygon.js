// A polygon that is still open: a press adds a point or takes hold of one, and a tap on either end closes it.

/** @typedef {[number, number]} Point */

/** @param {Point} a @param {Point} b */
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

/** @param {Point} point @param {Point} start @param {Point} end */
function distanceToEdge([x, y], start, end) {
  const [across, down] = [end[0] - start[0], end[1] - start[1]];
  const along = ((x - start[0]) * across + (y - start[1]) * down) / (across ** 2 + down ** 2);
  return along > 0 && along < 1 ? distance([x, y], [start[0] + along * across, start[1] + along * down]) : Infinity;
}

export class Polygon {
  /** @type {Point[]} */
  points = [];
  /** @type {{place: number, from: Point, reach: number, isNew: boolean, hasMoved: boolean} | null} */
  held = null;

  /** @param {Point} point @param {number} reach How near to a point or an edge counts as on it. */
  press(point, reach) {
    const { points } = this;
    const distances = points.map((other) => distance(point, other));
    const isNew = !distances.some((each) => each <= reach);
    const edge = points.findIndex((end, place) => place > 0 && distanceToEdge(point, points[place - 1], end) <= reach / 2);
    const place = !isNew ? distances.indexOf(Math.min(...distances)) : edge > 0 ? edge : points.length;
    if (isNew) points.splice(place, 0, point);
    this.held = { place, from: point, reach, isNew, hasMoved: false };
  }

  /** @param {Point} point */
  drag(point) {
    if (!this.held) return;
    this.held.hasMoved ||= distance(point, this.held.from) > this.held.reach / 2;
    if (this.held.hasMoved) this.points[this.held.place] = point;
  }

  /** @returns {boolean} Whether that closed it. */
  release() {
    const { held, points } = this;
    this.held = null;
    return Boolean(held && !held.isNew && !held.hasMoved && points.length > 2 && [0, points.length - 1].includes(held.place));
  }

  /** The press was the first finger of a pinch. */
  takeBack() {
    if (this.held?.isNew) this.points.splice(this.held.place, 1);
    this.held = null;
  }
}
