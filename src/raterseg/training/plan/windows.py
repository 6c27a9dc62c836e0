"""The intensities of a volume that the network tells apart: where possible, those around the structures' own.

A faint lesion otherwise takes up so little of the range that augmentation and the edge of the body drown it.
"""

import math
from typing import NamedTuple

import numpy as np

from raterseg.core.arrays import Array, Mask, some_values
from raterseg.core.channels import is_ct
from raterseg.data.dataset import Dataset
from raterseg.model.intensities import Intensities, TissueWindow, tissue_scale, usual_range
from raterseg.model.preprocessor import Preprocessor

_VOLUMES_TRIED = 12
_FAT = -50
"""In Hounsfield units. Other modalities have no values this low, even when standardised."""
_NARROWEST_FOR_CT, _NARROWEST_FOR_MR = 400, 1
_USUAL_WIDTH = 2
"""In tissue units, the least that a volume's own `usual_range` spans. A wider window gains nothing."""
_SMALL_SHARE = 0.05
"""Structures that make up more of the tissue may set its level themselves."""


class _Sample(NamedTuple):
    """Of one channel of one volume."""

    zero: float
    unit: float
    inside: Array
    """Values within the masks, if they mark anything."""
    share: float
    """Of the tissue, that they mark."""

    @classmethod
    def of(cls, channel: Array, marked: Mask) -> "_Sample":
        values = some_values(channel)
        tissue = np.count_nonzero(values > values.mean(dtype=float)) / values.size
        return cls(*tissue_scale(channel), some_values(channel[marked]), marked.mean() / tissue if tissue else 1)


def choose_windows(data: Dataset, base: Preprocessor) -> tuple[Intensities, ...]:
    kinds = ["ct" if is_ct(name) else data.modality for name in base.channel_names or [""] * base.channels]
    if set(kinds) == {None} and all(case.dtype == "uint8" for case in data.cases):
        return ((0, 255),) * base.channels
    samples = []
    for case in data.cases[:: math.ceil(len(data) / _VOLUMES_TRIED)]:
        channels, marked = base.ordered(data.read_image(case)), np.zeros(case.shape, bool)
        for drawn in data.structure_masks(case):
            marked[drawn.box] |= drawn.masks.any(axis=0)
        samples.append([_Sample.of(channel, marked) for channel in channels])
    windows: list[Intensities] = []
    for kind, channel, found in zip(kinds, channels, zip(*samples, strict=True), strict=True):
        if kind == "mr" or (kind is None and np.median([each.zero for each in found]) > _FAT):
            windows.append(_for_mr(found))
        else:
            inside = np.concatenate([each.inside for each in found])
            windows.append(_around(inside if inside.size else some_values(channel), _NARROWEST_FOR_CT))
    return tuple(windows)


def _for_mr(samples: tuple[_Sample, ...]) -> Intensities:
    if not 0 < max(each.share for each in samples) < _SMALL_SHARE:
        return "percentiles"
    inside = np.concatenate([(each.inside - each.zero) / each.unit for each in samples])
    # Many voxels of a small structure are mixed with what lies beside it. The tissue, at 1, has to be seen too.
    low, high = _around(np.append(np.percentile(inside, [10, 90]), 1), _NARROWEST_FOR_MR)
    return TissueWindow((low, high)) if high - low < _USUAL_WIDTH else "percentiles"


def _around(values: Array, narrowest: float) -> tuple[float, float]:
    low, high = usual_range(values)
    widening = max(narrowest - (high - low), 0) / 2
    return low - widening, high + widening
