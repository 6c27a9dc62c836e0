"""Whether a probability map matches the share of raters who marked each pixel."""

from collections.abc import Iterable

import numpy as np

from raterseg.core.arrays import Array, Floats

_BINS = 10
_PIXELS_AT_ONCE = 1 << 18


def brier_score(probabilities: Array, share: Floats) -> float:
    """The mean squared difference from the share of votes."""
    return calibration_errors([(probabilities, share)], share.size)[0]


def expected_calibration_error(probabilities: Array, share: Floats) -> float:
    """Over ten equal bins of probability, the gap between mean probability and mean share, weighted by pixels."""
    return calibration_errors([(probabilities, share)], share.size)[1]


def calibration_errors(parts: Iterable[tuple[Array, Floats]], pixels: int) -> tuple[float, float]:
    """Both, from the probabilities and shares of some parts of an image. In the rest of its `pixels`, both are 0."""
    squares, totals = 0.0, np.zeros(_BINS)
    for probabilities, share in parts:
        predicted, drawn = probabilities.ravel(), share.ravel()
        for start in range(0, len(drawn), _PIXELS_AT_ONCE):
            part = predicted[start : start + _PIXELS_AT_ONCE].astype(float)
            gaps = part - drawn[start : start + _PIXELS_AT_ONCE]
            squares += np.square(gaps).sum()
            totals += np.bincount(np.minimum((part * _BINS).astype(np.uint8), _BINS - 1), gaps, _BINS)
    return float(squares / pixels), float(np.abs(totals).sum() / pixels)
