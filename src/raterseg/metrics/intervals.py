"""Means with 95% intervals, bootstrapped over groups, because one patient's images are not independent."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from raterseg.core.arrays import Array

_RESAMPLES = 1000
_DRAWS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class Estimate:
    """A figure with its interval. The ends are NaN where there is none."""

    value: float
    low: float = math.nan
    high: float = math.nan

    def __format__(self, spec: str) -> str:
        interval = "" if math.isnan(self.low) else f" ({self.low:{spec}} to {self.high:{spec}})"
        return f"{self.value:{spec}}{interval}"

    def told(self, spec: str) -> str:
        """For a sentence, in which an interval such as "7% to 7%" is noise."""
        return format(self.value if f"{self.low:{spec}}" == f"{self.high:{spec}}" else self, spec)

    def mapped(self, rising: Callable[[float], float]) -> "Estimate":
        return Estimate(rising(self.value), rising(self.low), rising(self.high))

    def excludes(self, value: float) -> bool:
        return self.low > value or self.high < value


def estimate_mean(
    values: ArrayLike, groups: ArrayLike, strata: ArrayLike | None = None, weights: ArrayLike = 1.0
) -> Estimate:
    """The mean of the values that are not NaN; with `strata` (such as raters), the mean of their means.

    The interval is NaN with fewer than two groups.
    """
    numbers = np.asarray(values, float)
    shares = np.broadcast_to(weights, numbers.shape)
    known = ~np.isnan(numbers) & (shares > 0)
    if not known.any():
        return Estimate(math.nan)
    group = np.unique(np.asarray(groups)[known], return_inverse=True)[1]
    stratum = np.zeros_like(group) if strata is None else np.unique(np.asarray(strata)[known], return_inverse=True)[1]
    totals, counts = np.zeros((2, group.max() + 1, stratum.max() + 1))
    np.add.at(totals, (group, stratum), (numbers * shares)[known])
    np.add.at(counts, (group, stratum), shares[known])
    value = float(np.mean(totals.sum(axis=0) / counts.sum(axis=0)))
    if len(totals) < 2:
        return Estimate(value)
    with np.errstate(invalid="ignore"):  # a resample may lack a stratum
        means = [np.nanmean(draws @ totals / (draws @ counts), axis=1) for draws in _resamples(len(totals))]
    low, high = np.percentile(np.concatenate(means), [2.5, 97.5])
    return Estimate(value, float(low), float(high))


def lower_bound(values: ArrayLike, confidence: float = 0.9) -> float:
    """One-sided, by Student's t, on the mean of the values that are not NaN. It is -∞ with fewer than two."""
    known = np.asarray(values, float)
    if len(known := known[~np.isnan(known)]) < 2:
        return -math.inf
    return float(known.mean() - stdtrit(len(known) - 1, confidence) * known.std(ddof=1) / math.sqrt(len(known)))


@lru_cache(maxsize=4)
def _resamples(groups: int) -> list[Array]:
    """In blocks, how often each resample draws each group. Most means of a data set are over the same groups."""
    rng, blocks = np.random.default_rng(0), []
    block = min(max(_DRAWS_AT_ONCE // groups, 1), _RESAMPLES)
    for start in range(0, _RESAMPLES, block):
        rows = np.arange(min(block, _RESAMPLES - start))[:, None]
        picks = rng.integers(groups, size=(len(rows), groups)) + groups * rows
        blocks.append(np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(np.uint8))
    return blocks
