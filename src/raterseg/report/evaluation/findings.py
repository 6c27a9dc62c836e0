"""An evaluation in sentences: the verdict, and then what else is worth knowing."""

import math
from collections.abc import Iterator

from raterseg.core.errors import counted, some
from raterseg.evaluation.rater_range import RaterRange
from raterseg.evaluation.results import Evaluation, Example, StructureScores
from raterseg.evaluation.scoring import DICE, OBJECT_F1
from raterseg.metrics.intervals import Estimate
from raterseg.report.evaluation.measurements import measurement_findings, range_warnings
from raterseg.report.glossary import in_a_sentence

TITLES = {DICE: "Dice", OBJECT_F1: "Object F1"}
_ALIKE = 0.01
_STRUCTURES_TOLD = 3
_ANSWERS = {
    "below": "The predictions agree with the raters less well than the raters agree with each other{}.",
    "behind": "The predictions agree with the raters less well than the average rater does{}, though not clearly less "
    "well than every rater.",
    "untested": "There are too few images to tell whether the predictions are within the raters' own range{}.",
    "unclear": "These images cannot tell whether the predictions are within the raters' own range{}: they are "
    "neither clearly worse than every rater, nor clearly better than any.",
    "within": "The predictions are within the raters' own range{}: they agree with the others better than some rater "
    "does.",
    "above": "The predictions agree with the raters better than the raters agree with each other{}.",
}
"""The worst first."""


def headline(result: Evaluation) -> str:
    which = "all images" if result.split == "all" else f"the {result.split} split"
    size = f"{counted(result.images, 'image')}, {counted(result.masks, 'mask')}"
    scored = f"The {result.source} model" if result.is_model else f"The predictions in {result.source}"
    scored += f" in {result.model_folder}" if result.model_folder else ""
    return f"{scored} on {which} of {result.data}: {size}"


def verdict(result: Evaluation) -> list[str]:
    """The answer, the figures behind it, and whatever limits them."""
    ranked = worst_first(result)
    told = [_score(name, scores, len(ranked) > 1) for name, scores in list(ranked.items())[:_STRUCTURES_TOLD]]
    if rest := [main_score(scores).value for scores in ranked.values()][_STRUCTURES_TOLD:]:
        span = f"{rest[0]:.3f}" + f" to {rest[-1]:.3f}" * (len(rest) > 1)
        told[-1] += f" The other {counted(len(rest), 'structure')}: {span}."
    worst = f"The worst case is {caption(result, result.examples[0])}."
    meaning = in_a_sentence(TITLES[scores.main_measure] for scores in ranked.values())
    return [*_answers(result), *told, worst, *_limits(result), *range_warnings(result), meaning]


def findings(result: Evaluation) -> Iterator[str]:
    for name, scores in worst_first(result).items():
        where = f" on the {name}" if len(result.structures) > 1 else ""
        yield from _failures(scores, where)
        if scores.rater_range:
            yield _against_a_rater(scores.rater_range, TITLES[scores.main_measure], where)
        yield from _outputs(scores, where)
    yield from measurement_findings(result)
    if result.range_caveat:
        yield result.range_caveat
    if result.hard_masks:
        yield (
            "The predictions are hard masks, without probabilities. So Average, Mean Voting, the Brier score and the "
            "calibration error take them as 0 and 1, and cannot be compared with a model's. The other measures can."
        )


def worst_first(result: Evaluation) -> dict[str, StructureScores]:
    return dict(sorted(result.structures.items(), key=lambda item: main_score(item[1]).value))


def main_score(scores: StructureScores) -> Estimate:
    return scores.per_rater_dice if scores.main_measure == DICE else scores.object_f1


def raters_score(scores: StructureScores) -> Estimate:
    return scores.mean_pairwise_dice if scores.main_measure == DICE else scores.raters_object_f1


def standing(found: RaterRange) -> str:
    if math.isnan(found.overall.model.low):
        return "untested"
    return "behind" if found.verdict == "unclear" and found.overall.difference.high < 0 else found.verdict


def caption(result: Evaluation, example: Example) -> str:
    structure = f" ({example.structure})" if len(result.structures) > 1 else ""
    text = (
        f"{example.image}{structure}: {TITLES[result.structures[example.structure].main_measure]} {example.score:.2f}"
    )
    if math.isnan(example.raters_score):
        return text
    return f"{text}, where the raters have {example.raters_score:.2f} with each other"


def _answers(result: Evaluation) -> Iterator[str]:
    standings = {
        name: standing(scores.rater_range) for name, scores in worst_first(result).items() if scores.rater_range
    }
    for kind, sentence in _ANSWERS.items():
        if names := [name for name in standings if standings[name] == kind]:
            yield sentence.format("" if len(names) == len(result.structures) else f" on {some(names)}")


def _score(name: str, scores: StructureScores, is_named: bool) -> str:
    title, peers = TITLES[scores.main_measure], raters_score(scores).value
    text = f"{name}: " * is_named + f"{title} {main_score(scores).told('.3f')} with the raters' masks"
    text += "." if math.isnan(peers) else f", where two masks of one image have {peers:.3f} with each other."
    if scores.main_measure == OBJECT_F1:
        between = scores.raters_count_error.value
        text += f" The count is off by {scores.count_error.value:.1f} objects on average"
        text += "." if math.isnan(between) else f", and two raters' counts differ by {between:.1f}."
    return text


def _limits(result: Evaluation) -> Iterator[str]:
    if result.unpredicted_left_out:
        yield (
            f"Only {result.images:,} of the {result.images + result.unpredicted_left_out:,} images have a prediction, "
            "and were scored. If the tool wrote no file where it found nothing, the scores flatter it."
        )
    if result.trained_on:
        yield f"The model was trained on {result.trained_on:,} of these images, so the scores flatter it."
    if result.seen_left_out:
        yield f"Left out {counted(result.seen_left_out, 'image')} that the model had seen, or whose patient it had."
    if result.own_left_out:
        yield f"Left out {counted(result.own_left_out, 'mask')} that a model drew and nobody edited."


def _failures(scores: StructureScores, where: str) -> Iterator[str]:
    mismatches = [f"empty for {counted(scores.missed, 'drawn mask')}"] * bool(scores.missed)
    mismatches += [f"not empty for {counted(scores.spurious, 'empty mask')}"] * bool(scores.spurious)
    if mismatches:
        yield (
            f"The output{where} is {', and '.join(mismatches)}. Each counts as a Dice of 0, and as an HD95 of the "
            "image's diagonal."
        )
    if scores.main_measure == OBJECT_F1:
        yield (
            f"Of {counted(scores.objects, 'drawn object')}{where}, the output splits {scores.split_objects:,}, and in "
            f"{counted(scores.merged_objects, 'place')} it merges several. Its count less the raters' is "
            f"{scores.count_bias.told('+z.1f')} on average."
        )


def _against_a_rater(found: RaterRange, title: str, where: str) -> str:
    overall, raters = found.overall, found.raters.values()
    text = (
        f"{title} with the other raters{where} is {overall.model.value:.3f} for the consensus and "
        f"{overall.rater.value:.3f} for a rater, a difference of {overall.difference.told('+z.3f')}."
    )
    if raters:
        matched = sum(rater.difference.value >= 0 for rater in raters)
        return f"{text} The consensus does at least as well as {matched} of the {counted(len(raters), 'rater')}."
    return f"{text} It does at least as well as one of the masks on {found.share_of_images_within:.0%} of the images."


def _outputs(scores: StructureScores, where: str) -> Iterator[str]:
    """What the outputs for raters and styles add to the consensus."""
    measure, styles = scores.main_measure, scores.styles
    personal = {
        rater.rater: (getattr(rater, measure).value, getattr(rater, f"consensus_{measure}").value)
        for rater in scores.raters
        if rater.own_output
    }
    if personal:
        name, (own, shared) = max(personal.items(), key=lambda item: item[1][0] - item[1][1])
        if own - shared > _ALIKE:
            yield (
                f"An output of their own helps {name} most{where}: {TITLES[measure]} {own:.3f}, against {shared:.3f} "
                "with the consensus."
            )
    if styles and styles.best.value - styles.worst.value < _ALIKE:
        yield f"The outputs are nearly identical{where}: the best and the worst differ by less than {_ALIKE} in Dice."
    elif styles and not personal:
        yield (
            f"The best style for each mask{where} has a Dice of {styles.best.value:.3f}, the mean style "
            f"{styles.mean.value:.3f} and the worst {styles.worst.value:.3f}."
        )
    if empty := [shape.style for shape in (styles.consistency if styles else ()) if shape.empty_share == 1]:
        yield f"Always empty{where}: {', '.join(empty)}. That lifts the best style on empty masks."
