"""Distances between the edges of two masks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from raterseg.arrays import Floats, Mask


class Surface:
    """A mask's edge: its pixels that touch the background, or the image's border, by a side."""

    def __init__(self, mask: Mask, spacing: Sequence[float] | None = None) -> None:
        steps = np.ones(mask.ndim) if spacing is None else np.asarray(spacing, float)
        self.diagonal = math.hypot(*(mask.shape * steps))
        self.pixels = edge_pixels(mask)
        self.points = self.pixels * steps
        self._tree = KDTree(self.points) if len(self.points) else None

    def distances_to(self, other: "Surface") -> Floats:
        """From each edge pixel to the other's nearest; the image's diagonal if the other is empty."""
        if other._tree is None:
            return np.full(len(self.points), self.diagonal)
        return other._tree.query(self.points)[0]


@dataclass(frozen=True)
class SurfaceScores:
    hd95: float
    """The larger of the two directions' 95th percentiles."""
    mean_distance: float
    dice: float
    """The share of both edges' pixels that lie within the tolerance of the other edge."""


def compare_surfaces(first: Surface, second: Surface, tolerance: float) -> SurfaceScores:
    """Two empty masks are at distance 0. One empty mask is at the image's diagonal, and is never dropped."""
    if not len(first.points) or not len(second.points):
        missed = len(first.points) != len(second.points)
        return SurfaceScores(missed * first.diagonal, missed * first.diagonal, float(not missed))
    there, back = first.distances_to(second), second.distances_to(first)
    both = np.concatenate([there, back])
    hd95 = max(np.percentile(there, 95), np.percentile(back, 95))
    return SurfaceScores(float(hd95), float(both.mean()), float(np.mean(both <= tolerance)))


def bounding_box(mask: Mask) -> tuple[slice, ...]:
    """The smallest box around the mask; an empty one for an empty mask."""
    box = []
    for axis in range(mask.ndim):
        used = np.flatnonzero(mask.any(axis=tuple(other for other in range(mask.ndim) if other != axis)))
        box.append(slice(used[0], used[-1] + 1) if len(used) else slice(0, 0))
    return tuple(box)


def edge_pixels(mask: Mask) -> np.ndarray:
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
