"""Choosing the preprocessor from the data: the smallest input that keeps the structures, whole if possible."""

import math
from collections import defaultdict
from dataclasses import replace
from statistics import mode

import numpy as np
import torch

from raterseg.arrays import Mask, some_values
from raterseg.data.dataset import Dataset
from raterseg.io.grids import Grid
from raterseg.metrics.overlap import dice
from raterseg.model.preprocessor import Intensities, Preprocessor, resize, usual_range
from raterseg.settings import SIZE_STEP

SURVIVES = 0.95
"""The Dice that masks must keep when shrunk and enlarged again."""
_SIZES = {False: (128, 192, 256), True: (256, 384, 512)}
_PATCH_SCALES = (0.125, 0.25, 0.5, 1.0)
_IMAGES_TRIED, _VOLUMES_TRIED, _SLICES_TRIED = 24, 12, 8
_FAT = -50
"""In Hounsfield units. Other modalities have no values this low, even when standardised."""
_NARROWEST_CT_WINDOW = 400


def choose_preprocessor(
    data: Dataset, size: int | None, patches: bool | None, accelerated: bool, square: bool = False
) -> Preprocessor:
    """With `square`, pictures are resized to `size` along both sides. The cache adds the intensities' statistics."""
    base = _for_the_images(data)

    def sized(rows: int, columns: int, scale: float | None) -> Preprocessor:
        return replace(base, input_shape=(rows, columns), patch_scale=scale)

    if square and size and not (patches or base.spacing):
        return sized(size, size, None)
    rows, columns = np.median([base.extent(case.grid) for case in data.cases], axis=0)
    longest = max(rows, columns)
    sizes = [size] if size else sorted({min(side, _holding(math.ceil(longest))) for side in _SIZES[accelerated]})
    if base.spacing:  # resizing each slice to one shape would undo the common spacing
        scales = [min(float(side / longest), 1.0) for side in sizes]
        whole = [sized(_holding(scale * rows), _holding(scale * columns), scale) for scale in scales]
    else:
        whole = [sized(_rounded(side * rows / longest), _rounded(side * columns / longest), None) for side in sizes]
    cut = [sized(sizes[0], sizes[0], scale) for scale in _PATCH_SCALES if scale * longest > sizes[0] or scale == 1]
    candidates = ([] if patches else whole) + ([] if patches is False else cut)
    scores = round_trip_dice(data, candidates)
    return next((fit for fit, score in zip(candidates, scores, strict=True) if score >= SURVIVES), candidates[-1])


def round_trip_dice(data: Dataset, candidates: list[Preprocessor]) -> list[float]:
    """For each candidate, the mean Dice of the worst-kept structure's masks after shrinking and enlarging."""
    scores: dict[int, list[list[float]]] = defaultdict(list)
    for case in data.cases[:: math.ceil(len(data) / _IMAGES_TRIED)]:
        for structure, masks in enumerate(data.read_masks(case).swapaxes(0, 1)):
            if (mask := next((mask for mask in masks if mask.any()), None)) is not None:
                scores[structure].append([_survival(mask, case.grid, candidate) for candidate in candidates])
    return np.min([np.ones(len(candidates)), *(np.mean(rows, axis=0) for rows in scores.values())], axis=0).tolist()


def _for_the_images(data: Dataset) -> Preprocessor:
    """Volumes are sliced in the plane that most were acquired in, at their median spacing."""
    channels, apply_exif = max(case.channels for case in data.cases), data.reader.apply_exif
    base = Preprocessor(2, channels, apply_exif, 0, None, 0, "bit-depth", (SIZE_STEP, SIZE_STEP), None, (), (), 0)
    if data.dimensions == 2:
        return base
    plane = mode(case.grid.plane for case in data.cases)
    spacing = np.median([case.grid.slice_spacing(plane) for case in data.cases], axis=0).round(4).clip(1e-4).tolist()
    return replace(base, dimensions=3, plane=plane, spacing=tuple(spacing), neighbours=1, intensities=_window(data))


def _window(data: Dataset) -> Intensities:
    """CT has fixed units, so one window around the structures' values serves all volumes. So do 8 bits."""
    if data.modality == "mr":
        return "percentiles"
    if data.modality is None and all(case.dtype == "uint8" for case in data.cases):
        return 0, 255
    lowest, inside = [], []
    for case in data.cases[:: math.ceil(len(data) / _VOLUMES_TRIED)]:
        voxels = data.read_image(case).values
        lowest.append(np.percentile(some_values(voxels), 0.5))
        inside.append(some_values(voxels[:, data.read_masks(case).any(axis=(0, 1))]))
    if data.modality is None and np.median(lowest) > _FAT:
        return "percentiles"
    values = np.concatenate(inside)
    low, high = usual_range(values if len(values) else voxels)
    widening = max(_NARROWEST_CT_WINDOW - (high - low), 0) / 2
    return low - widening, high + widening


def _survival(mask: Mask, grid: Grid, candidate: Preprocessor) -> float:
    slices = grid.slices(mask, candidate.plane)
    drawn = np.flatnonzero(slices.any(axis=(1, 2)))
    tried = np.ascontiguousarray(slices[drawn[:: len(drawn) // _SLICES_TRIED + 1]])
    small = resize(torch.from_numpy(tried).float(), candidate.working_shape(grid)[1:]) > 0.5
    return dice(resize(small.float(), tried.shape[1:]).numpy() > 0.5, tried)


def _rounded(side: float) -> int:
    return max(1, round(side / SIZE_STEP)) * SIZE_STEP


def _holding(side: float) -> int:
    return max(2, math.ceil(round(side) / SIZE_STEP)) * SIZE_STEP
