"""Whether a probability map matches the share of raters who marked each pixel."""

from collections.abc import Iterator

import numpy as np

from raterseg.arrays import Array, Floats

_BINS = 10
_PIXELS_AT_ONCE = 1 << 18


def brier_score(probabilities: Array, share: Floats) -> float:
    """The mean squared difference from the share of votes."""
    return float(sum(np.square(gaps).sum() for _, gaps in _parts(probabilities, share)) / share.size)


def expected_calibration_error(probabilities: Array, share: Floats) -> float:
    """Over ten equal bins of probability, the gap between mean probability and mean share, weighted by pixels."""
    totals = np.zeros(_BINS)
    for part, gaps in _parts(probabilities, share):
        totals += np.bincount(np.minimum((part * _BINS).astype(np.uint8), _BINS - 1), gaps, _BINS)
    return float(np.abs(totals).sum() / share.size)


def _parts(probabilities: Array, share: Floats) -> Iterator[tuple[Floats, Floats]]:
    """The probabilities and their gaps to the share, a little at a time, as a large volume needs."""
    predicted, drawn = probabilities.ravel(), share.ravel()
    for start in range(0, len(drawn), _PIXELS_AT_ONCE):
        part = predicted[start : start + _PIXELS_AT_ONCE].astype(float)
        yield part, part - drawn[start : start + _PIXELS_AT_ONCE]
