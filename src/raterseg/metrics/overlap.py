"""Overlap of masks and of probability maps. Two empty masks agree fully."""

import numpy as np

from raterseg.core.arrays import Array, Floats, Mask

SOFT_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)
_VALUES_AT_ONCE = 1 << 22


def dice(first: Mask, second: Mask) -> float:
    """2·|A ∩ B| / (|A| + |B|)."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(first & second) / total) if total else 1.0


def soft_dice(first: Array, second: Array) -> float:
    """The mean of Dice(p > t, g > t) over t = 0.1, 0.3, 0.5, 0.7 and 0.9."""
    return float(np.mean([dice(_above(first, cut), _above(second, cut)) for cut in SOFT_THRESHOLDS]))


def intersections(first: Mask, second: Mask) -> Floats:
    """`[A, B]`: the pixels that each of the masks `[A, ...]` shares with each of `[B, ...]`."""
    left, right = first.reshape(len(first), -1), second.reshape(len(second), -1)
    counts = np.zeros((len(left), len(right)))
    step = max(1, _VALUES_AT_ONCE // max(len(left), len(right)))  # small enough for float32 to count exactly
    for start in range(0, left.shape[1], step):
        part = slice(start, start + step)
        counts += left[:, part].astype(np.float32) @ right[:, part].astype(np.float32).T
    return counts


def areas(masks: Mask) -> Floats:
    return np.array([np.count_nonzero(mask) for mask in masks], float)


def dice_matrix(first: Mask, second: Mask) -> Floats:
    return ratio(2 * intersections(first, second), areas(first)[:, None] + areas(second))


def iou_matrix(first: Mask, second: Mask) -> Floats:
    shared = intersections(first, second)
    return ratio(shared, areas(first)[:, None] + areas(second) - shared)


def ratio(top: Array, bottom: Array, undefined: float = 1.0) -> Floats:
    return np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, undefined), where=bottom != 0)


def _above(values: Array, cut: float) -> Mask:
    return values if values.dtype == bool else values > cut
