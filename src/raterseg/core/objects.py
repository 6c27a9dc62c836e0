"""Numbered maps, in which 0 is the background and each object has a number of its own."""

import math
from collections.abc import Sequence

import numpy as np
import scipy  # loads ndimage, which is slow to import, only when there are objects
import skimage

from raterseg.core.arrays import Array, Floats, Mask

_MOST_FOR_A_TABLE = 1 << 20
"""Looking numbers up is ten times as quick as sorting them."""
_GAP = 0.08
"""What each of two touching objects gives up for a gap, as a share of the usual object's width."""
_SURE = 0.8


def connected_parts(mask: Mask) -> Array:
    """Pixels of one part share edges, and voxels faces."""
    return scipy.ndimage.label(mask)[0]


def renumbered(numbers: Array) -> Array:
    """From 1 and with none missing, in the same order."""
    if numbers.dtype.kind in "iu" and numbers.size and 0 <= numbers.min() <= numbers.max() < _MOST_FOR_A_TABLE:
        is_used = np.zeros(int(numbers.max()) + 1, bool)
        is_used[numbers], is_used[0] = True, False
        return is_used.cumsum(dtype=np.int32)[numbers]
    inside, result = numbers != 0, np.zeros(numbers.shape, np.int32)
    result[inside] = np.unique(numbers[inside], return_inverse=True)[1] + 1
    return result


def object_sizes(numbers: Array) -> Array:
    """The pixels of object 1, object 2 and so on."""
    return np.bincount(numbers[numbers > 0])[1:]


def without_specks(mask: Mask, least: float) -> Mask:
    """Only the connected parts of at least so many pixels."""
    parts = connected_parts(mask)
    return np.append(False, object_sizes(parts) >= least)[parts]


def with_gaps(numbers: Array, spacing: Sequence[float]) -> Mask:
    """A mask in which no two objects touch. A network that learns such masks keeps objects apart."""
    return (numbers > 0) & ~_near_two(numbers, _reach(numbers, spacing))


def parted(mask: Mask, probability: Floats, least: float) -> Mask:
    """With a gap along the valleys between a part's sure cores, which have `least` pixels or more.

    A gap is thin, so a network often lowers the probability there without taking it below a half.
    """
    parts, cores = connected_parts(mask), connected_parts(without_specks(mask & (probability > _SURE), least))
    owners = np.zeros(cores.max(initial=0) + 1, int)
    owners[cores] = parts
    has_several = np.bincount(owners[1:], minlength=parts.max(initial=0) + 1) > 1
    if not has_several.any():
        return mask
    basins, gaps = skimage.segmentation.watershed(-probability, cores, mask=has_several[parts]), np.zeros_like(mask)
    for axis in range(mask.ndim):
        along = basins.swapaxes(0, axis)
        gaps.swapaxes(0, axis)[1:] |= (along[1:] != along[:-1]) & (along[1:] > 0) & (along[:-1] > 0)
    return mask & ~gaps


def without_gaps(mask: Mask, spacing: Sequence[float]) -> Array:
    """The reverse of `with_gaps`: the parts of the mask, each grown to the middle of the gaps around it."""
    parts = connected_parts(mask)
    if parts.max(initial=0) < 2:
        return parts
    reach = _reach(parts, spacing) + 1
    window = tuple(2 * reach + 1)
    closed = scipy.ndimage.minimum_filter(scipy.ndimage.maximum_filter(mask, window, mode="constant"), window)
    gaps = closed & ~mask & _near_two(parts, 2 * reach - 1)
    nearest = scipy.ndimage.distance_transform_edt(~mask, spacing, return_distances=False, return_indices=True)
    parts[gaps] = parts[*nearest[:, gaps]]
    return parts


def _reach(numbers: Array, spacing: Sequence[float]) -> Array:
    """In pixels along each axis. Specks do not count towards the usual object, as each pixel has a vote."""
    sizes = np.sort(object_sizes(numbers))
    usual = sizes[np.searchsorted(sizes.cumsum(), sizes.sum() / 2)] if len(sizes) else 0
    width = (usual * math.prod(spacing)) ** (1 / len(spacing))
    return np.maximum(np.round(_GAP * width / np.array(spacing)), 1).astype(int)


def _near_two(numbers: Array, reach: Array) -> Mask:
    window = tuple(2 * reach + 1)
    lowest = scipy.ndimage.minimum_filter(np.where(numbers > 0, numbers, numbers.max(initial=0)), window)
    return scipy.ndimage.maximum_filter(numbers, window) > lowest
