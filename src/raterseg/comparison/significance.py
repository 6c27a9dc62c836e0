"""Whether a difference between two methods could be chance: of the images that were tested, or of the seeds."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

from raterseg.comparison.scores import Series
from raterseg.metrics.intervals import Estimate

_NOISE = 1e-12
"""Scores that differ by less are the same but for rounding."""


def paired_p_value(differences: Series) -> float:
    """Of the two-sided paired t-test, in which each group of images counts once.

    A group's value is its part of the mean over raters, so the test is of the very difference that is reported.
    """
    counts = Counter(rater for _, _, rater in differences)
    parts: dict[str, float] = defaultdict(float)
    for (_, unit, rater), difference in differences.items():
        parts[unit] += difference / counts[rater]
    values = np.array(list(parts.values()))
    if len(values) < 2:
        return math.nan
    if np.ptp(values) < _NOISE:
        return float(abs(values[0]) < _NOISE)
    return float(stats.ttest_1samp(values, 0).pvalue)


def seeds_p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """Of Welch's two-sided t-test between two methods' runs. One run, or the same result again, shows no spread."""
    if min(len(first), len(second)) < 2 or min(np.ptp(first), np.ptp(second)) < _NOISE:
        return math.nan
    summaries = (figure for runs in (first, second) for figure in (np.mean(runs), np.std(runs, ddof=1), len(runs)))
    return float(stats.ttest_ind_from_stats(*summaries, equal_var=False).pvalue)


def with_seeds(over_images: Estimate, *methods: Sequence[float]) -> Estimate:
    """Widen the interval of a method's mean, or of a difference of two, by the spread of their seeds' means.

    The two sources of chance add in squares. That of the seeds is Welch's interval.
    """
    parts = [(np.var(runs, ddof=1) / len(runs), len(runs) - 1) for runs in methods if len(runs) > 1]
    if (variance := sum(part for part, _ in parts)) < _NOISE**2:
        return over_images
    freedom = variance**2 / sum(part**2 / count for part, count in parts)
    value, reach = over_images.value, float(stats.t.ppf(0.975, freedom)) * math.sqrt(variance)
    below, above = (math.hypot(end - value, reach) for end in (over_images.low, over_images.high))
    return Estimate(value, value - below, value + above)


def holm(p_values: Mapping[str, float]) -> dict[str, float]:
    """Holm's correction for making all these tests. One that could not be made stays NaN, and does not count."""
    rising = sorted((name for name, p in p_values.items() if not math.isnan(p)), key=p_values.__getitem__)
    corrected = np.maximum.accumulate([(len(rising) - rank) * p_values[name] for rank, name in enumerate(rising)])
    return {**p_values, **dict(zip(rising, np.minimum(corrected, 1).tolist(), strict=True))}
