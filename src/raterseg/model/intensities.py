"""Which of a channel's values become 0 and 1."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from raterseg.core.arrays import Array, some_values


@dataclass(frozen=True)
class TissueWindow:
    """A window for MR, which has no fixed units. In each volume, the `tissue_scale` stands in for them."""

    in_tissue_units: tuple[float, float]


Intensities = Literal["bit-depth", "percentiles"] | tuple[float, float] | TissueWindow
"""The range of 8 or 16 bits, each image's `usual_range`, a fixed window as for CT, or a window for MR."""


def window_of(channel: Array, intensities: Intensities) -> tuple[float, float]:
    if isinstance(intensities, TissueWindow):
        (zero, unit), (low, high) = tissue_scale(channel), intensities.in_tissue_units
        return zero + low * unit, zero + high * unit
    return usual_range(some_values(channel)) if isinstance(intensities, str) else intensities


def is_ordered(intensities: Intensities) -> bool:
    ends = intensities.in_tissue_units if isinstance(intensities, TissueWindow) else intensities
    return isinstance(ends, str) or ends[0] < ends[1]


def usual_range(values: Array) -> tuple[float, float]:
    """From the 0.5th to the 99.5th percentile, and half as far again on each side, so that little is cut off."""
    low, high = np.percentile(values, [0.5, 99.5]).tolist()
    margin = (high - low) / 2 or float(values.max()) - float(values.min()) or 1.0
    return low - margin, high + margin


def tissue_scale(channel: Array) -> tuple[float, float]:
    """The value of air, and how far the typical tissue lies above it. Lesions move a high percentile, but not this."""
    values = some_values(channel)
    zero, tissue = float(np.percentile(values, 0.5)), values[values > values.mean(dtype=float)]
    return zero, (float(np.median(tissue)) - zero if tissue.size else 0) or 1.0
