"""Distances between the edges of two masks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from raterseg.core.arrays import Array, Floats, Mask, Shape
from raterseg.core.errors import RatersegError, argument
from raterseg.data.dataset import Dataset
from raterseg.metrics.surface_dice import MANY_POINTS, ROUNDING, Elements, surface_dice

_DEFAULT_TOLERANCE_PIXELS = 2.0
_FEW_PAIRS = 40_000
"""Up to this many pairs of edge pixels, measuring them all is quicker than searching a tree."""


class Surface:
    """A mask's edge: its pixels that touch the background, or the image's border, by a side.

    The mask may be cut out of an image of the shape `within`, with a margin of one pixel or more.
    With `in_slices`, only the sides within a slice count. Where an `ignored` region cuts the mask, it has no edge.
    """

    def __init__(
        self,
        mask: Mask,
        spacing: Sequence[float] | None = None,
        within: Shape | None = None,
        in_slices: bool = False,
        ignored: Mask | None = None,
    ) -> None:
        steps, shape = np.ones(mask.ndim) if spacing is None else np.asarray(spacing, float), within or mask.shape
        if mask.ndim == 3 and 1 in shape:  # a volume of one slice is a picture
            flat = shape.index(1)
            mask, steps, shape = mask.squeeze(flat), np.delete(steps, flat), shape[:flat] + shape[flat + 1 :]
        self.diagonal = math.hypot(*(shape * steps))
        self._mask, self._steps, self.pixels = mask, tuple(steps.tolist()), edge_pixels(mask, in_slices)
        self.ignored = None if ignored is None else ignored.reshape(mask.shape)
        if self.ignored is not None and (drawn := ~ndimage.binary_dilation(self.ignored)[*self.pixels.T]).any():
            self.pixels = self.pixels[drawn]
        self.points = self.pixels * steps
        self._flat = np.ravel_multi_index(tuple(self.pixels.T), mask.shape)

    def __len__(self) -> int:
        return len(self.pixels)

    @cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(self.points, balanced_tree=False, compact_nodes=False)

    @cached_property
    def _elements(self) -> Elements:
        return Elements.of(self._mask, self._steps, self.ignored)

    def nearest_of(self, other: "Surface", reach: float = math.inf) -> tuple[Floats, Array]:
        """For each edge pixel, the distance to the nearest of the other's (infinite beyond `reach`), and its index."""
        nearest, distances = np.minimum(other._flat.searchsorted(self._flat), len(other) - 1), np.zeros(len(self))
        apart = np.flatnonzero(other._flat[nearest] != self._flat)  # a shared pixel needs no search
        if len(apart):
            workers = -1 if len(apart) > MANY_POINTS else 1
            found = other._tree.query(self.points[apart], distance_upper_bound=reach, workers=workers)
            distances[apart], nearest[apart] = found
        return distances, nearest

    def distances_from(self, points: Floats) -> Floats:
        if len(self) * len(points) <= _FEW_PAIRS:
            return np.sqrt(cdist(points, self.points, "sqeuclidean").min(axis=1))
        return self._tree.query(points, workers=-1 if len(points) > MANY_POINTS else 1)[0]

    def facing(self, other: "Surface") -> tuple[Floats, Floats, Array]:
        """The distances from this edge's pixels to the other edge and back, and whose are nearest on the way back.

        A distance is positive for a pixel outside the mask that it is measured to, and negative inside.
        """
        if len(self) * len(other) <= _FEW_PAIRS:
            squares = cdist(other.points, self.points, "sqeuclidean")
            nearest = squares.argmin(axis=1)
            there, back = np.sqrt(squares.min(axis=0)), np.sqrt(squares[np.arange(len(other)), nearest])
        else:
            there, (back, nearest) = self.nearest_of(other)[0], other.nearest_of(self)
        return np.where(other._holds(self), -there, there), np.where(self._holds(other), -back, back), nearest

    def _holds(self, other: "Surface") -> Mask:
        return self._mask[tuple(other.pixels.T)]

    def beyond(self, other: "Surface", tolerance: float) -> int:
        """How many edge pixels lie further than this from the other edge."""
        if not len(self) or not len(other):
            return len(self)
        return int(np.count_nonzero(self.nearest_of(other, tolerance + 1)[0] > tolerance * ROUNDING))


@dataclass(frozen=True)
class SurfaceScores:
    hd95: float
    """The larger of the two directions' 95th percentiles."""
    mean_distance: float
    dice: float
    """The share of both surfaces' area that lies within the tolerance of the other."""


def surface_dice_of(surfaces: Sequence[Surface], tolerance: float) -> Floats:
    """`[N, N]`, for masks on one box."""
    if sum(map(bool, surfaces)) < 2:
        is_empty = np.array([not surface for surface in surfaces])
        return np.equal.outer(is_empty, is_empty).astype(float)
    return surface_dice([each._elements for each in surfaces], surfaces[0]._mask.shape, surfaces[0]._steps, tolerance)


def compare_surfaces(first: Surface, second: Surface, tolerance: float = 0.0) -> SurfaceScores:
    """Two empty masks are at distance 0. One empty mask is at the image's diagonal, and is never dropped."""
    if not len(first) or not len(second):
        missed = len(first) != len(second)
        distance = missed * first.diagonal
        return SurfaceScores(distance, distance, float(not missed))
    there, back, _ = first.facing(second)
    away, home, pixels = np.abs(there), np.abs(back), len(there) + len(back)
    return SurfaceScores(
        hd95=max(_percentile_95(away), _percentile_95(home)),
        mean_distance=float((away.sum() + home.sum()) / pixels),
        dice=float(surface_dice_of([first, second], tolerance)[0, 1]),
    )


class DirectedDistances(NamedTuple):
    """Each is `[N, N]`, from the row's edge pixels to the column's edge. All lie beyond an empty one."""

    total: Floats
    signed: Floats
    percentile_95: Floats
    beyond: Floats


def directed_distances(surfaces: Sequence[Surface], tolerance: float) -> DirectedDistances:
    """For masks on one box. Their edges share many pixels, so each edge is searched once, for all those pixels."""
    counts = np.array([len(surface) for surface in surfaces])
    found = DirectedDistances(*np.zeros((4, len(surfaces), len(surfaces))))
    found.beyond[:] = np.outer(counts, counts == 0)
    if len(drawn := np.flatnonzero(counts)) < 2:
        return found
    flat, first, place = np.unique(np.concatenate([each._flat for each in surfaces]), True, True)
    pixels, points = (
        np.concatenate([getattr(each, name) for each in surfaces])[first] for name in ("pixels", "points")
    )
    counts, rows = counts[drawn], np.arange(len(drawn))
    is_pixel = np.arange(counts.max()) < counts[:, None]
    below, part = np.divmod(0.95 * (counts - 1), 1)
    ends = below.astype(int), np.minimum(below.astype(int) + 1, counts - 1)
    signed = np.zeros(is_pixel.shape)
    for column in drawn.tolist():
        other, distances, apart = surfaces[column], np.zeros(len(flat)), np.ones(len(flat), bool)
        apart[flat.searchsorted(other._flat)] = False
        distances[apart] = other.distances_from(points[apart])
        signed[is_pixel] = np.where(other._mask[tuple(pixels.T)], -distances, distances)[place]
        away = np.abs(signed)
        low, high = np.sort(np.where(is_pixel, away, np.inf), axis=1)[rows, np.stack(ends)]
        found.total[drawn, column], found.signed[drawn, column] = away.sum(axis=1), signed.sum(axis=1)
        found.percentile_95[drawn, column] = low + part * (high - low)
        found.beyond[drawn, column] = (away > tolerance * ROUNDING).sum(axis=1)
    return found


def surface_tolerance(data: Dataset, asked: float | None) -> float:
    """What was asked for, or else two pixels."""
    if asked is None:
        return _DEFAULT_TOLERANCE_PIXELS * typical_step(data)
    if not 0 <= asked < math.inf:
        raise RatersegError(f"{argument('tolerance')} is {asked}. Give a distance of 0 or more.")
    return asked


def typical_step(data: Dataset) -> float:
    """The longer side of a pixel; for volumes, within their slices."""
    step = median(median(case.grid.spacing) for case in data.cases)
    return max(data.spacing or [round(step, 2 + distance_digits(step))])


def distance_digits(step: float) -> int:
    """The decimals that show a distance to a fraction of a pixel of this size."""
    return max(math.floor(-math.log10(step)), 0) + 1


def _percentile_95(values: Floats) -> float:
    """As `np.percentile`, whose overhead would be most of an audit's time on small masks."""
    below, part = divmod(0.95 * (len(values) - 1), 1)
    ends = np.sort(values)[int(below) : int(below) + 2].tolist()
    return ends[0] + part * (ends[-1] - ends[0])


def bounding_box(mask: Mask) -> tuple[slice, ...]:
    """The smallest box around the mask; an empty one for an empty mask."""
    box: list[slice] = []
    for axis in range(mask.ndim):
        others = tuple(other for other in range(mask.ndim) if other != axis)
        [used] = np.nonzero(mask[tuple(box)].any(axis=others))
        if not len(used):
            return (slice(0, 0),) * mask.ndim
        box.append(slice(used[0], used[-1] + 1))
    return tuple(box)


def edge_pixels(mask: Mask, in_slices: bool = False) -> Array:
    """`[n, ndim]` indices, in the array's order."""
    box = bounding_box(mask)
    cropped, axes = mask[box], range(mask.ndim - 2 if in_slices else 0, mask.ndim)
    inner = tuple(slice(1, -1) if axis in axes else slice(None) for axis in range(mask.ndim))
    enclosed = np.zeros(cropped.shape, bool)
    enclosed[inner] = True
    for axis in axes:
        for side in (slice(None, -2), slice(2, None)):
            enclosed[inner] &= cropped[(*inner[:axis], side, *inner[axis + 1 :])]
    found = np.unravel_index(np.flatnonzero(cropped > enclosed), cropped.shape)
    return np.array(found).T + np.array([side.start for side in box])
