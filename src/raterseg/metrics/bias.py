"""A rater's bias: how much larger, and how much more jagged, their masks are than others' of the same image."""

import math
from collections.abc import Iterable

import numpy as np

from raterseg.core.arrays import Floats, Mask
from raterseg.metrics.shape import jaggedness

NOTABLE = {"area": math.log(1.05), "jaggedness": math.log(1.03)}
"""The smallest biases that are worth a word, as log ratios."""


def traits(masks: Iterable[Mask], smoothing: float = 2.0) -> Floats:
    """`[N, 2]`: the logs of each mask's area and jaggedness, whose differences are biases. NaN for an empty mask."""
    return np.log([(float(np.count_nonzero(mask)) or math.nan, jaggedness(mask, smoothing)) for mask in masks])


def notable_sign(log_ratio: float, kind: str) -> int:
    """1 for notably more, -1 for notably less, and else 0."""
    return int(log_ratio >= NOTABLE[kind]) - int(-log_ratio >= NOTABLE[kind])
