"""Whether held-out masks show one candidate to be clearly better than the plain choice, which is the first."""

import numpy as np
from numpy.typing import ArrayLike

from raterseg.core.arrays import Floats
from raterseg.metrics.intervals import lower_bound

LEAST_GAIN = 0.002
"""In Dice. Less is not worth an adjustment."""


def group_means(scores: ArrayLike, groups: ArrayLike) -> Floats:
    """`[groups, candidates]` from `[n, candidates]`, since the masks of one patient are right or wrong together."""
    rows, group = np.asarray(scores, float), np.unique(groups, return_inverse=True)[1]
    totals = np.zeros((group.max() + 1, rows.shape[1]))
    np.add.at(totals, group, rows)
    return totals / np.bincount(group)[:, None]


def sure_gains(scores: ArrayLike, confidence: float = 0.9) -> Floats:
    """For `[n, candidates]`, what each candidate gains at least. Higher scores are better."""
    rows = np.asarray(scores, float)
    return np.array([lower_bound(gains, confidence) for gains in (rows - rows[:, :1]).T])


def clearly_best(scores: ArrayLike, confidence: float = 0.9, least_gain: float = LEAST_GAIN) -> int:
    """The best of the candidates that are sure to gain more than `least_gain`, or 0 if none is."""
    clear = np.flatnonzero(sure_gains(scores, confidence) > least_gain)
    return int(clear[np.nanmean(np.asarray(scores)[:, clear], axis=0).argmax()]) if len(clear) else 0
