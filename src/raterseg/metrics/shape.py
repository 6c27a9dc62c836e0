"""The size and shape of a mask."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d
from skimage.measure import perimeter_crofton

from raterseg.core.arrays import Mask
from raterseg.core.contours import rings
from raterseg.metrics.surface import bounding_box

_SLICES_TRACED = 5


def perimeter(mask: Mask, spacing: Sequence[float] | None = None) -> float:
    """In pixels, by Crofton's formula, which unlike counting edge pixels does not overstate slanted edges.

    Of a volume: the area of its voxels' outer faces, which only means something relative to another's.
    """
    if not mask.any():
        return 0.0
    padded = np.pad(mask[bounding_box(mask)], 1)
    if mask.squeeze().ndim <= 2:
        return float(perimeter_crofton(padded if mask.ndim == 2 else padded.take(1, mask.shape.index(1)), 4))
    steps = spacing or (1, 1, 1)
    faces = (np.count_nonzero(np.diff(padded, axis=axis)) / steps[axis] for axis in range(3))
    return float(sum(faces) * math.prod(steps))


def compactness(area: float, length: float, dimensions: int = 2) -> float:
    """perimeter² / (4π · area): about 1 for a disc, more for a jagged or long shape, NaN for nothing.

    In three dimensions, surface³ / (36π · volume²).
    """
    if not area:
        return math.nan
    return length**2 / (4 * math.pi * area) if dimensions == 2 else length**3 / (36 * math.pi * area**2)


def jaggedness(mask: Mask, smoothing: float = 2.0) -> float:
    """The length of the outline over its length when smoothed along itself by `smoothing` pixels.

    Unlike compactness, it does not rise for a long or thin shape with a smooth edge. NaN for an empty mask.
    Of a volume `[D, H, W]`, a few slices are traced, since raters draw within slices.
    """
    if not mask.any():
        return math.nan
    box = mask[bounding_box(mask)]
    slices = box.reshape(-1, *box.shape[-2:])
    drawn = np.flatnonzero(slices.any(axis=(1, 2)))
    lengths = np.zeros(2)
    for part in np.array_split(drawn, min(len(drawn), _SLICES_TRACED)):
        for ring in rings(slices[part[len(part) // 2]]):
            for index, line in enumerate((ring, gaussian_filter1d(ring, smoothing, axis=0, mode="wrap"))):
                lengths[index] += np.linalg.norm(line - np.roll(line, 1, axis=0), axis=1).sum()
    return float(lengths[0] / max(lengths[1], 1))
