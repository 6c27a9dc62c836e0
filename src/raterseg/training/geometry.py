"""Choosing the smallest input that keeps the structures: whole images if possible, else patches."""

import math
from collections import defaultdict

import numpy as np
import torch

from raterseg.arrays import Mask
from raterseg.data.dataset import Dataset
from raterseg.metrics.overlap import dice
from raterseg.model.preprocessing import SIZE_STEP, Geometry, resize

SURVIVES = 0.95
"""The Dice that masks must keep when shrunk and enlarged again."""
_SIZES = {False: (128, 192, 256), True: (256, 384, 512)}
_PATCH_SCALES = (0.125, 0.25, 0.5, 1.0)
_IMAGES_TRIED = 24


def choose_geometry(data: Dataset, size: int | None, patches: bool | None, accelerated: bool) -> Geometry:
    rows, columns = np.median([case.shape for case in data.cases], axis=0)
    longest = max(rows, columns)
    native = max(2, math.ceil(longest / SIZE_STEP)) * SIZE_STEP
    sizes = [size] if size else sorted({min(side, native) for side in _SIZES[accelerated]})
    whole = [Geometry((_rounded(side * rows / longest), _rounded(side * columns / longest))) for side in sizes]
    cut = [Geometry((sizes[0], sizes[0]), scale) for scale in _PATCH_SCALES if scale * longest > sizes[0] or scale == 1]
    candidates = ([] if patches else whole) + ([] if patches is False else cut)
    scores = round_trip_dice(data, candidates)
    return next((fit for fit, score in zip(candidates, scores, strict=True) if score >= SURVIVES), candidates[-1])


def round_trip_dice(data: Dataset, geometries: list[Geometry]) -> list[float]:
    """For each geometry, the mean Dice of the worst-kept structure's masks after shrinking and enlarging."""
    scores: dict[int, list[list[float]]] = defaultdict(list)
    for case in data.cases[:: math.ceil(len(data) / _IMAGES_TRIED)]:
        for structure, masks in enumerate(data.read_masks(case).swapaxes(0, 1)):
            if (mask := next((mask for mask in masks if mask.any()), None)) is not None:
                scores[structure].append([_survival(mask, geometry) for geometry in geometries])
    return np.min([np.ones(len(geometries)), *(np.mean(own, axis=0) for own in scores.values())], axis=0).tolist()


def _survival(mask: Mask, geometry: Geometry) -> float:
    small = geometry.shrink(torch.from_numpy(mask.astype(np.float32))) > 0.5
    return dice(resize(small.float(), (mask.shape[0], mask.shape[1])).numpy() > 0.5, mask)


def _rounded(side: float) -> int:
    return max(1, round(side / SIZE_STEP)) * SIZE_STEP
