"""Choosing the smallest input that keeps the structures: whole images if possible, else patches."""

import math
from collections import defaultdict

import numpy as np
import torch

from raterseg.arrays import Mask
from raterseg.data.dataset import Dataset
from raterseg.io.grids import Grid
from raterseg.metrics.overlap import dice
from raterseg.model.preprocessing import SIZE_STEP, Geometry, resize
from raterseg.training.slicing import choose_slicing

SURVIVES = 0.95
"""The Dice that masks must keep when shrunk and enlarged again."""
_SIZES = {False: (128, 192, 256), True: (256, 384, 512)}
_PATCH_SCALES = (0.125, 0.25, 0.5, 1.0)
_IMAGES_TRIED = 24
_SLICES_TRIED = 8


def choose_geometry(data: Dataset, size: int | None, patches: bool | None, accelerated: bool) -> Geometry:
    slicing = choose_slicing(data) if data.is_volumetric else None
    shapes = [slicing.extent(case.grid)[1:] if slicing and case.grid else case.shape for case in data.cases]
    rows, columns = np.median(shapes, axis=0)
    longest = max(rows, columns)
    native = max(2, math.ceil(longest / SIZE_STEP)) * SIZE_STEP
    sizes = [size] if size else sorted({min(side, native) for side in _SIZES[accelerated]})
    if slicing:  # resizing each slice to one shape would undo the common spacing
        scales = [min(float(side / longest), 1.0) for side in sizes]
        whole = [Geometry((_holding(scale * rows), _holding(scale * columns)), scale, slicing) for scale in scales]
    else:
        whole = [Geometry((_rounded(side * rows / longest), _rounded(side * columns / longest))) for side in sizes]
    scales = [scale for scale in _PATCH_SCALES if scale * longest > sizes[0] or scale == 1]
    cut = [Geometry((sizes[0], sizes[0]), scale, slicing) for scale in scales]
    candidates = ([] if patches else whole) + ([] if patches is False else cut)
    scores = round_trip_dice(data, candidates)
    return next((fit for fit, score in zip(candidates, scores, strict=True) if score >= SURVIVES), candidates[-1])


def round_trip_dice(data: Dataset, geometries: list[Geometry]) -> list[float]:
    """For each geometry, the mean Dice of the worst-kept structure's masks after shrinking and enlarging."""
    scores: dict[int, list[list[float]]] = defaultdict(list)
    for case in data.cases[:: math.ceil(len(data) / _IMAGES_TRIED)]:
        for structure, masks in enumerate(data.read_masks(case).swapaxes(0, 1)):
            if (mask := next((mask for mask in masks if mask.any()), None)) is not None:
                scores[structure].append([_survival(mask, case.grid, geometry) for geometry in geometries])
    return np.min([np.ones(len(geometries)), *(np.mean(own, axis=0) for own in scores.values())], axis=0).tolist()


def _survival(mask: Mask, grid: Grid | None, geometry: Geometry) -> float:
    shape = geometry.working_shape(mask.shape, grid)[-2:]
    if geometry.slicing and grid:
        upright = geometry.slicing.turn(grid).apply(mask)
        drawn = np.flatnonzero(upright.any(axis=(1, 2)))
        mask = upright[drawn[:: len(drawn) // _SLICES_TRIED + 1]]
    small = resize(torch.from_numpy(np.array(mask, np.float32, order="C")), shape) > 0.5
    return dice(resize(small.float(), mask.shape[-2:]).numpy() > 0.5, mask)


def _rounded(side: float) -> int:
    return max(1, round(side / SIZE_STEP)) * SIZE_STEP


def _holding(side: float) -> int:
    return max(2, math.ceil(round(side) / SIZE_STEP)) * SIZE_STEP
