"""From the contours that a person picked to the variant that suits them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from raterseg.metrics.overlap import dice
from raterseg.model.card import ModelCard
from raterseg.model.prediction import Prediction
from raterseg.review.choices import Pick

_MOST_OFFERED = 9


@dataclass(frozen=True)
class Preference:
    variant: str
    agreeing: int
    """The picks that were this variant's contour, or one equal to it."""
    dice: float
    """Of this variant with the picked contours."""


def offered_variants(card: ModelCard) -> list[str]:
    """All of them, or of a great many some from the smallest to the largest."""
    variants = list(card.trained_variants)
    if len(variants) <= _MOST_OFFERED:
        return variants
    variants.sort(key=lambda name: sum(habit.area or 0 for habit in card.habits if habit.variant == name))
    return [variants[round(place)] for place in np.linspace(0, len(variants) - 1, _MOST_OFFERED)]


def make_pick(image: str, variant: str, prediction: Prediction, variants: Sequence[str]) -> Pick:
    picked = prediction.masks(variant)
    return Pick(image, variant, {name: fmean(map(dice, picked, prediction.masks(name))) for name in variants})


def preference(picks: Sequence[Pick]) -> Preference | None:
    """The variant nearest to the picked contours, which for torn choices may lie between them."""
    if not picks:
        return None
    scores = {name: fmean(pick.dice[name] for pick in picks) for name in picks[0].dice}
    best = max(scores, key=lambda name: (scores[name], sum(pick.variant == name for pick in picks)))
    return Preference(best, sum(pick.dice[best] == 1 for pick in picks), scores[best])
