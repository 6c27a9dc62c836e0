"""A small picture of a case with contours over it, for reports."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import PIL.Image

from raterseg.core.arrays import Array, Floats, Mask, square_around
from raterseg.core.contours import smooth_rings
from raterseg.core.crops import Box, Crop, box_around, whole_box
from raterseg.core.grids import Grid
from raterseg.core.image import Image
from raterseg.data.cases import Annotation, Case
from raterseg.data.dataset import Dataset

SIDE = 320
MOST_OUTLINES = 12
_MARGIN = 0.25
_SMALLEST_CROP = 40
_MOST_POINTS = 16_000
"""Per view, which bounds the size of a page whatever the masks hold."""
_PLANES = ("Axial", "Coronal", "Sagittal")
_BLANK = 48


@dataclass(frozen=True, eq=False)
class Outline:
    label: str
    paths: tuple[Floats, ...]
    """Closed lines `[n, 2]` of x and y in the picture, whose top left corner is (0, 0)."""
    slices: tuple[int, ...] = ()
    """The first and the last slice of the mask, counted from 1 in the file's order; none if it is empty."""
    is_in_view: bool = True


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


def make_view(
    image: Image,
    masks: Sequence[tuple[str, Mask]],
    pictures: int = 1,
    box: Box | None = None,
    must_show_last: bool = False,
) -> View:
    """Crop the most disputed slice around the labelled masks, and trace them for this many `pictures`.

    The masks may be cut to a `box` of the image.
    """
    grid, box = image.grid, box or whole_box(image.grid.shape)
    shown, caption = list(whole_box(grid.shape)), ""
    spans: list[tuple[int, ...]] = [(1, 1) if mask.any() else () for _, mask in masks]
    if grid.dimensions == 3:
        axis = grid.canonical(grid.plane).order[0]
        stacks, start = [np.moveaxis(mask, axis, 0) for _, mask in masks], box[axis].start
        drawn = [np.flatnonzero(stack.any(axis=(1, 2))) + start + 1 for stack in stacks]
        spans = [(int(numbers[0]), int(numbers[-1])) if len(numbers) else () for numbers in drawn]
        index = start + _most_disputed(stacks, must_show_last)
        shown[axis], caption = slice(index, index + 1), _slice_name(grid, axis, index)
    flat = [grid.slices(Crop(mask, box, grid.shape).within(tuple(shown)), grid.plane)[0] for _, mask in masks]
    window = crop_window(np.any(flat, axis=0))
    channels = image.values[: 1 if grid.dimensions == 3 else None, *shown]
    crop = displayable(np.moveaxis(grid.slices(channels, grid.plane)[:, 0], 0, -1))[window]
    _, down, across = grid.slice_spacing(grid.plane)
    width, height = crop.shape[1], crop.shape[0] * down / across
    size = max(round(SIDE * width / max(width, height)), 1), max(round(SIDE * height / max(width, height)), 1)
    picture = np.asarray(PIL.Image.fromarray(crop).resize(size, PIL.Image.Resampling.BICUBIC))
    points = _MOST_POINTS * math.isqrt(pictures) // len(masks)
    outlines = (
        Outline(label, _closed(smooth_rings(mask[window], size, points)), span, bool(mask.any()))
        for (label, _), mask, span in zip(masks, flat, spans, strict=True)
    )
    return View(picture, tuple(outlines), caption)


def view_of_crops(
    image: Image, masks: Sequence[tuple[str, Crop]], pictures: int = 1, must_show_last: bool = False
) -> View:
    box = box_around((crop for _, crop in masks), image.grid.shape)
    return make_view(image, [(label, crop.within(box)) for label, crop in masks], pictures, box, must_show_last)


def _closed(rings: Iterable[Floats]) -> tuple[Floats, ...]:
    return tuple(np.concatenate([ring, ring[:1]]) for ring in rings)


def _most_disputed(stacks: list[Mask], must_show_last: bool) -> int:
    """The slice on which the last of the masks `[D, H, W]` differs most from the others."""

    def interest(index: int) -> tuple[bool, int, int]:
        drawn = np.stack([stack[index] for stack in stacks])
        is_shown = must_show_last and bool(drawn[-1].any())
        return is_shown, int(np.count_nonzero(drawn != drawn[-1])), int(np.count_nonzero(drawn))

    return max(range(len(stacks[0])), key=interest)


def _slice_name(grid: Grid, axis: int, index: int) -> str:
    """Viewers count slices from either end, so an axial one has its height too."""
    middle = [index if other == axis else (side - 1) / 2 for other, side in enumerate(grid.shape)]
    height = f", at z = {grid.affine[2] @ [*middle, 1]:.1f} mm" if grid.plane == 0 else ""
    return f"{_PLANES[grid.plane]} slice {index + 1} of {grid.shape[axis]}{height}"


def crop_window(drawn: Mask) -> tuple[slice, ...]:
    return square_around(drawn, 1 + 2 * _MARGIN, _SMALLEST_CROP) if drawn.any() else (slice(None), slice(None))


def displayable(image: Array, limits: Sequence[float] | None = None) -> Array:
    """8-bit RGB, with the `limits` as black and white. Unless `[H, W, C]` has three channels, its first in grey."""
    image = image if image.shape[2] == 3 else image[..., :1]
    if image.dtype != np.uint8 or limits:
        low, high = limits or np.percentile(image[:: len(image) // 512 + 1], [0.5, 99.5])
        image = (255 * (image.astype(np.float32) - low) / (high - low or 1)).clip(0, 255).astype(np.uint8)
    return np.repeat(image, 3 // image.shape[2], axis=2)
