"""Whether a difference between two methods could be chance: of the images that were tested, or of the seeds."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import optimize, stats

from raterseg.metrics.intervals import ANY, LEVEL, Bounds, Estimate, Jackknife

_NOISE = 1e-12
"""Scores that differ by less are the same but for rounding."""
_LEAST_P = 1e-12


def seeds_p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """Of Welch's two-sided t-test between two methods' runs. One run, or the same result again, shows no spread."""
    if min(len(first), len(second)) < 2 or min(np.ptp(first), np.ptp(second)) < _NOISE:
        return math.nan
    summaries = (figure for runs in (first, second) for figure in (np.mean(runs), np.std(runs, ddof=1), len(runs)))
    return float(stats.ttest_ind_from_stats(*summaries, equal_var=False).pvalue)


def with_seeds(over_images: Jackknife, *methods: Sequence[float], bounds: Bounds = ANY) -> Estimate:
    """The interval of a method's mean, or of a difference of two. Chance in the images and seeds adds in squares."""
    found, reach = over_images.estimate(bounds), _seeds_reach(LEVEL / 2, methods)
    below, above = (math.hypot(end - found.value, reach) for end in (found.low, found.high))
    low, high = np.clip([found.value - below, found.value + above], *bounds).tolist()
    return Estimate(found.value, low, high)


def overall_p_value(over_images: Jackknife, first: Sequence[float], second: Sequence[float]) -> float:
    """The level at which the interval `with_seeds` just reaches 0. NaN unless images and seeds can both be tested."""
    if math.isnan(over_images.p_value() + seeds_p_value(first, second)):
        return math.nan

    def shortfall(p: float) -> float:
        reach = over_images.reaches(p / 2)[over_images.value < 0]
        return abs(over_images.value) - min(math.hypot(reach, _seeds_reach(p / 2, (first, second))), 1 / _LEAST_P)

    if shortfall(1) <= 0:
        return 1.0
    return _LEAST_P if shortfall(_LEAST_P) > 0 else float(optimize.brentq(shortfall, _LEAST_P, 1))


def _seeds_reach(tail: float, methods: Sequence[Sequence[float]]) -> float:
    """Student's for each method, added in squares (Banerjee 1961), which unlike Welch's holds with two seeds too."""
    return math.hypot(*(stats.t.isf(tail, len(runs) - 1) * stats.sem(runs) for runs in methods if len(runs) > 1))
