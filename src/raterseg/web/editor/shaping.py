"""Carrying a contour to the next slice, filling between slices, smoothing, and removing islands."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import scipy

from raterseg.core.arrays import Floats, Mask
from raterseg.core.crops import Crop, box_around
from raterseg.core.errors import RatersegError
from raterseg.core.objects import connected_parts
from raterseg.web.viewer.planes import Plane


def reshaped(tool: str, plane: Plane, radius: float, mask: Crop) -> tuple[Crop, Crop]:
    """What the mask should be, and where that differs. `radius` is the brush's, in pixels across the plane."""
    grid = plane.grid
    radii = radius * grid.slice_spacing(plane.number)[2] / np.array(grid.spacing)
    box = box_around([mask.tight()], mask.shape, int(2 * radii.max()) + 1 if tool == "smooth" else 0)
    before = mask.within(box)
    after = before.copy()
    if tool == "fill":
        fill_between(grid.slices(after, plane.number), grid.slice_spacing(plane.number)[1:])
    elif before.any():
        after = (
            smoothed(before, radii / 2)
            if tool == "smooth"
            else without_islands(before, radii if tool == "specks" else None)
        )
    return Crop(after, box, mask.shape), Crop(after != before, box, mask.shape).tight()


def carried(plane: Plane, start: int, end: int, fitted: Callable[[Mask], Mask], mask: Crop) -> tuple[Crop, Crop]:
    """One slice's contour, `fitted` to another, where it replaces the parts that it meets."""
    contour, before = plane.cut(mask, start), plane.cut(mask, end)
    if not contour.any():
        raise RatersegError("There is no contour on this slice to carry on. Draw one first.")
    contour, parts = fitted(contour), connected_parts(before)
    after = contour | (before & ~np.isin(parts, parts[contour]))
    return plane.place(Crop.of(after), end), plane.place(Crop.of(after != before), end)


def fill_between(slices: Mask, spacing: tuple[float, ...]) -> None:
    """Fill, in place, the empty slices of `[D, H, W]` that lie between drawn ones.

    Outlines are blended by their signed distances (Raya and Udupa 1990). That alone makes a ball into two cones, so
    their area follows a smooth curve through the drawn ones. Only pieces that face each other are joined.
    """
    areas = np.count_nonzero(slices, axis=(1, 2))
    drawn = np.flatnonzero(areas)
    for first, last in pairwise(drawn):
        if not len(between := np.arange(first + 1, last)):
            continue
        curved = scipy.interpolate.PchipInterpolator(drawn, areas[drawn])(between)
        bulges, shares = curved / np.interp(between, drawn, areas[drawn]), (between - first) / (last - first)
        objects, _ = scipy.ndimage.label(slices[first] | slices[last], np.ones((3, 3)))
        for number, part in enumerate(scipy.ndimage.find_objects(objects), start=1):
            start, end = (slices[index][part] & (objects[part] == number) for index in (first, last))
            if start.any() and end.any():
                near, far = _depth(start, spacing), _depth(end, spacing)
                for index, share, bulge in zip(between, shares, bulges, strict=True):
                    area = round(bulge * ((1 - share) * start.sum() + share * end.sum()))
                    slices[index][part] |= _highest((1 - share) * near + share * far, area)


def smoothed(mask: Mask, sigmas: Floats) -> Mask:
    """Blurred, and cut where each piece keeps its size, so that smoothing shrinks nothing and small pieces stay."""
    pieces, _ = scipy.ndimage.label(mask, np.ones((3,) * mask.ndim))
    result = np.zeros_like(mask)
    for number, tight in enumerate(scipy.ndimage.find_objects(pieces), start=1):
        box = box_around([Crop(mask[tight], tight, mask.shape)], mask.shape, int(4 * sigmas.max()) + 1)
        piece = pieces[box] == number
        blurred = scipy.ndimage.gaussian_filter(piece.astype(np.float32), sigmas, mode="nearest")
        result[box] |= _highest(blurred, int(np.count_nonzero(piece)))
    return result


def without_islands(mask: Mask, radii: Floats | None) -> Mask:
    """Without the pieces that are smaller than a ball of these radii or, with none, all but the largest."""
    pieces, _ = scipy.ndimage.label(mask, np.ones((3,) * mask.ndim))
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    if radii is None:
        return pieces == sizes.argmax()
    return (sizes >= (np.pi if mask.ndim == 2 else 4 / 3 * np.pi) * np.maximum(radii, 0.5).prod())[pieces]


def _highest(values: Floats, count: int) -> Mask:
    count = min(max(count, 1), values.size)
    return values >= np.partition(values, -count, axis=None)[-count]


def _depth(mask: Mask, spacing: tuple[float, ...]) -> Floats:
    """The distance from the outline, which is negative outside."""
    padded, distance = np.pad(mask, 1), scipy.ndimage.distance_transform_edt
    return (distance(padded, spacing) - distance(~padded, spacing))[1:-1, 1:-1]
