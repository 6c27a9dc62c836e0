"""Choosing how a data set's volumes are sliced."""

import math
from statistics import mode

import numpy as np

from raterseg.arrays import some_values
from raterseg.data.dataset import Dataset
from raterseg.io.volumes import read_volume
from raterseg.model.slicing import Slicing, usual_range

_VOLUMES_TRIED = 12
_FAT = -50
"""In Hounsfield units. Other modalities have no values this low, even when standardised."""
_NARROWEST_CT_WINDOW = 400


def choose_slicing(data: Dataset) -> Slicing:
    """The plane that most volumes were acquired in, and their median spacing."""
    grids = [case.grid for case in data.cases if case.grid]
    plane = mode(grid.plane for grid in grids)
    spacing = np.median([np.array(grid.spacing)[list(grid.upright(plane).order)] for grid in grids], axis=0)
    return Slicing(plane, tuple(spacing.round(4).clip(1e-4).tolist()), _window(data))


def _window(data: Dataset) -> tuple[float, float] | None:
    """CT has fixed units, so one window around the structures' values serves all volumes. So do 8 bits."""
    if data.modality == "mr":
        return None
    if data.modality is None and all(case.dtype == "uint8" for case in data.cases):
        return 0, 255
    lowest, inside = [], []
    for case in data.cases[:: math.ceil(len(data) / _VOLUMES_TRIED)]:
        voxels = read_volume(case.source).voxels
        lowest.append(np.percentile(some_values(voxels), 0.5))
        inside.append(some_values(voxels[data.read_masks(case).any(axis=(0, 1))]))
    if data.modality is None and np.median(lowest) > _FAT:
        return None
    values = np.concatenate(inside)
    low, high = usual_range(values if len(values) else voxels)
    widening = max(_NARROWEST_CT_WINDOW - (high - low), 0) / 2
    return low - widening, high + widening
