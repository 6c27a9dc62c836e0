"""From the contours that a person picked to the variant that suits them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from raterseg.metrics.overlap import dice
from raterseg.web.review.choices import Pick
from raterseg.web.review.predictor import Predicted


@dataclass(frozen=True)
class Preference:
    variant: str
    agreeing: int
    """The picks that were this variant's contour, or one equal to it."""
    dice: float
    """Of this variant with the picked contours."""


def make_pick(image: str, variant: str, predicted: Predicted, outputs: Mapping[str, int]) -> Pick:
    picked = predicted.masks(outputs[variant])
    scores = {name: fmean(map(dice, picked, predicted.masks(output))) for name, output in outputs.items()}
    return Pick(image, variant, scores)


def preference(picks: Sequence[Pick]) -> Preference | None:
    """The variant nearest to the picked contours, which for torn choices may lie between them."""
    if not picks:
        return None
    scores = {name: fmean(pick.dice[name] for pick in picks) for name in picks[0].dice}
    best = max(scores, key=lambda name: (scores[name], sum(pick.variant == name for pick in picks)))
    return Preference(best, sum(pick.dice[best] == 1 for pick in picks), scores[best])
