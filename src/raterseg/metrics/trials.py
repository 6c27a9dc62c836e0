"""Whether held-out masks show one candidate to be clearly better than the plain choice, which is the first."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from raterseg.core.arrays import Floats
from raterseg.metrics.intervals import FEWEST_GROUPS, lower_bound

LEAST_GAIN = 0.002
"""In Dice. Less is not worth an adjustment."""
_DRAWS = 2000


def group_means(scores: ArrayLike, groups: ArrayLike) -> Floats:
    """`[groups, candidates]` from `[n, candidates]`, since the masks of one patient are right or wrong together."""
    rows, group = np.asarray(scores, float), np.unique(groups, return_inverse=True)[1]
    totals = np.zeros((group.max() + 1, rows.shape[1]))
    np.add.at(totals, group, rows)
    return totals / np.bincount(group)[:, None]


def sure_gains(scores: ArrayLike, confidence: float = 0.9) -> Floats:
    """For `[groups, candidates]`, what each gains at least, with this confidence in all at once. Higher is better."""
    rows = np.asarray(scores, float)
    gains = rows - rows[:, :1]
    each = _confidence_in_each(gains, confidence) if len(gains) >= FEWEST_GROUPS else confidence
    return np.array([lower_bound(column, each) for column in gains.T])


def _confidence_in_each(gains: Floats, confidence: float) -> float:
    """By the largest of normal scores that go together as the candidates do, so that like ones count as one test.

    Both signs count, because a few groups make candidates seem more alike than they are.
    """
    centred = np.ma.masked_invalid(gains).anom(axis=0).filled(0)
    lengths = np.linalg.norm(centred, axis=0)
    if np.count_nonzero(lengths) < 2:
        return confidence
    mixing = np.linalg.qr(centred[:, lengths > 0] / lengths[lengths > 0], mode="r")
    draws = np.random.default_rng(0).standard_normal((_DRAWS, len(mixing))) @ mixing
    return float(ndtr(np.quantile(np.abs(draws).max(axis=1), confidence)))


def clearly_best(scores: ArrayLike, confidence: float = 0.9) -> int:
    """The best of the candidates that are sure to gain more than `LEAST_GAIN`, or 0 if none is."""
    clear = np.flatnonzero(sure_gains(scores, confidence) > LEAST_GAIN)
    return int(clear[np.nanmean(np.asarray(scores)[:, clear], axis=0).argmax()]) if len(clear) else 0
