"""Is the model within the raters' own range? Each mask is left out in turn, and it and the consensus are both
scored against the other raters' masks of that image."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from raterseg.core.names import natural_order
from raterseg.evaluation.scoring import ImageScore, MaskScore
from raterseg.metrics.intervals import Estimate, estimate_mean

Verdict = Literal["above", "within", "unclear", "below"]
_Pairs = Sequence[tuple[ImageScore, MaskScore]]


@dataclass(frozen=True)
class AgainstOthers:
    """Mean Dice with the same other raters' masks."""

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


def rater_range(images: Sequence[ImageScore]) -> RaterRange | None:
    """None if no image has two raters."""
    pairs = [(image, mask) for image in images for mask in image.masks if not math.isnan(mask.peer_dice)]
    if not pairs:
        return None
    by_rater, is_within = defaultdict(list), defaultdict[ImageScore, bool](bool)
    for image, mask in pairs:
        is_within[image] |= mask.consensus_peer_dice >= mask.peer_dice - 1e-12
        if mask.annotation.rater:
            by_rater[mask.annotation.rater].append((image, mask))
    overall, raters = _compared(pairs), {name: _compared(by_rater[name]) for name in natural_order(by_rater)}
    return RaterRange(_verdict(overall, list(raters.values())), overall, raters, fmean(is_within.values()))


def _compared(pairs: _Pairs) -> AgainstOthers:
    scores = defaultdict(list)
    for image, mask in pairs:
        scores[image].append((mask.peer_dice, mask.consensus_peer_dice, mask.consensus_peer_dice - mask.peer_dice))
    units = [image.case.unit for image in scores]
    means = ([fmean(row[column] for row in rows) for rows in scores.values()] for column in range(3))
    return AgainstOthers(len(scores), *(estimate_mean(values, units) for values in means))


def _verdict(overall: AgainstOthers, raters: list[AgainstOthers]) -> Verdict:
    """Unnamed masks have no range of raters, so their mean stands for it. One image is no evidence about a rater."""
    differences = [rater.difference for rater in raters if not math.isnan(rater.difference.low)] or [overall.difference]
    if math.isnan(overall.difference.low):
        return "unclear"
    if overall.difference.low > 0 and all(difference.value > 0 for difference in differences):
        return "above"
    if any(difference.value >= 0 for difference in differences):
        return "within"
    return "below" if all(difference.high < 0 for difference in differences) else "unclear"
