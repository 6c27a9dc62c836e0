"""Strokes as masks, and what a stroke on one structure does to the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from raterseg.core.arrays import Floats, Shape
from raterseg.core.crops import Crop, box_around
from raterseg.data.structures import Structures
from raterseg.io.regions import Polygon
from raterseg.web.viewer.planes import Plane

_DECISIVE = 1000
"""A score that outweighs those of all the other structures."""

_PIECES_AT_ONCE = 128


@dataclass(frozen=True)
class Stroke:
    shape: Literal["brush", "lasso"]
    adds: bool
    points: Floats
    """`[n, 2]` of x and y on the page."""
    radius: float
    plane: Plane
    slice: int

    def __call__(self, mask: Crop) -> tuple[Crop, Crop]:
        """What the mask should be, and where."""
        plane, points = self.plane, self.points / (1, self.plane.stretch)
        radii = self.radius, self.radius / plane.stretch
        flat = lasso(points, plane.shape) if self.shape == "lasso" else brush(points, radii, plane.shape)
        where = plane.place(flat, self.slice)
        return Crop(where.values & self.adds, where.box, where.shape), where


def lasso(points: Floats, shape: Shape) -> Crop:
    """`points` are `[n, 2]` of x and y, in pixels from the top left corner."""
    box, inside = Polygon(points).fill(shape)
    return Crop(inside, tuple(slice(int(span.start), int(span.stop)) for span in box), shape)


def brush(points: Floats, radii: tuple[float, float], shape: Shape) -> Crop:
    """The pixels whose centres an ellipse covers as it moves along `points`, and those under the points.

    `radii` are across and down. Each piece of the way is convex, and so covers one run of each row.
    """
    reach = np.maximum(radii, 0.5)
    low = np.floor(points.min(axis=0) - reach).clip(0, shape[::-1]).astype(int)
    high = np.ceil(points.max(axis=0) + reach).clip(0, shape[::-1]).astype(int)
    columns, rows = high - low
    steps = np.zeros((rows, columns + 1), np.int16)
    centres = (points - low - 0.5) / reach
    pieces = np.stack([centres, np.concatenate([centres[1:], centres[-1:]])], axis=1)
    for some in np.array_split(pieces, -(-len(pieces) // _PIECES_AT_ONCE)):
        top = np.ceil((some[..., 1].min(axis=1) - 1) * reach[1]).clip(0, rows).astype(int)
        counts = (np.floor((some[..., 1].max(axis=1) + 1) * reach[1]) + 1).clip(0, rows).astype(int) - top
        crossed = np.arange(counts.sum()) + np.repeat(top + counts - counts.cumsum(), counts)
        start, end = np.repeat(some, counts, axis=0).transpose(1, 2, 0)
        left, right = _run(start, end, crossed / reach[1]) * reach[0]
        covered = left <= right
        np.add.at(steps, (crossed[covered], np.ceil(left[covered]).clip(0, columns).astype(int)), 1)
        np.add.at(steps, (crossed[covered], (np.floor(right[covered]) + 1).clip(0, columns).astype(int)), -1)
    inside = np.cumsum(steps, axis=1, dtype=np.int16)[:, :-1] > 0
    under = np.floor(points - low).astype(int)
    under = under[((under >= 0) & (under < (columns, rows))).all(axis=1)]
    inside[under[:, 1], under[:, 0]] = True
    return Crop(inside, (slice(int(low[1]), int(high[1])), slice(int(low[0]), int(high[0]))), shape)


def _run(start: Floats, end: Floats, heights: Floats) -> Floats:
    """`[2, n]`: at each height, the least and the greatest x within 1 of its line from `start` to `end`."""
    edges = []
    for x, y in (start, end):
        squared = 1 - (heights - y) ** 2
        half = np.sqrt(np.where(squared >= 0, squared, np.nan))
        edges += [x - half, x + half]
    across, down = end - start
    down = np.where(down == 0, np.nan, down)  # a level piece reaches furthest at its ends
    for side in (-1, 1):
        x, y = start + side * np.array([down, -across]) / np.hypot(across, down)
        share = (heights - y) / down
        edges.append(np.where((share >= 0) & (share <= 1), x + share * across, np.nan))
    return np.stack([np.fmin.reduce(edges), np.fmax.reduce(edges)])


def changes(
    masks: Mapping[int, Crop], structures: Structures, edited: int, wanted: Crop, where: Crop
) -> dict[int, Crop]:
    """The pixels of each structure that flip when `edited` becomes `wanted` within `where`.

    What holds the edited structure grows with it, what it holds shrinks with it, and what it excludes gives way.
    A structure that is not in `masks` is unknown, and stays so.
    """
    box, nothing = box_around([where], where.shape), Crop(np.zeros_like(where.values), where.box, where.shape)
    before = {structure: mask.within(box) for structure, mask in {edited: nothing, **masks}.items()}
    flipped = where.within(box) & (before[edited] != wanted.within(box))
    if len(before) == 1 or not flipped.any():
        return {edited: Crop(flipped, box, where.shape)}
    scores = np.full((len(structures), np.count_nonzero(flipped)), np.nan, np.float32)
    for structure, mask in before.items():
        scores[structure] = mask[flipped]
    is_added = scores[edited] == 0
    scores[edited] = np.where(is_added, _DECISIVE, -_DECISIVE)
    for _ in structures.nested:  # repeated, so that growth passes up a whole chain
        for inner, outer in structures.nested:
            scores[outer] += _DECISIVE * ((scores[inner] >= _DECISIVE) & (scores[outer] < _DECISIVE))
    after, result = structures.decide(scores), {}
    for structure, mask in before.items():
        flips = np.zeros_like(flipped)
        flips[flipped] = after[structure] != mask[flipped]
        result[structure] = Crop(flips, box, where.shape)
    return result
