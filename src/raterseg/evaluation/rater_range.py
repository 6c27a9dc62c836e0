"""Is the model within the raters' own range? Each mask is left out in turn, and it and the consensus are both
scored against the other raters' masks of that image."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

import numpy as np

from raterseg.core.names import natural_order
from raterseg.evaluation.scoring import ImageScore, Match
from raterseg.metrics.intervals import LEVEL, SHARE, Estimate, Jackknife, estimate_mean, holm

Verdict = Literal["above", "within", "unclear", "below"]
_Pairs = Sequence[tuple[ImageScore, Match]]


@dataclass(frozen=True)
class AgainstOthers:
    """The mean of the structure's main measure, with the same other raters' masks."""

    images: int
    rater: Estimate
    model: Estimate
    difference: Estimate
    """The model's less the rater's."""


@dataclass(frozen=True)
class RaterRange:
    """Whether the consensus agrees with the raters as well as they agree with each other."""

    verdict: Verdict
    overall: AgainstOthers
    raters: dict[str, AgainstOthers]
    share_of_images_within: float
    """On which the model is at least as good as one of the masks."""


def rater_range(images: Sequence[ImageScore], measure: str) -> RaterRange | None:
    """None if no image has two raters."""
    masks = [(image, mask) for image in images for mask in image.masks if not math.isnan(mask.matches[measure].peers)]
    if not masks:
        return None
    pairs, by_rater = [(image, mask.matches[measure]) for image, mask in masks], defaultdict(list)
    is_within = defaultdict[ImageScore, bool](bool)
    for image, mask in masks:
        match = mask.matches[measure]
        is_within[image] |= match.consensus_with_peers >= match.peers - 1e-12
        if mask.annotation.rater:
            by_rater[mask.annotation.rater].append((image, match))
    overall, overall_p = _compared(pairs)
    compared = {name: _compared(by_rater[name]) for name in natural_order(by_rater)}
    # The average rater lies within the range too, and is all that unnamed masks have.
    tests = [(found.difference.value, p) for found, p in compared.values() if not math.isnan(p)]
    verdict = _verdict([*tests, (overall.difference.value, overall_p)])
    return RaterRange(
        verdict, overall, {name: found for name, (found, _) in compared.items()}, fmean(is_within.values())
    )


def _compared(pairs: _Pairs) -> tuple[AgainstOthers, float]:
    """With the p-value of the difference."""
    scores = defaultdict(list)
    for image, match in pairs:
        scores[image].append((match.peers, match.consensus_with_peers))
    units = [image.case.unit for image in scores]
    rater, model = np.transpose([np.mean(rows, axis=0) for rows in scores.values()])
    of_rater, of_model = (estimate_mean(dice, units, bounds=SHARE) for dice in (rater, model))
    gap = Jackknife.of_mean(model - rater, units)
    return AgainstOthers(len(scores), of_rater, of_model, gap.estimate()), gap.p_value()


def _verdict(tests: list[tuple[float, float]]) -> Verdict:
    """From each rater's difference and p-value. A claim about all needs no correction; one about any of them does."""
    if all(p < LEVEL and gap > 0 for gap, p in tests):
        return "above"
    if all(p < LEVEL and gap < 0 for gap, p in tests):
        return "below"
    corrected = holm(dict(enumerate(p for _, p in tests)))
    return "within" if any(corrected[row] < LEVEL and gap > 0 for row, (gap, _) in enumerate(tests)) else "unclear"
