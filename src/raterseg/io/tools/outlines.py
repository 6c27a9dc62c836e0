"""A connected object as one polygon, for tools that know no holes."""

import numpy as np
import skimage

from raterseg.arrays import Floats, Mask

Point = tuple[float, ...]


def outline(inside: Mask) -> Floats:
    """`[n, 2]` of x and y. Each hole is reached by a cut without width, straight up from its top to the next edge."""
    padded = np.pad(inside, 1)
    outer, *holes = (ring[:-1] for ring in skimage.measure.find_contours(padded, 0.5, fully_connected="high"))
    ring = _joined(outer, dict(_cut(padded, hole) for hole in holes)) if holes else outer
    return _corners(ring[:, ::-1]) - 0.5


def _cut(padded: Mask, hole: Floats) -> tuple[Point, Floats]:
    """Where the cut ends, and the hole's ring from its top round to its top again."""
    ring = np.roll(hole, -hole[:, 0].argmin(), axis=0)
    row, column = int(ring[0, 0]), int(ring[0, 1])
    outside = row - int(padded[row::-1, column].argmin())
    return (outside + 0.5, column), np.vstack([ring, ring[:1]])


def _joined(outer: Floats, cuts: dict[Point, Floats]) -> Floats:
    points, to_visit = [], outer.tolist()[::-1]
    while to_visit:
        points.append(point := to_visit.pop())
        if (hole := cuts.pop(tuple(point), None)) is not None:
            to_visit += [point, *hole.tolist()[::-1]]
    return np.array(points)


def _corners(ring: Floats) -> Floats:
    """Without the points that lie on a straight stretch."""
    return ring[(np.roll(ring, 1, axis=0) + np.roll(ring, -1, axis=0) != 2 * ring).any(axis=1)]
