"""Who found which lesion, apart from how they outlined it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from raterseg.arrays import Array, Floats, Mask
from raterseg.metrics.overlap import ratio


@dataclass(frozen=True, eq=False)
class Lesions:
    """The L connected parts of the union of the masks `[N, ...]`. A mask finds a lesion by marking any of it."""

    labels: Array
    """Each pixel's lesion, from 1."""
    areas: Floats
    """`[N, L]`: the pixels that each mask marks of each lesion."""
    centres: Floats
    """`[L, dimensions]`, as indices."""
    dice: Floats
    """`[L]`: 2·Σ|A ∩ B| / Σ(|A| + |B|) over the pairs of masks that found it; NaN if only one did."""

    @classmethod
    def of(cls, masks: Mask) -> "Lesions":
        union = masks.any(axis=0)
        labels, count = ndimage.label(union, np.ones((3,) * union.ndim))
        marked = np.flatnonzero(union)
        lesion, inside = labels.ravel()[marked] - 1, masks.reshape(len(masks), -1).take(marked, axis=1)
        areas = np.array([np.bincount(lesion[row], minlength=count) for row in inside], float)
        votes = inside.sum(axis=0, dtype=float)
        pairs = (np.count_nonzero(areas, axis=0) - 1) * areas.sum(axis=0)
        dice = ratio(np.bincount(lesion, votes * (votes - 1), count), pairs, np.nan)
        sums = [np.bincount(lesion, votes * index, count) for index in np.unravel_index(marked, union.shape)]
        return cls(labels, areas, np.stack(sums, axis=1) / areas.sum(axis=0)[:, None], dice)

    @property
    def found(self) -> Mask:
        return self.areas > 0

    def unmatched(self) -> Floats:
        """`[N, N]`: the pixels of two masks that lie in lesions which only one of them found."""
        missed = self.areas @ ~self.found.T
        return missed + missed.T

    def common_part(self, masks: Mask) -> Mask:
        """The masks without the lesions that some mask left out, though it marked another."""
        common = self.found[self.found.any(axis=1)].all(axis=0)
        return masks if common.all() else masks & np.append(False, common)[self.labels]
