"""Intervals and tests, all by one jackknife over groups, because one patient's images are not independent.

A few skewed values look steadier than they are, as their long tail is mostly absent. So each side of Student's
interval also allows for a group that was not seen, further out than any that was. `benchmarks/levels.py` measures
how often the intervals hold the truth.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from raterseg.core.arrays import Floats

Bounds = tuple[float, float]
"""The least and the most that a value can be."""
ANY, SHARE, SIZE = (-math.inf, math.inf), (0.0, 1.0), (0.0, math.inf)
LEVEL = 0.05
FEWEST_GROUPS = 3
_FEWEST_FOR_SIZES = 5
"""With fewer, an interval that holds would reach to hundreds of times the value."""
MANY_GROUPS = 30
"""Fewer may well lack a failure that strikes one group in ten."""
_UNSEEN = 2.25
"""Times the furthest group's pull. The least at which log-normal values, with a skewness of 6, are held 95 in 100."""
_ROUNDING = 1e-11
Key = TypeVar("Key", bound=Hashable)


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
        return Estimate(*(float(rising(end)) for end in (self.value, self.low, self.high)))

    def excludes(self, value: float) -> bool:
        return self.low > value or self.high < value


@dataclass(frozen=True)
class Jackknife:
    """A figure with its standard error on each side. Those are NaN with too few groups, and 0 if all are alike."""

    value: float
    below: float = math.nan
    above: float = math.nan
    groups: float = math.nan
    """As many groups of one size as would say as much (Kish)."""

    @classmethod
    def of(cls, value: float, left_out: Floats, sizes: Floats, scale: float = 1.0) -> "Jackknife":
        """From the figure without each group in turn, and each group's weight. `scale` is the size of the values."""
        count = len(left_out)
        if np.count_nonzero(sizes) < FEWEST_GROUPS or not np.isfinite(left_out).all():
            return cls(value)
        pulls, groups = left_out.mean() - left_out, round(float(sizes.sum() ** 2 / np.square(sizes).sum()), 9)
        if np.ptp(pulls) <= _ROUNDING * scale:
            return cls(value, 0.0, 0.0, groups)
        error, seen = math.sqrt(np.square(pulls).sum() * (count - 1) / count), np.count_nonzero(sizes)
        unseen = _UNSEEN * (seen - 1) / (seen - 2)
        return cls(value, math.hypot(error, unseen * pulls.min()), math.hypot(error, unseen * pulls.max()), groups)

    @classmethod
    def of_mean(
        cls, values: ArrayLike, groups: ArrayLike, strata: ArrayLike | None = None, weights: ArrayLike = 1.0
    ) -> "Jackknife":
        """The mean of the values that are not NaN; with `strata` (such as raters), the mean of their means."""
        numbers = np.asarray(values, float)
        shares = np.broadcast_to(weights, numbers.shape)
        if not (known := ~np.isnan(numbers) & (shares > 0)).any():
            return cls(math.nan)
        layers = None if strata is None else np.asarray(strata)[known]
        means, left_out, sizes = stratum_means(numbers[known], np.asarray(groups)[known], layers, shares[known])
        if len(sizes) < FEWEST_GROUPS:
            return cls(float(means.mean()))
        scale = float(np.abs(numbers[known]).max())
        return cls.of(float(means.mean()), np.nanmean(left_out, axis=1), sizes.sum(axis=1), scale)

    def reaches(self, tail: float = LEVEL / 2) -> tuple[float, float]:
        """How far below and above the figure the truth lies with no more than this chance each."""
        if self.below == 0:  # the sign test
            return (0.0, 0.0) if 0.5**self.groups <= tail else (math.inf, math.inf)
        times = float(stdtrit(max(self.groups - 1, 1), 1 - tail))
        return times * self.below, times * self.above

    def p_value(self, null: float = 0.0) -> float:
        """Two-sided. It is below the level just where `reaches` falls short of `null`."""
        gap = abs(self.value - null)
        if self.below == 0:
            return 1.0 if gap <= _ROUNDING else min(2 * 0.5**self.groups, 1.0)
        error = self.below if self.value > null else self.above
        return float(2 * stdtr(max(self.groups - 1, 1), -gap / error))

    def estimate(self, bounds: Bounds = ANY) -> Estimate:
        """With its 95% interval. Values that are all alike show no spread, so only their bounds can give them one."""
        value, (least, most) = self.value, bounds
        is_bounded = math.isfinite(most - least)
        if (
            math.isnan(self.below)
            or not (self.below or is_bounded)
            or (bounds == SIZE and self.groups < _FEWEST_FOR_SIZES)
        ):
            return Estimate(value)
        down, up = self.reaches() if self.below else (0.0, 0.0)
        if bounds == SIZE and value > 0:  # sizes that differ widely have the longest tails
            up *= 1 + up / value
        if is_bounded and (self.groups < MANY_GROUPS or not self.below):
            missed = 1 - LEVEL ** (1 / self.groups)  # the largest share of groups that could all have been missed
            down, up = max(down, missed * (value - least)), max(up, missed * (most - value))
        return Estimate(value, min(max(value - down, least), value), max(min(value + up, most), value))


def estimate_mean(
    values: ArrayLike,
    groups: ArrayLike,
    strata: ArrayLike | None = None,
    weights: ArrayLike = 1.0,
    bounds: Bounds = ANY,
) -> Estimate:
    """`Jackknife.of_mean` with its interval. Give both `bounds` only where a value can fail all the way to them."""
    return Jackknife.of_mean(values, groups, strata, weights).estimate(bounds)


def stratum_means(
    values: Floats, groups: ArrayLike, strata: ArrayLike | None = None, weights: ArrayLike = 1.0
) -> tuple[Floats, Floats, Floats]:
    """Each stratum's mean `[S]`, the same without each group `[G, S]`, and each group's share of it `[G, S]`."""
    group = np.unique(groups, return_inverse=True)[1]
    stratum = np.zeros_like(group) if strata is None else np.unique(strata, return_inverse=True)[1]
    totals, counts = np.zeros((2, group.max() + 1, stratum.max() + 1))
    np.add.at(totals, (group, stratum), values * np.asarray(weights))
    np.add.at(counts, (group, stratum), weights)
    total, count = totals.sum(axis=0), counts.sum(axis=0)
    return total / count, (total - totals) / np.where(count > counts, count - counts, np.nan), counts / count


def lower_bound(values: ArrayLike, confidence: float = 0.9) -> float:
    """One-sided, on the mean of the values that are not NaN, each of its own group. It is -∞ with too few."""
    found = Jackknife.of_mean(values, np.arange(np.size(values)))
    return -math.inf if math.isnan(found.below) else found.value - found.reaches(1 - confidence)[0]


def holm(p_values: Mapping[Key, float]) -> dict[Key, float]:
    """Holm's correction for making all these tests. One that could not be made stays NaN, and does not count."""
    rising = sorted((name for name, p in p_values.items() if not math.isnan(p)), key=p_values.__getitem__)
    corrected = np.maximum.accumulate([(len(rising) - rank) * p_values[name] for rank, name in enumerate(rising)])
    return {**p_values, **dict(zip(rising, np.minimum(corrected, 1).tolist(), strict=True))}
