"""The size and shape of a 2D mask, in pixels."""

import math

import numpy as np
from scipy.ndimage import gaussian_filter1d
from skimage.measure import find_contours, perimeter_crofton

from raterseg.arrays import Mask
from raterseg.metrics.surface import bounding_box


def perimeter(mask: Mask) -> float:
    """By Crofton's formula, which unlike counting edge pixels does not overstate slanted edges."""
    return float(perimeter_crofton(np.pad(mask[bounding_box(mask)], 1), 4)) if mask.any() else 0.0


def compactness(area: float, length: float) -> float:
    """perimeter² / (4π · area): about 1 for a disc, more for a jagged or long shape, NaN for nothing."""
    return length**2 / (4 * math.pi * area) if area else math.nan


def roughness(mask: Mask, smoothing: float) -> float:
    """The length of the outline over its length when smoothed along itself by `smoothing` pixels.

    Unlike compactness, it does not rise for a long or thin shape with a smooth edge. NaN for an empty mask.
    """
    lengths = np.zeros(2)
    for contour in find_contours(np.pad(mask[bounding_box(mask)], 1), 0.5) if mask.any() else ():
        ring = contour[:-1]
        for index, line in enumerate((ring, gaussian_filter1d(ring, smoothing, axis=0, mode="wrap"))):
            lengths[index] += np.linalg.norm(line - np.roll(line, 1, axis=0), axis=1).sum()
    return float(lengths[0] / max(lengths[1], 1)) if lengths[0] else math.nan
