"""Surface Dice as Nikolov et al. 2018 define it: each part of a surface counts by its area, or in 2D its length.

A surface is made of elements, one at each corner where marked and unmarked pixels meet, with the area that marching
cubes gives it there.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree
from skimage.measure import find_contours, marching_cubes

from raterseg.core.arrays import Array, Floats, Mask
from raterseg.metrics.overlap import ratio

ROUNDING = 1 + 1e-9
"""A distance of exactly the tolerance is within it, wherever in the image the two points lie."""
MANY_POINTS = 3000
"""From this many, a search gains from several threads."""


class Elements(NamedTuple):
    corners: Array
    """Rising flat indices into an array that is one longer than the mask along each axis."""
    areas: Floats

    @classmethod
    def of(cls, mask: Mask, spacing: tuple[float, ...], ignored: Mask | None = None) -> "Elements":
        """Where a mask is cut by an `ignored` region, it has no surface."""
        codes, areas = _corner_codes(mask).ravel(), _areas(spacing)
        corners = np.flatnonzero((codes != 0) & (codes != len(areas) - 1))
        if ignored is not None and (is_drawn := _corner_codes(ignored).ravel()[corners] == 0).any():
            corners = corners[is_drawn]
        return cls(corners, areas[codes[corners]])


def surface_dice(
    surfaces: Sequence[Elements], shape: Sequence[int], spacing: Sequence[float], tolerance: float
) -> Floats:
    """`[N, N]`: the share of two surfaces' area that lies within the tolerance of the other. The masks have `shape`."""
    corners, place = np.unique(np.concatenate([each.corners for each in surfaces]), return_inverse=True)
    points = np.transpose(np.unravel_index(corners, [side + 1 for side in shape])) * np.asarray(spacing)
    owner = np.repeat(np.arange(len(surfaces)), [len(each.corners) for each in surfaces])
    areas, within = np.concatenate([each.areas for each in surfaces]), np.zeros((len(surfaces), len(surfaces)))
    for index in np.unique(owner).tolist():
        is_near = np.zeros(len(corners), bool)
        is_near[place[owner == index]] = True
        tree, apart = cKDTree(points[is_near], balanced_tree=False, compact_nodes=False), points[~is_near]
        workers = -1 if len(apart) > MANY_POINTS else 1
        is_near[~is_near] = tree.query(apart, distance_upper_bound=tolerance * ROUNDING, workers=workers)[0] < math.inf
        within[index] = np.bincount(owner, areas * is_near[place], len(surfaces))
    return ratio(within + within.T, within.diagonal()[:, None] + within.diagonal())


def _corner_codes(mask: Mask) -> Array:
    """For each corner, a bit for each of the pixels around it. The first axis changes fastest among the bits."""
    codes = np.zeros([side + 2 for side in mask.shape], np.uint8)
    codes[(slice(1, -1),) * mask.ndim] = mask
    for axis in range(mask.ndim):
        before = (slice(None),) * axis
        codes = codes[*before, :-1] | codes[*before, 1:] * np.uint8(1 << 2**axis)
    return codes


@lru_cache(maxsize=64)
def _areas(spacing: tuple[float, ...]) -> Floats:
    """By a corner's code."""
    codes, sides = _facets(len(spacing))
    sides = sides * spacing
    spans = sides[:, 0] if len(spacing) == 2 else np.cross(sides[:, 0], sides[:, 1]) / 2
    return np.bincount(codes, np.linalg.norm(spans, axis=1), 2**2 ** len(spacing)).astype(float)


@cache
def _facets(dimensions: int) -> tuple[Array, Floats]:
    """The code of each line or triangle, and its sides from one of its vertices: `[n, dimensions - 1, dimensions]`."""
    count, codes, facets = 2**dimensions, [], []
    for code in range(1, 2**count - 1):
        cell = (code >> np.arange(count) & 1).reshape((2,) * dimensions, order="F").astype(float)
        cell = 1 - cell if cell.mean() > 0.5 else cell  # so that a mask and its background have one surface
        if dimensions == 2:
            found = find_contours(cell, 0.5)
        else:
            vertices, faces, _, _ = marching_cubes(cell, 0.5, method="lorensen")
            found = list(vertices[faces])
        codes += [code] * len(found)
        facets += found
    corners = np.array(facets, float)
    return np.array(codes), corners[:, 1:] - corners[:, :1]
