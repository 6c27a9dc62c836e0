"""Telling a mask's classes from the blends that anti-aliasing and JPEG leave along their edges."""

from collections.abc import Sequence

import numpy as np
import scipy  # loads ndimage, which is slow to import, only for the masks that need it

from raterseg.core.arrays import Array, Mask
from raterseg.io.pictures.labels import LabelImage, distinct, is_colour, is_flat, to_rgb

_LARGEST_INDEX = 32
"""Labels up to here are class numbers, too close together to have blends between them."""
_FEW_LABELS = 16
_GLANCE = 8
"""Every so many rows show an area of each label, in most masks."""
_JPEG_NOISE = 48
_EDGE_REACH = 7
_STRAY_PIXELS = 3
_MOSTLY = 0.75
_MOST_IN_LINES = 0.4
_CORNERS = ([0, 1, 3], [1, 2, 5], [3, 6, 7], [5, 7, 8])
"""The neighbours, counted row by row, that make a square of four with the pixel in the middle."""


def class_labels(labels: Array, present: list[int]) -> list[int]:
    """Those of a lossless mask's labels that are classes, not blends or a few stray pixels."""
    if labels.ndim > 2 or len(present) <= 2 or present[-1] <= _LARGEST_INDEX:
        return present
    for step in (_GLANCE, 1):
        if (solid := set(distinct(labels[::step][is_flat(labels, step)]))).issuperset(present):
            return present
    solid |= _crisp_lines(labels, solid)
    if len(present) > _FEW_LABELS:
        return sorted(solid | {255} if present[-1] == 255 else solid)
    lowest, highest = scipy.ndimage.minimum_filter(labels, 3), scipy.ndimage.maximum_filter(labels, 3)

    def is_class(label: int) -> bool:
        region = labels == label
        is_stray = label not in (0, 255) and np.count_nonzero(region) <= _STRAY_PIXELS
        return not (is_stray or _mostly_between(label, lowest[region], highest[region]))

    return [label for label in present if label in solid or is_class(label)]


def _crisp_lines(labels: Array, solid: set[int]) -> set[int]:
    """The labels that are drawn thinly, as a line or a speck with a hard edge.

    A blend is one pixel wide and lies between two classes, or else it has other blends beside it.
    """
    rows, columns = np.nonzero(~np.isin(labels, list(solid)))
    if len(rows) > _MOST_IN_LINES * labels.size:
        return set()
    padded, values = np.pad(labels, 1, mode="edge"), labels[rows, columns]
    around = np.stack([padded[rows + down, columns + across] for down in range(3) for across in range(3)])
    same = around == values
    thin, which, sizes = np.unique(values, return_inverse=True, return_counts=True)
    is_between = (around.min(axis=0) < values) & (values < around.max(axis=0))
    is_wide = np.any([same[corner].all(axis=0) for corner in _CORNERS], axis=0)
    is_crisp = (same | np.isin(around, list(solid))).all(axis=0) & (same.sum(axis=0) > 1) & (is_wide | ~is_between)
    return set(thin[(sizes > _STRAY_PIXELS) & (np.bincount(which, is_crisp) > _MOSTLY * sizes)].tolist())


def plateau_colours(labels: Array) -> Array:
    """`[n, 3]`: the colours of the flat areas of a lossy mask, coarsely."""
    channels = _channels(labels)
    spread = _over_window(channels, np.maximum) - _over_window(channels, np.minimum)
    flat = labels[(spread < _JPEG_NOISE // 2).all(axis=-1)]
    return to_rgb(np.array(distinct(flat), np.int32))


def near_any(colours: Array, labels: Sequence[int]) -> Mask:
    """Which colours lie within JPEG noise of one of the labels."""
    return (np.abs(colours[:, None] - to_rgb(np.array(labels))).max(axis=-1) <= _JPEG_NOISE).any(axis=1)


def switched_on(image: LabelImage) -> Mask:
    """An on-and-off mask, cut halfway between off and on."""
    level = to_rgb(image.labels).max(axis=-1) if is_colour(int(image.labels.max())) else image.labels
    return level > (image.white if image.lossy else int(level.max())) // 2


def snap(labels: Array, allowed: Sequence[int], lossy: bool) -> Array:
    """Give each blended pixel the nearest in colour of the classes around it.

    Nearest colour alone would turn the edge between 0 and 255 into a ring of class 128.
    """
    colours = to_rgb(labels).astype(np.float32)
    distances = np.stack([np.square(colours - target).sum(axis=-1) for target in to_rgb(np.array(allowed))])
    nearest = distances.argmin(axis=0)
    exact = np.zeros(labels.shape, bool) if lossy else np.isin(labels, allowed)
    core = scipy.ndimage.minimum_filter(nearest, 3) == scipy.ndimage.maximum_filter(nearest, 3)
    around = np.stack([scipy.ndimage.maximum_filter(core & (nearest == i), _EDGE_REACH) for i in range(len(allowed))])
    # With fewer than two classes around it, the pixel is no edge but part of something thin.
    candidates = around | (around.sum(axis=0) < 2)
    snapped = np.array(allowed)[np.where(candidates, distances, np.inf).argmin(axis=0)]
    return np.where(exact, labels, snapped)


def _over_window(channels: Array, extreme: np.ufunc) -> Array:
    """The largest or smallest value within 5×5. Shifted slices are many times quicker than ndimage's filter."""
    values = np.pad(channels, ((2, 2), (2, 2), (0, 0)), mode="edge")
    for _ in range(2):
        pairs = extreme(values[:-1], values[1:])
        values = extreme(extreme(pairs[:-3], pairs[2:-1]), values[4:]).swapaxes(0, 1)
    return values


def _channels(labels: Array) -> Array:
    return to_rgb(labels) if is_colour(int(labels.max())) else labels[..., None]


def _mostly_between(label: int, lowest: Array, highest: Array) -> bool:
    colour, start, end = to_rgb(np.array(label)), to_rgb(lowest), to_rgb(highest)
    legs = np.linalg.norm(colour - start, axis=-1), np.linalg.norm(colour - end, axis=-1)
    on_the_way = legs[0] + legs[1] <= np.linalg.norm(end - start, axis=-1) + 3
    return bool(np.mean(on_the_way & (legs[0] > 0) & (legs[1] > 0)) > 0.5)
