"""Each mask against a model's probabilities, in one pass that leaves a table of numbers per structure."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raterseg.audit.measuring.records import Columns, GrowingTable
from raterseg.core.arrays import Array, Floats, Mask
from raterseg.core.crops import Crop, box_around
from raterseg.core.progress import tracked
from raterseg.data.cases import Case
from raterseg.data.dataset import Dataset
from raterseg.data.masks.structure_masks import StructureMasks

_LEVELS = 256
_FAINTEST = 0.02
"""Lower probabilities count as 0, or a large background would outweigh a small object."""
_PROBABILITY = np.linspace(0, 1, _LEVELS)
_SURE = _PROBABILITY**16
"""How much a pixel counts against a mask that leaves it out: a fifth at 90%, and next to nothing at 70%."""


class TooLittleError(Exception):
    """No model can judge these masks. The message says why, as the second half of a sentence."""


@dataclass(frozen=True, eq=False)
class Judge:
    """What the audit needs of a model. It knows no more of it, and so never imports torch."""

    predict: Callable[[Sequence[Case]], Iterator[Mapping[int, Floats]]]
    """For each case in turn, the probabilities `[*spatial]` of the structures that the model knows."""
    seen: frozenset[Case] = frozenset()
    """The cases that it trained on."""
    is_learned: bool = False
    """Whether it was trained for this audit."""


def gather_evidence(data: Dataset, judge: Judge, verbose: bool) -> dict[int, Array]:
    """By structure, a row for each row of its `Measurements.masks`."""
    tables: dict[int, GrowingTable] = {}
    judged = zip(data.cases, judge.predict(data.cases), strict=True)
    for case, probabilities in tracked(judged, "Checking against the model", len(data), verbose):
        for drawn in data.structure_masks(case, probabilities):
            if not drawn.pixels:
                continue
            columns = compare_with(drawn, probabilities[drawn.structure], case.grid.spacing)
            table = tables.setdefault(drawn.structure, GrowingTable())
            table.add(len(drawn.masks), {**columns, "seen": case in judge.seen})
    return {structure: tables[structure].records() for structure in sorted(tables)}


def compare_with(drawn: StructureMasks, probabilities: Floats, spacing: Sequence[float]) -> Columns:
    """Areas are in pixels, and lengths in the unit of `spacing`."""
    probabilities = drawn.judged(Crop.of(probabilities)).whole() if drawn.ignored else probabilities
    box = box_around([Crop.of(probabilities >= _FAINTEST).tight(), *drawn.crops()], drawn.shape)
    near = probabilities[box]
    levels = np.rint((_LEVELS - 1) * near * (near >= _FAINTEST)).astype(np.uint8)
    masks, predicted = [crop.within(box) for crop in drawn.crops()], near > 0.5
    everywhere = np.bincount(levels.ravel(), minlength=_LEVELS)
    inside = np.stack([np.bincount(levels[mask], minlength=_LEVELS) for mask in masks])
    areas, model_area = inside.sum(axis=1), np.count_nonzero(predicted)
    # From the top level down: how many pixels lie at or above each. The last cut, at 0, would take them all.
    shared, cut = inside[:, :0:-1].cumsum(axis=1), everywhere[:0:-1].cumsum()
    shifts = np.array([_shift(mask, predicted, spacing) for mask in masks])
    return {
        "area": areas,
        "model_area": model_area,
        "shared": [np.count_nonzero(mask & predicted) for mask in masks],
        "expected_area": everywhere @ _PROBABILITY,
        "expected_shared": inside @ _PROBABILITY,
        "doubt": everywhere @ (_PROBABILITY * (1 - _PROBABILITY)),
        "surely_missed": (everywhere - inside) @ _SURE,
        "surely_extra": inside @ _SURE[::-1],
        "best_cut_dice": np.where(areas > 0, ((2 * shared + 1) / (areas[:, None] + cut + 1)).max(axis=1), 1),
        "shift": shifts[:, 0],
        "shared_if_centred": shifts[:, 1],
        "radius": _radius(model_area * math.prod(spacing), len(spacing)),
    }


def dice_with_model(evidence: Array) -> Floats:
    total = evidence["area"] + evidence["model_area"]
    return np.where(total > 0, 2 * evidence["shared"] / np.maximum(total, 1), 1)


def _shift(mask: Mask, predicted: Mask, spacing: Sequence[float]) -> tuple[float, float]:
    """The distance between their centres, and the pixels that they would share if it were 0."""
    if not (mask.any() and predicted.any()):
        return math.nan, 0
    steps = _centre(predicted) - _centre(mask)
    moved = Crop(
        mask, tuple(slice(n, n + side) for n, side in zip(np.rint(steps).astype(int), mask.shape, strict=True)), ()
    )
    return float(np.linalg.norm(steps * spacing)), moved.overlap(Crop.of(predicted))


def _centre(mask: Mask) -> Floats:
    axes = range(mask.ndim)
    profiles = (mask.sum(axis=tuple(other for other in axes if other != axis)) for axis in axes)
    return np.array([np.average(np.arange(len(profile)), weights=profile) for profile in profiles])


def _radius(size: float, dimensions: int) -> float:
    """Of the disc or ball of this size."""
    return (size / math.pi) ** (1 / 2) if dimensions == 2 else (3 * size / (4 * math.pi)) ** (1 / 3)
