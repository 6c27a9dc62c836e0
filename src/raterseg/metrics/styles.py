"""StyleSeg's measures, on d `[N, M]`: the Dice of each mask with each style."""

import math

import numpy as np
from scipy.special import entr

from raterseg.core.arrays import Floats

RANKS = ("best", "mean", "median", "worst")


def style_ranks(dice: Floats) -> Floats:
    """`[N, 4]`: each mask's best, mean, median and worst style. The median of an even count is the lower one."""
    ordered = np.sort(dice, axis=1)
    return np.stack([ordered[:, -1], dice.mean(axis=1), ordered[:, (dice.shape[1] - 1) // 2], ordered[:, 0]], axis=1)


def dice_iass(dice: Floats) -> float:
    """With the style picked anew for each mask."""
    return float(dice.max(axis=1).mean())


def assigned_style(dice: Floats) -> int:
    """J: the one style that suits these masks best."""
    return int(dice.sum(axis=0).argmax())


def dice_asss(dice: Floats, style: int) -> float:
    """With one style for all the masks."""
    return float(dice[:, style].mean())


def win_shares(dice: Floats) -> Floats:
    """q `[M]`: the share of the masks that each style wins, ties being shared equally."""
    wins = dice == dice.max(axis=1, keepdims=True)
    return (wins / wins.sum(axis=1, keepdims=True)).mean(axis=0)


def alignment_strength(shares: Floats) -> float:
    """AS² = 1 - H(q) / log M; NaN for one style."""
    return max(0.0, float(1 - entr(shares).sum() / math.log(len(shares)))) if len(shares) > 1 else math.nan


def order_kept(areas: Floats) -> float:
    """The share of images `[images, M]` whose styles lie in the order of their mean areas. Ties keep it."""
    ordered = areas[:, np.argsort(areas.mean(axis=0), kind="stable")]
    return float((np.diff(ordered, axis=1) >= 0).all(axis=1).mean())
