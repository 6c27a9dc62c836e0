"""How well the masks `[N, ...]` of one structure on one image agree."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raterseg.core.arrays import Array, Floats, Mask
from raterseg.metrics.overlap import intersections, ratio


def vote_share(masks: Mask, raters: Sequence[int] | None = None) -> Floats:
    """The mean of the masks, as count / R so that a tie is exactly 0.5.

    Masks with the same number in `raters` are one rater's repeats, and count once together.
    """
    raters = range(len(masks)) if raters is None else raters
    repeats = Counter(raters)
    whole = math.lcm(*repeats.values())
    votes = np.zeros(masks.shape[1:], np.min_scalar_type(whole * len(repeats)))
    for mask, rater in zip(masks, raters, strict=True):
        votes += mask * votes.dtype.type(whole // repeats[rater])
    return np.divide(votes, whole * len(repeats), dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Overlaps:
    """The pixels that each pair of masks shares. Every measure of agreement follows from these."""

    shared: Floats
    """`[N, N]`, with the areas on the diagonal."""
    pixels: int

    @classmethod
    def of(cls, masks: Mask) -> "Overlaps":
        return cls(intersections(masks, masks), masks[0].size)

    def among(self, chosen: Array) -> "Overlaps":
        return Overlaps(self.shared[np.ix_(chosen, chosen)], self.pixels)

    @property
    def areas(self) -> Floats:
        return self.shared.diagonal()

    def dice(self) -> Floats:
        return ratio(2 * self.shared, self.areas[:, None] + self.areas)

    def jaccard(self) -> Floats:
        return ratio(self.shared, self.areas[:, None] + self.areas - self.shared)

    def conformity_index(self) -> float:
        """Σ|A ∩ B| / Σ|A or B| over all pairs (Kouwenhoven et al. 2009); 1 if all masks are empty."""
        unions = mean_over_pairs(self.areas[:, None] + self.areas - self.shared)
        return mean_over_pairs(self.shared) / unions if unions else 1.0

    def cohen_kappa(self) -> Floats:
        """`[N, N]`, on pixels; 1 if both masks are empty or both full."""
        first, second = self.areas[:, None] / self.pixels, self.areas / self.pixels
        return ratio(2 * (self.shared / self.pixels - first * second), first + second - 2 * first * second)

    def fleiss_kappa(self) -> float:
        """(Po - Pe) / (1 - Pe) on pixels; 1 if all masks are empty or all full, and NaN for fewer than two.

        Po is the share of pixels on which a pair of masks agrees, averaged over the pairs.
        """
        if len(self.shared) < 2:
            return math.nan
        disagreeing = mean_over_pairs(self.areas[:, None] + self.areas - 2 * self.shared) / self.pixels
        foreground = self.areas.mean() / self.pixels
        by_chance = 2 * foreground * (1 - foreground)
        return float(1 - disagreeing / by_chance) if by_chance else 1.0


def mean_over_pairs(matrix: Floats) -> float:
    """The mean of a symmetric `[N, N]` off its diagonal; NaN for fewer than two masks."""
    count = len(matrix)
    return float((matrix.sum() - matrix.trace()) / (count * (count - 1))) if count > 1 else math.nan


def mean_pairwise_dice(masks: Mask) -> float:
    return mean_over_pairs(Overlaps.of(masks).dice())
