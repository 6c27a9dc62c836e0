"""Who found which lesion, apart from how they outlined it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from raterseg.core.arrays import Array, Floats, Mask
from raterseg.metrics.overlap import areas, ratio


@dataclass(frozen=True, eq=False)
class Lesions:
    """The L connected parts of the union of the masks `[N, ...]`. A mask finds a lesion by marking any of it."""

    masks: Mask
    labels: Array
    """Each pixel's lesion, from 1."""
    areas: Floats
    """`[N, L]`: the pixels that each mask marks of each lesion."""

    @classmethod
    def of(cls, masks: Mask) -> "Lesions":
        labels, count = ndimage.label(masks.any(axis=0), np.ones((3,) * (masks.ndim - 1)))
        if count == 1:  # the usual case, which needs no pixel's label
            return cls(masks, labels, areas(masks)[:, None])
        return cls(
            masks, labels, np.array([np.bincount(labels[mask], minlength=count + 1)[1:] for mask in masks], float)
        )

    @cached_property
    def _votes(self) -> tuple[Array, Array, Floats]:
        """The flat index of each marked pixel, its lesion, and how many masks mark it."""
        marked = np.flatnonzero(self.labels)
        inside = self.masks.reshape(len(self.masks), -1).take(marked, axis=1)
        return marked, self.labels.ravel()[marked] - 1, inside.sum(axis=0, dtype=float)

    @property
    def centres(self) -> Floats:
        """`[L, dimensions]`, as indices."""
        marked, lesion, votes = self._votes
        sums = [np.bincount(lesion, votes * index) for index in np.unravel_index(marked, self.labels.shape)]
        return np.stack(sums, axis=1) / self.areas.sum(axis=0)[:, None]

    @property
    def dice(self) -> Floats:
        """`[L]`: 2·Σ|A ∩ B| / Σ(|A| + |B|) over the pairs of masks that found it; NaN if only one did."""
        _, lesion, votes = self._votes
        pairs = (np.count_nonzero(self.areas, axis=0) - 1) * self.areas.sum(axis=0)
        return ratio(np.bincount(lesion, votes * (votes - 1)), pairs, np.nan)

    def __len__(self) -> int:
        return self.areas.shape[1]

    @property
    def found(self) -> Mask:
        return self.areas > 0

    def unmatched(self) -> Floats:
        """`[N, N]`: the pixels of two masks that lie in lesions which only one of them found."""
        missed = self.areas @ ~self.found.T
        return missed + missed.T

    def common_part(self) -> Mask:
        """The masks without the lesions that some mask left out, though it marked another."""
        common = self.found[self.found.any(axis=1)].all(axis=0)
        return self.masks if common.all() else self.masks & np.append(False, common)[self.labels]
