"""Whether a probability map matches the share of raters who marked each pixel."""

import numpy as np

from raterseg.arrays import Array, Floats

_BINS = 10


def brier_score(probabilities: Array, share: Floats) -> float:
    """The mean squared difference from the share of votes."""
    return float(np.mean(np.square(probabilities - share)))


def expected_calibration_error(probabilities: Array, share: Floats) -> float:
    """Over ten equal bins of probability, the gap between mean probability and mean share, weighted by pixels."""
    bins = np.minimum((probabilities * _BINS).astype(np.uint8), _BINS - 1)
    gaps = np.bincount(bins.ravel(), weights=(probabilities - share).ravel())
    return float(np.abs(gaps).sum() / bins.size)
