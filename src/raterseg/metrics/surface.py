"""Distances between the edges of two masks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from raterseg.arrays import Array, Floats, Mask


class Surface:
    """A mask's edge: its pixels that touch the background, or the image's border, by a side."""

    def __init__(self, mask: Mask, spacing: Sequence[float] | None = None) -> None:
        steps = np.ones(mask.ndim) if spacing is None else np.asarray(spacing, float)
        if mask.ndim == 3 and 1 in mask.shape:  # a volume of one slice is a picture
            flat = mask.shape.index(1)
            mask, steps = mask.squeeze(flat), np.delete(steps, flat)
        self.diagonal = math.hypot(*(mask.shape * steps))
        self._mask, self._pixels = mask, edge_pixels(mask)
        self._points = self._pixels * steps
        self._tree: cKDTree | None = None

    def __len__(self) -> int:
        return len(self._pixels)

    def distances_to(self, other: "Surface") -> Floats:
        """From each edge pixel to the nearest of the other's: positive outside that mask, negative inside."""
        if other._tree is None:
            other._tree = cKDTree(other._points)
        distances = other._tree.query(self._points)[0]
        return np.where(other._mask[tuple(self._pixels.T)], -distances, distances)


@dataclass(frozen=True)
class SurfaceScores:
    hd95: float
    """The larger of the two directions' 95th percentiles."""
    mean_distance: float
    dice: float
    """The share of both edges' pixels that lie within the tolerance of the other edge."""
    offset: float
    """How far the first edge lies outside the second, on average; NaN if a mask is empty."""


def compare_surfaces(first: Surface, second: Surface, tolerance: float = 0.0) -> SurfaceScores:
    """Two empty masks are at distance 0. One empty mask is at the image's diagonal, and is never dropped."""
    if not len(first) or not len(second):
        missed = len(first) != len(second)
        return SurfaceScores(missed * first.diagonal, missed * first.diagonal, float(not missed), math.nan)
    there, back = first.distances_to(second), second.distances_to(first)
    both = np.abs(np.concatenate([there, back]))
    return SurfaceScores(
        hd95=max(_percentile_95(both[: len(there)]), _percentile_95(both[len(there) :])),
        mean_distance=float(both.sum() / len(both)),
        dice=float(np.count_nonzero(both <= tolerance) / len(both)),
        offset=float((there.sum() - back.sum()) / len(both)),
    )


def _percentile_95(values: Floats) -> float:
    """As `np.percentile`, whose overhead would be most of an audit's time on small masks."""
    return float(np.interp(0.95 * (len(values) - 1), np.arange(len(values)), np.sort(values)))


def bounding_box(mask: Mask) -> tuple[slice, ...]:
    """The smallest box around the mask; an empty one for an empty mask."""
    box = []
    for axis in range(mask.ndim):
        used = np.flatnonzero(mask.any(axis=tuple(other for other in range(mask.ndim) if other != axis)))
        box.append(slice(used[0], used[-1] + 1) if len(used) else slice(0, 0))
    return tuple(box)


def edge_pixels(mask: Mask) -> Array:
    """`[n, ndim]` indices."""
    box = bounding_box(mask)
    cropped = mask[box]
    inner = (slice(1, -1),) * mask.ndim
    enclosed = np.zeros_like(cropped)
    enclosed[inner] = True
    for axis in range(mask.ndim):
        for side in (slice(None, -2), slice(2, None)):
            enclosed[inner] &= cropped[(*inner[:axis], side, *inner[axis + 1 :])]
    return np.argwhere(cropped & ~enclosed) + np.array([side.start for side in box])
