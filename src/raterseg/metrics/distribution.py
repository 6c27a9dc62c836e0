"""How well a set of outputs `[S, ...]` stands for a set of masks `[N, ...]`."""

import math

from scipy.optimize import linear_sum_assignment

from raterseg.core.arrays import Floats, Mask
from raterseg.metrics.overlap import iou_matrix


def generalised_energy_distance(samples: Mask, masks: Mask) -> float:
    """2·mean d(S, Y) - mean d(S, S') - mean d(Y, Y') with d = 1 - IoU, self-pairs included, and no root."""
    across, among_samples, among_masks = (
        1 - iou_matrix(first, second).mean() for first, second in ((samples, masks), (samples, samples), (masks, masks))
    )
    return float(2 * across - among_samples - among_masks)


def dice_match(dice: Floats) -> float:
    """The mean of `dice` `[N, S]` under the best one-to-one assignment; NaN with fewer outputs than masks."""
    if dice.shape[1] < dice.shape[0]:
        return math.nan
    return float(dice[linear_sum_assignment(dice, maximize=True)].mean())
