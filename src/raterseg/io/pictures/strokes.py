"""Two nested contours, drawn with a pen on a copy of a photograph, as filled masks."""

import numpy as np
import scipy  # loads ndimage, which is slow to import, only where contours are filled

from raterseg.core.arrays import Array, Mask

_INK = 24
"""A difference from the photograph that JPEG noise rarely reaches."""
_SMALLEST_STROKE = 40
_REACH = 0.15
"""Of the photograph's height: how far from the longest stroke the others may lie."""
_WIDEST_GAP = 0.2
"""Of the outer contour's width."""
_ENCLOSED = 0.9

Box = tuple[slice, ...]


def fill_nested_contours(photograph: Array, drawn: Array) -> tuple[Box, Mask, Mask] | None:
    """A box of the photograph, and the outer and inner shape in it, each filled to the middle of its stroke.

    None if there are no two such contours. Gaps are closed by thickening the strokes, which leaves their middle.
    """
    ink = (np.maximum(photograph, drawn) - np.minimum(photograph, drawn)).max(axis=-1) > _INK
    pieces = scipy.ndimage.label(ink, np.ones((3, 3)))[0]
    sizes = np.bincount(pieces[ink], minlength=1)
    if sizes.max() < _SMALLEST_STROKE:
        return None
    longest, reach = scipy.ndimage.find_objects(pieces)[sizes.argmax() - 1], round(_REACH * len(ink))
    box = tuple(slice(max(span.start - reach, 0), span.stop + reach) for span in longest)
    strokes = (sizes >= _SMALLEST_STROKE)[pieces[box]]
    distances = scipy.ndimage.distance_transform_edt(~strokes)
    width = np.ptp(np.argwhere(strokes), axis=0).max()
    for radius in range(1, round(_WIDEST_GAP * width / 2) + 2):
        shapes = _enclosed_shapes(distances > radius)
        if shapes and scipy.ndimage.maximum_filter(shapes[0], 2 * radius + 9)[strokes].mean() >= _ENCLOSED:
            return box, *shapes
    return None


def _enclosed_shapes(free: Mask) -> tuple[Mask, Mask] | None:
    regions = scipy.ndimage.label(np.pad(free, 1, constant_values=True))[0]
    regions *= (np.bincount(regions.ravel()) >= _SMALLEST_STROKE)[regions]
    inside = np.unique(regions[regions > 1])  # the corner, and so the outside, is region 1
    if len(inside) < 2:
        return None
    nearest = regions[tuple(scipy.ndimage.distance_transform_edt(regions == 0, return_indices=True)[1])]
    outside = scipy.ndimage.binary_dilation(nearest == 1)

    def exposure(region: int) -> tuple[float, int]:
        pixels = nearest == region
        return outside[pixels & ~scipy.ndimage.binary_erosion(pixels)].mean(), -pixels.sum()

    inner = min(inside, key=exposure)
    if exposure(inner)[0] > 0.5:
        return None
    outer, middle = (scipy.ndimage.binary_fill_holes(shape)[1:-1, 1:-1] for shape in (nearest > 1, nearest == inner))
    return outer, middle
