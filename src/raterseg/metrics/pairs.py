"""Every pair of the masks `[N, ...]` of one structure on one image, by the measures of an observer study."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from raterseg.core.arrays import Floats, Mask
from raterseg.metrics.overlap import ratio
from raterseg.metrics.surface import Surface, directed_distances, surface_dice_of

_OUT_OF_REACH = 1e12
"""As the step between slices, so that a pixel's nearest neighbours are those of its own slice."""


@dataclass(frozen=True, eq=False)
class PairDistances:
    """Each is `[N, N]`. See `SurfaceScores`."""

    hd95: Floats
    mean_distance: Floats
    surface_dice: Floats
    offset: Floats
    """How far the row's edge lies outside the column's, on average; NaN if a mask is empty."""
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
    reach = directed_distances(surfaces, tolerance)
    counts = np.array([len(surface) for surface in surfaces], float)
    pixels, beyond = counts[:, None] + counts, reach.beyond
    both, missed = np.outer(counts, counts) > 0, (counts[:, None] > 0) != (counts > 0)
    far = missed * (surfaces[0].diagonal if len(masks) else 0)
    hd95 = np.where(both, np.maximum(reach.percentile_95, reach.percentile_95.T), far)
    distance = np.where(both, ratio(reach.total + reach.total.T, pixels, 0.0), far)
    surface_dice = surface_dice_of(surfaces, tolerance)
    offset = np.where(both | np.eye(len(masks), dtype=bool), ratio(reach.signed - reach.signed.T, pixels, 0.0), np.nan)
    if has_slices:
        outlines = [
            Surface(mask, (_OUT_OF_REACH, *steps[1:]), in_slices=True, ignored=surfaces[0].ignored) for mask in masks
        ]
        beyond = np.array([[a.beyond(b, tolerance) if a is not b else 0 for b in outlines] for a in outlines], float)
    added = beyond.T
    centres = np.array([_centre(mask) for mask in masks]) * steps
    apart = np.sqrt(np.square(centres[:, None] - centres).sum(axis=2))
    return PairDistances(hd95, distance, surface_dice, offset, apart, added * fmean(steps[-2:]))


def _centre(mask: Mask) -> list[float]:
    axes = range(mask.ndim)
    profiles = [mask.sum(axis=tuple(other for other in axes if other != axis), dtype=np.uint32) for axis in axes]
    area = int(profiles[0].sum())
    return [profile @ np.arange(len(profile)) / area if area else math.nan for profile in profiles]
