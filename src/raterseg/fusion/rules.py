"""The fusion rules, by the names that `--method` takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from raterseg.core.arrays import Floats
from raterseg.core.crops import Crop
from raterseg.core.errors import RatersegError, argument, some, unknown, warn
from raterseg.data.cases import UNKNOWN, Annotation, rater_indices
from raterseg.data.dataset import Dataset
from raterseg.data.masks.structure_masks import StructureMasks
from raterseg.fusion.midway import split_ties
from raterseg.fusion.objects import Quorum, midway_quorum
from raterseg.fusion.staple import Reliability, pooled_reliability, staple, staple_with
from raterseg.metrics.agreement import vote_share

DEFAULT_METHOD = "midway"
Scorer = Callable[[StructureMasks, Sequence[float]], Floats]
"""From one structure's masks and the image's spacing to scores within their box: above 0.5 is inside."""


@dataclass(frozen=True)
class Rule:
    score: Scorer
    settles_classes: bool = False
    """Where most raters marked something but no structure won, whether to take the one with most votes."""
    splits_ties: bool = False
    soft: bool = False
    reliability: dict[str, dict[str, dict[str, float]]] | None = None
    """By structure and rater."""
    quorum: Quorum = midway_quorum
    """Which objects to keep, where the masks number theirs. `score` then outlines each."""


def _share(drawn: StructureMasks, spacing: Sequence[float]) -> Floats:
    return vote_share(drawn.masks, rater_indices(drawn.annotations))


def _midway(drawn: StructureMasks, spacing: Sequence[float]) -> Floats:
    return split_ties(Crop(_share(drawn, spacing), drawn.box, drawn.shape), spacing)


def _union(drawn: StructureMasks, spacing: Sequence[float]) -> Floats:
    # The share only decides between structures that exclude each other.
    return drawn.masks.any(axis=0) * (1 + _share(drawn, spacing)) / 2


def _intersection(drawn: StructureMasks, spacing: Sequence[float]) -> Floats:
    return np.asarray(drawn.masks.all(axis=0), np.float32)


def _pooled_staple(data: Dataset) -> Rule:
    if not data.raters:
        raise RatersegError(
            f"{data.origin}: staple-pooled follows each rater across images, and no mask has a rater. "
            f"Add a rater column, or use {argument('method', 'staple')}."
        )
    names = [*data.raters, UNKNOWN]
    numbers = {name: number for number, name in enumerate(data.raters)}

    def drawn_by(annotations: Sequence[Annotation]) -> list[int]:
        return [numbers.get(mask.rater or "", len(numbers)) for mask in annotations]

    def estimate(structure: int) -> Reliability:
        shared = (case for case in data.cases if len(case.annotations) > 1)
        images = (
            (drawn.masks, drawn.outside, drawn_by(drawn.annotations))
            for case in shared
            for drawn in data.structure_masks(case, [structure])
        )
        return pooled_reliability(images, len(names))

    estimates = [estimate(structure) for structure in range(len(data.structures))]
    table = {
        structure: {
            name: {"sensitivity": float(p), "specificity": float(q)}
            for name, p, q in zip(names, found.sensitivity, found.specificity, strict=True)
            if not np.isnan(p)
        }
        for structure, found in zip(data.structures.names, estimates, strict=True)
    }
    if alone := [name for name in data.raters if not any(name in rated for rated in table.values())]:
        warn(f"The reliability of {some(alone)} is unknown, as nothing is marked on an image that another drew too.")
    return Rule(
        lambda drawn, _: staple_with(
            drawn.masks, drawn_by(drawn.annotations), estimates[drawn.structure], drawn.outside
        ),
        settles_classes=True,
        reliability=table,
    )


RULES: dict[str, Callable[[Dataset], Rule]] = {
    "midway": lambda data: Rule(_midway, settles_classes=True, splits_ties=True),
    "majority": lambda data: Rule(_share, settles_classes=True, quorum=lambda shares, _: shares > 0.5),
    "mean": lambda data: Rule(_share, soft=True),
    "union": lambda data: Rule(_union, quorum=lambda shares, _: shares > 0),
    "intersection": lambda data: Rule(_intersection, quorum=lambda shares, _: shares == 1),
    "staple": lambda data: Rule(lambda drawn, _: staple(drawn.masks, drawn.outside), settles_classes=True),
    "staple-pooled": _pooled_staple,
}


def check_method(method: str) -> None:
    if method not in RULES:
        raise unknown("fusion method", method, RULES)


def make_rule(method: str, data: Dataset) -> Rule:
    check_method(method)
    return RULES[method](data)
