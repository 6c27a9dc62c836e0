"""Every pair of the masks `[N, ...]` of one structure on one image, by the measures of an observer study."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import numpy as np

from raterseg.arrays import Floats, Mask
from raterseg.metrics.surface import Surface, compare_surfaces

_OUT_OF_REACH = 1e12
"""As the step between slices, so that a pixel's nearest neighbours are those of its own slice."""


@dataclass(frozen=True, eq=False)
class PairDistances:
    """Each is `[N, N]`. See `SurfaceScores`."""

    hd95: Floats
    mean_distance: Floats
    surface_dice: Floats
    offset: Floats
    centre_distance: Floats
    """Between the centres of mass; NaN if a mask is empty."""
    added_path_length: Floats
    """How much outline must be drawn to turn the row's mask into the column's (Vaassen et al. 2020).

    That is the column's edge pixels that lie beyond the tolerance from the row's in the same slice, times their size.
    """


def pair_distances(
    masks: Mask, surfaces: Sequence[Surface], spacing: Sequence[float] | None, tolerance: float
) -> PairDistances:
    """The first axis of a volume runs through its slices."""
    steps = spacing or (1.0,) * (masks.ndim - 1)
    has_slices = masks.ndim == 4 and 1 not in masks.shape[1:] and len(masks) > 1
    outlines = [Surface(mask, (_OUT_OF_REACH, *steps[1:]), in_slices=True) for mask in masks] if has_slices else []
    hd95, distance, offset, added = np.zeros((4, len(masks), len(masks)))
    surface_dice = np.ones_like(hd95)
    for i, j in combinations(range(len(masks)), 2):
        scores = compare_surfaces(surfaces[i], surfaces[j], tolerance)
        hd95[i, j] = hd95[j, i] = scores.hd95
        distance[i, j] = distance[j, i] = scores.mean_distance
        surface_dice[i, j] = surface_dice[j, i] = scores.dice
        offset[i, j], offset[j, i] = scores.offset, -scores.offset
        if has_slices:
            added[j, i], added[i, j] = (outlines[a].beyond(outlines[b], tolerance) for a, b in ((i, j), (j, i)))
        else:
            added[j, i], added[i, j] = scores.beyond
    centres = np.array([_centre(mask) for mask in masks]) * steps
    apart = np.sqrt(np.square(centres[:, None] - centres).sum(axis=2))
    return PairDistances(hd95, distance, surface_dice, offset, apart, added * fmean(steps[-2:]))


def _centre(mask: Mask) -> list[float]:
    axes = range(mask.ndim)
    profiles = [mask.sum(axis=tuple(other for other in axes if other != axis), dtype=np.uint32) for axis in axes]
    area = int(profiles[0].sum())
    return [profile @ np.arange(len(profile)) / area if area else math.nan for profile in profiles]
