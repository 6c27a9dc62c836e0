"""Whether a model is fit to judge the masks, and how the raters compare through it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from raterseg.audit.figures import AgainstModel, Finding, ModelCheck, StructureAudit
from raterseg.audit.measuring.records import Measurements
from raterseg.audit.suspects.evidence import Judge, dice_with_model
from raterseg.audit.suspects.peers import median
from raterseg.core.arrays import Array
from raterseg.core.errors import argument, counted, some
from raterseg.data.dataset import Dataset
from raterseg.metrics.intervals import LEVEL, SHARE, Jackknife, estimate_mean, holm

_LEAST_DICE = 0.5
_FEWEST_FOR_HABIT = 5
_NOTABLE_AREA = math.log(1.1)
_MOST_MAJOR = 3


def typical_dice(evidence: Array) -> float:
    """The model's median Dice with the masks that are not empty."""
    return median(dice_with_model(evidence[evidence["area"] > 0]))


def is_trusted(evidence: Array) -> bool:
    return typical_dice(evidence) >= _LEAST_DICE


def distrust(data: Dataset, judge: Judge, evidence: Mapping[int, Array]) -> str:
    """Why the model's word is not taken on some structures, or nothing."""
    poor = {data.structures.names[k]: typical_dice(rows) for k, rows in evidence.items() if not is_trusted(rows)}
    if not poor:
        return ""
    what = f"the {some(poor, 6)}" if len(data.structures) > 1 else "the masks"
    figures = f"median Dice with them is {some((f'{dice:.2f}' for dice in poor.values()), 6)}, below {_LEAST_DICE}"
    if judge.is_learned:
        fix = f"Give it more {argument('minutes')}, or more images."
        return f"Too little was learned to check {what}: the model's {figures}. The ranking does without it. {fix}"
    fix = f"Check that it was made for such images, or use {argument('learn', True)}."
    return f"The model is not fit to check {what}: its {figures}. The ranking does without it. {fix}"


def check_of(
    data: Dataset, judge: Judge, evidence: Mapping[int, Array], measurements: Sequence[Measurements]
) -> ModelCheck:
    names = data.structures.names
    raters = {names[k]: _raters(data, measurements[k].masks, rows) for k, rows in evidence.items()}
    tests = holm({(name, rater): each.p_holm for name, rows in raters.items() for rater, each in rows.items()})
    for (name, rater), p in tests.items():
        raters[name][rater] = replace(raters[name][rater], p_holm=p)
    return ModelCheck(
        judge.is_learned,
        sum(len(case.annotations) for case in judge.seen),
        {names[k]: typical_dice(rows) for k, rows in evidence.items()},
        raters,
    )


def _raters(data: Dataset, masks: Array, evidence: Array) -> dict[str, AgainstModel]:
    """The area is relative to that of all masks, as the model has a habit of its own."""
    units, dice = np.array([case.unit for case in data.cases])[masks["case"]], dice_with_model(evidence)
    ratios = np.log(np.where(evidence["shared"] > 0, evidence["area"] / np.maximum(evidence["model_area"], 1), np.nan))
    rows = {name: masks["rater"] == number for number, name in enumerate(data.raters) if number in masks["rater"]}
    areas = {name: Jackknife.of_mean(ratios[theirs], units[theirs]) for name, theirs in rows.items()}
    counts = {name: len(set(masks["case"][theirs].tolist())) for name, theirs in rows.items()}
    typical = float(np.nanmean(ratios))
    return {
        name: AgainstModel(
            counts[name],
            estimate_mean(dice[theirs], units[theirs], bounds=SHARE),
            areas[name].estimate().mapped(lambda ratio: math.exp(ratio - typical)),
            areas[name].p_value(typical),
        )
        for name, theirs in rows.items()
    }


def model_findings(data: Dataset, check: ModelCheck, structures: Mapping[str, StructureAudit]) -> Iterator[Finding]:
    fit = some((f"{dice:.2f}" + f" on the {name}" * (len(structures) > 1) for name, dice in check.dice.items()), 4)
    who = "Each mask was scored by a model that never saw its image" if check.learned else "The model scored each mask"
    yield Finding("model", f"{who}. Its median Dice with them is {fit}.")
    if check.seen_masks:
        text = (
            f"The model trained on the images of {check.seen_masks:,} of {counted(len(data.annotations), 'mask')}, and "
            "may have learned their faults by heart. It can flag those masks but never clears one. "
            f"{argument('learn', True)} scores every mask with a model that has not seen it."
        )
        yield Finding("model-trained-on", text)
    yield from _habit_findings(data, check, structures)


def _habit_findings(data: Dataset, check: ModelCheck, structures: Mapping[str, StructureAudit]) -> Iterator[Finding]:
    """Only of raters whom shared images say too little about."""

    def shared(name: str, rater: str) -> int:
        return habits.shared_images if (habits := structures[name].raters.get(rater)) else 0

    found = [
        (abs(math.log(against.area_ratio.value)), name, rater, against)
        for name, raters in check.raters.items()
        for rater, against in raters.items()
        if shared(name, rater) < _FEWEST_FOR_HABIT <= against.images and against.p_holm < LEVEL
    ]
    size = "volume" if data.dimensions == 3 else "area"
    for rank, (gap, name, rater, against) in enumerate(sorted(found, key=lambda item: -item[0])):
        if gap >= _NOTABLE_AREA:
            thing, ratio = f"the {name}" if len(structures) > 1 else "the object", against.area_ratio
            text = (
                f"Compared through the model, {rater} draws {thing} {'larger' if ratio.value > 1 else 'smaller'} than "
                f"is usual: {ratio.told('.2f')} times the {size}, over {counted(against.images, 'image')}."
            )
            yield Finding("area", text, rater, name, rank >= _MOST_MAJOR)
