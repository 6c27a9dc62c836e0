"""A small picture of a case with contours over it, for reports."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import PIL.Image
from scipy import ndimage

from raterseg.core.arrays import Array, Floats, Mask, Shape
from raterseg.core.contours import smooth_rings
from raterseg.core.crops import Box, Crop, box_around, whole_box
from raterseg.core.grids import Grid
from raterseg.core.image import Image
from raterseg.data.cases import Annotation, Case
from raterseg.data.dataset import Dataset

SIDE = 320
MOST_OUTLINES = 12
_MARGIN = 0.25
_SMALLEST_CROP = 28
MOST_POINTS = 16_000
"""Per view, which bounds the size of a page whatever the masks hold."""
_PLANES = ("Axial", "Coronal", "Sagittal")
_BLANK = 48
_OBJECTS_ACROSS = 12


@dataclass(frozen=True, eq=False)
class Outline:
    label: str
    paths: tuple[Floats, ...]
    """Closed lines `[n, 2]` of x and y in the picture, whose top left corner is (0, 0)."""
    slices: tuple[int, ...] = ()
    """The first and the last slice of the mask, counted from 1 in the file's order; none if it is empty."""
    is_in_view: bool = True
    is_cut_off: bool = False
    """Whether it is on the slice, but not in the part that is shown."""


@dataclass(frozen=True, eq=False)
class View:
    picture: Array
    """`[h, w, 3]`, 8-bit."""
    outlines: tuple[Outline, ...]
    caption: str = ""
    """Which slice of a volume this is."""


def background(data: Dataset, case: Case) -> Image:
    """The case's image, or plain grey if it has only masks."""
    if case.has_image:
        return data.read_image(case)
    return Image(np.broadcast_to(np.uint8(_BLANK), (1, *case.shape)), case.grid)


def mask_label(mask: Annotation) -> str:
    return mask.rater or PurePosixPath(mask.name.replace("\\", "/")).name


def width_for_objects(area: float, count: float, dimensions: int) -> int | None:
    """The `widest` view in which objects of this total area can be made out."""
    return round(_OBJECTS_ACROSS * (area / count) ** (1 / dimensions)) if count else None


def make_view(
    image: Image,
    masks: Sequence[tuple[str, Array]],
    pictures: int = 1,
    box: Box | None = None,
    must_show_last: bool = False,
    widest: int | None = None,
    points: int = MOST_POINTS,
) -> View:
    """Crop the most disputed slice around the labelled masks or numbered maps, and trace them for so many `pictures`.

    The masks may be cut to a `box` of the image. Of more than `widest` pixels across, the most disputed part is shown.
    """
    grid, box = image.grid, box or whole_box(image.grid.shape)
    crops = [Crop(mask if mask.dtype == bool else _with_seams(mask), box, grid.shape) for _, mask in masks]
    shown, plane, caption = list(whole_box(grid.shape)), grid.plane, ""
    spans: list[tuple[int, ...]] = [(1, 1) if crop.values.any() else () for crop in crops]
    if grid.dimensions == 3:
        plane, index = _most_disputed(grid, [crop.values for crop in crops], must_show_last)
        axis = grid.canonical(plane).order[0]
        tight, index = [crop.tight().box[axis] for crop in crops], box[axis].start + index
        spans = [(span.start + 1, span.stop) if span.stop > span.start else () for span in tight]
        shown[axis], caption = slice(index, index + 1), _slice_name(grid, plane, index)
    flat = np.stack([grid.slices(crop.within(tuple(shown)), plane)[0] for crop in crops])
    _, down, across = grid.slice_spacing(plane)
    window = _window(np.asarray(flat.any(axis=0)), np.array([down, across]))
    if widest and max(flat[0][window].shape) > (side := max(widest, _SMALLEST_CROP)):
        window, caption = _disputed_window(flat, side), f"{caption}: a part" if caption else "A part of the image"
    channels = image.values[: 1 if grid.dimensions == 3 else None, *shown]
    pixels = displayable(np.moveaxis(grid.slices(channels, plane)[:, 0], 0, -1))[window]
    width, height = pixels.shape[1], pixels.shape[0] * down / across
    size = max(round(SIDE * width / max(width, height)), 1), max(round(SIDE * height / max(width, height)), 1)
    picture = np.asarray(PIL.Image.fromarray(pixels).resize(size, PIL.Image.Resampling.BICUBIC))
    each = points * math.isqrt(pictures) // len(masks)
    outlines = (
        Outline(
            label,
            _closed(smooth_rings(mask[window], size, each)),
            span,
            bool(mask.any()),
            mask.any() > mask[window].any(),
        )
        for (label, _), mask, span in zip(masks, flat, spans, strict=True)
    )
    return View(picture, tuple(outlines), caption)


def view_of_crops(
    image: Image,
    masks: Sequence[tuple[str, Crop]],
    pictures: int = 1,
    must_show_last: bool = False,
    widest: int | None = None,
    points: int = MOST_POINTS,
) -> View:
    box = box_around((crop for _, crop in masks), image.grid.shape)
    arrays = [(label, crop.within(box)) for label, crop in masks]
    return make_view(image, arrays, pictures, box, must_show_last, widest, points)


def _with_seams(numbers: Array) -> Mask:
    """Without the pixels of an object that have another right after them, so that each gets a contour of its own."""
    mask = numbers > 0
    for axis in range(numbers.ndim):
        this, following = (np.moveaxis(numbers, axis, 0)[part] for part in (slice(None, -1), slice(1, None)))
        np.moveaxis(mask, axis, 0)[:-1] &= (this == following) | (following == 0)
    return mask


def _closed(rings: Iterable[Floats]) -> tuple[Floats, ...]:
    return tuple(np.concatenate([ring, ring[:1]]) for ring in rings)


def _most_disputed(grid: Grid, masks: list[Mask], must_show_last: bool) -> tuple[int, int]:
    """The plane and slice on which the last mask differs most from the others.

    If it is alone on that slice, as where it runs on past the others, a view from the side shows them together.
    """

    def best(plane: int, needs_company: bool) -> tuple[bool, int]:
        stacks = [np.moveaxis(mask, grid.canonical(plane).order[0], 0) for mask in masks]
        areas = np.array([np.count_nonzero(stack, axis=(1, 2)) for stack in stacks])
        changes = sum(np.count_nonzero(stack != stacks[-1], axis=(1, 2)) for stack in stacks)
        has_company = (areas[-1] > 0) & areas[:-1].any(axis=0)
        is_fit = has_company if needs_company else must_show_last & (areas[-1] > 0)
        index = np.lexsort([-areas.sum(axis=0), -changes, ~is_fit])[0]
        return bool(has_company[index]), int(index)

    has_company, index = best(grid.plane, False)
    for plane in range(3) if must_show_last and not has_company else ():
        if plane != grid.plane and (other := best(plane, True))[0]:
            return plane, other[1]
    return grid.plane, index


def _window(drawn: Mask, steps: Floats) -> Box:
    """A square around what is drawn, however long the pixels are."""
    if not drawn.any():
        return whole_box(drawn.shape)
    starts, stops = np.array([(span.start, span.stop) for span in Crop.of(drawn).tight().box]).T
    side = max((1 + 2 * _MARGIN) * ((stops - starts) * steps).max(), _SMALLEST_CROP * steps.min())
    return _around((starts + stops) / 2, side / steps, drawn.shape)


def _disputed_window(masks: Mask, side: int) -> Box:
    interest = np.count_nonzero(masks != masks[-1], axis=0) + masks.any(axis=0) / len(masks)
    centre = np.unravel_index(ndimage.uniform_filter(interest, side, mode="constant").argmax(), interest.shape)
    return _around(np.array(centre), np.full(2, side), interest.shape)


def _around(centre: Floats, sides: Floats, shape: Shape) -> Box:
    """Moved to lie within the picture."""
    sides = np.minimum(np.ceil(sides), shape)
    starts = np.clip(np.floor(centre - sides / 2), 0, shape - sides)
    return tuple(slice(int(start), int(start + side)) for start, side in zip(starts, sides, strict=True))


def _slice_name(grid: Grid, plane: int, index: int) -> str:
    """Viewers count slices from either end, so an axial one has its height too."""
    axis = grid.canonical(plane).order[0]
    middle = [index if other == axis else (side - 1) / 2 for other, side in enumerate(grid.shape)]
    height = f", at z = {grid.affine[2] @ [*middle, 1]:.1f} mm" if plane == 0 else ""
    return f"{_PLANES[plane]} slice {index + 1} of {grid.shape[axis]}{height}"


def displayable(image: Array, limits: Sequence[float] | None = None) -> Array:
    """8-bit RGB, with the `limits` as black and white. Unless `[H, W, C]` has three channels, its first in grey."""
    image = image if image.shape[2] == 3 else image[..., :1]
    if image.dtype != np.uint8 or limits:
        low, high = limits or np.percentile(image[:: len(image) // 512 + 1], [0.5, 99.5])
        image = (255 * (image.astype(np.float32) - low) / (high - low or 1)).clip(0, 255).astype(np.uint8)
    return np.repeat(image, 3 // image.shape[2], axis=2)
