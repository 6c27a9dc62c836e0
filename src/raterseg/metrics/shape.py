"""The size and shape of a 2D mask, in pixels."""

import math

import numpy as np
from skimage.measure import perimeter_crofton

from raterseg.arrays import Mask
from raterseg.metrics.surface import bounding_box


def perimeter(mask: Mask) -> float:
    """By Crofton's formula, which unlike counting edge pixels does not overstate slanted edges."""
    return float(perimeter_crofton(np.pad(mask[bounding_box(mask)], 1), 4)) if mask.any() else 0.0


def compactness(area: float, length: float) -> float:
    """perimeter² / (4π · area): about 1 for a disc, more for a jagged or long shape, NaN for nothing."""
    return length**2 / (4 * math.pi * area) if area else math.nan
