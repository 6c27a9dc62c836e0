"""Which images one more mask would help most, and who should draw it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np

from raterseg.audit.figures import RankedMask, SecondOpinion
from raterseg.audit.measuring.records import Measurements
from raterseg.audit.reference import Reference
from raterseg.audit.suspects.evidence import dice_with_model
from raterseg.audit.suspects.peers import median, usual_values
from raterseg.core.arrays import Array, Floats
from raterseg.data.dataset import Dataset

_USUAL_DISAGREEMENT = 0.2
"""1 - Dice between two raters, until some images show what it is here."""
_SUSPECT_DISAGREEMENT = 0.5
_EMPTY_DISAGREEMENT = 0.5
_SLIGHT_CONFLICT = 0.02
_AS_GOOD = 0.02
"""Raters whose Dice differs by less share the work."""
_REASONS = (
    "raters tend to differ on a structure of this size and shape",
    "nothing is marked, and nobody has confirmed that",
    "the model is unsure of the outline",
    "the model would draw it otherwise",
    "its raters disagree",
    "has a suspicious mask",
)


def second_opinions(
    data: Dataset,
    measurements: Sequence[Measurements],
    evidence: Mapping[int, Array],
    ranking: Sequence[RankedMask],
    reference: Reference,
) -> Iterator[SecondOpinion]:
    """An image's gain is the mean over the structures, and its reason is that of the structure that gains most."""
    gains = np.full((len(data), len(measurements)), np.nan)
    reasons, raters = np.zeros((2, *gains.shape), int)
    indices = {case: index for index, case in enumerate(data.cases)}
    for index, measured in enumerate(measurements):
        if len(measured.masks):
            name, cases = data.structures.names[index], measured.images["case"]
            suspects = [indices[mask.case] for mask in ranking if mask.kind and mask.structure == name]
            found = _gains(measured, evidence.get(index), np.isin(cases, suspects))
            gains[cases, index], reasons[cases, index], raters[cases, index] = found
    totals, dice = np.nan_to_num(gains).mean(axis=1), _closeness(data, measurements, evidence, reference)
    asked = Counter[str]()
    for index in np.argsort(-totals, kind="stable").tolist():
        case, worst = data.cases[index], int(np.nan_to_num(gains[index], nan=-1).argmax())
        done = {mask.rater for mask in case.annotations if mask.covers(worst)}
        free = {rater: value for rater, value in dice.items() if rater not in done}
        best = max(free.values(), default=0)
        rater = min((name for name in free if free[name] >= best - _AS_GOOD), key=asked.__getitem__, default=None)
        asked.update([rater] if rater else [])
        reason, structure = _REASONS[reasons[index, worst]], data.structures.names[worst]
        yield SecondOpinion(case, rater, float(totals[index]), reason, structure, int(raters[index, worst]))


def _gains(measured: Measurements, evidence: Array | None, is_suspect: Array) -> tuple[Floats, Array, Array]:
    """For each image: the gain, the number of its reason, and how many raters it has.

    The mean of n masks is off by about 1/√n of what one mask is, which is 1/√2 of the distance between two.
    """
    masks, observed = measured.masks, 1 - measured.images["dice"]
    image = np.unique(masks["case"], return_inverse=True)[1]
    raters = np.bincount(np.unique([image, masks["opinion"]], axis=1)[0])
    guesses, reasons = _by_shape(masks) if evidence is None else _by_model(evidence)
    guess = np.bincount(image, guesses) / np.bincount(image)
    disagreement = (guess + (raters - 1) * np.nan_to_num(observed)) / raters
    is_raised = is_suspect & ((raters > 1) | (evidence is None))  # a model's guess has its suspicion in it already
    disagreement = np.where(is_raised, np.maximum(disagreement, _SUSPECT_DISAGREEMENT), disagreement)
    reason = np.where(is_suspect, 5, np.where(raters > 1, 4, reasons[np.unique(image, return_index=True)[1]]))
    return disagreement * (raters**-0.5 - (raters + 1) ** -0.5) / 2**0.5, reason, raters


def _by_shape(masks: Array) -> tuple[Floats, Array]:
    """An edge that is off by a pixel costs more Dice, the more of a mask is edge. An empty mask risks all of it."""
    is_empty = masks["area"] == 0
    overlooked = np.nanmean(np.append(1 - masks["dice"][is_empty], _EMPTY_DISAGREEMENT))
    thinness = np.where(masks["area"] > 0, masks["edge"] / np.maximum(masks["area"], 1), np.nan)
    relative = np.nan_to_num(thinness / (median(thinness) or 1), nan=1)
    observed = np.where(masks["area"] > 0, 1 - masks["dice"], np.nan)
    usual = usual_values(observed, masks["rater"], median(observed) or _USUAL_DISAGREEMENT)
    return np.where(is_empty, overlooked, np.minimum(usual * relative, 1)), is_empty.astype(int)


def _by_model(evidence: Array) -> tuple[Floats, Array]:
    """The expected disagreement with a mask that the model draws at random, the more so where the model is sure."""
    expected = 1 - (2 * evidence["expected_shared"] + 1) / (evidence["area"] + evidence["expected_area"] + 1)
    conflict = (evidence["surely_missed"] + evidence["surely_extra"]) / (evidence["doubt"] + 1) + _SLIGHT_CONFLICT
    weight = conflict / (conflict + np.median(conflict))
    return 2 * expected * weight**2, np.where(weight > 0.5, 3, 2)


def _closeness(
    data: Dataset, measurements: Sequence[Measurements], evidence: Mapping[int, Array], reference: Reference
) -> dict[str, float]:
    """Each rater's mean Dice with the others, or else with the model. Of whom nothing is known counts as typical."""
    names, gaps = data.raters, defaultdict(list)
    for index, measured in enumerate(measurements):
        if not len(masks := measured.masks):
            continue
        dice = masks["dice"] - median(masks["dice"])
        if index in evidence:
            with_model = dice_with_model(evidence[index])
            dice = np.where(np.isnan(dice), with_model - median(with_model), dice)
        for rater, gap in zip(masks["rater"].tolist(), usual_values(dice, masks["rater"], 0).tolist(), strict=True):
            gaps[rater].append(gap)
    return {name: 1 if name in reference.raters else fmean(gaps[number] or [0]) for number, name in enumerate(names)}
