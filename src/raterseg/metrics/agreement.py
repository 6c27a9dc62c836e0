"""How well the masks `[N, ...]` of one structure on one image agree."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from raterseg.arrays import Floats, Mask
from raterseg.metrics.overlap import dice_matrix, intersections, ratio


def vote_share(masks: Mask, hands: Sequence[int] | None = None) -> Floats:
    """The mean of the masks, as count / R so that a tie is exactly 0.5.

    Masks with the same number in `hands` are one rater's repeats, and count once together.
    """
    hands = range(len(masks)) if hands is None else hands
    repeats = Counter(hands)
    whole = math.lcm(*repeats.values())
    votes = np.zeros(masks.shape[1:], np.min_scalar_type(whole * len(repeats)))
    for mask, hand in zip(masks, hands, strict=True):
        votes += mask * votes.dtype.type(whole // repeats[hand])
    return votes / (whole * len(repeats))


def mean_pairwise_dice(masks: Mask) -> float:
    """NaN for fewer than two masks."""
    return float(dice_matrix(masks, masks)[np.triu_indices(len(masks), 1)].mean()) if len(masks) > 1 else math.nan


def fleiss_kappa(masks: Mask) -> float:
    """(Po - Pe) / (1 - Pe) on pixels; 1 if all masks are empty or all full, and NaN for fewer than two."""
    count = len(masks)
    if count < 2:
        return math.nan
    shares = np.bincount(masks.sum(axis=0, dtype=np.min_scalar_type(count)).ravel(), minlength=count + 1) / masks[0].size
    on = np.arange(count + 1)
    off = count - on
    observed = shares @ (on * (on - 1) + off * (off - 1)) / (count * (count - 1))
    foreground = shares @ on / count
    chance = foreground**2 + (1 - foreground) ** 2
    return float(ratio(observed - chance, 1 - chance))


def cohen_kappa_matrix(masks: Mask) -> Floats:
    """`[N, N]`: Cohen's kappa of each pair on pixels; 1 if both are empty or both full."""
    both = intersections(masks, masks) / masks[0].size
    first, second = both.diagonal()[:, None], both.diagonal()
    return ratio(2 * (both - first * second), first + second - 2 * first * second)
