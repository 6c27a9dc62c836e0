"""A small picture of a case with contours over it, for reports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import PIL.Image
from skimage.measure import find_contours

from raterseg.arrays import Array, Floats, Mask, square_around
from raterseg.io.image import Image

SIDE = 320
MOST_OUTLINES = 12
_MARGIN = 0.25
_SMALLEST_CROP = 40
_MOST_POINTS = 16_000
"""Per view, which bounds the size of a page whatever the masks hold."""


@dataclass(frozen=True, eq=False)
class Outline:
    label: str
    paths: tuple[Floats, ...]
    """Closed lines `[n, 2]` of x and y in the picture, whose top left corner is (0, 0)."""


@dataclass(frozen=True, eq=False)
class View:
    picture: Array
    """`[h, w, 3]`, 8-bit."""
    outlines: tuple[Outline, ...]


def make_view(image: Image, masks: Sequence[tuple[str, Mask]], pictures: int = 1) -> View:
    """Crop the most disputed slice around the labelled masks, and trace them for this many `pictures`."""
    pixels, masks, stretch = _most_disputed_slice(image, masks)
    window = crop_window(np.any([mask for _, mask in masks], axis=0))
    crop = displayable(pixels)[window]
    width, height = crop.shape[1], crop.shape[0] * stretch
    size = max(round(SIDE * width / max(width, height)), 1), max(round(SIDE * height / max(width, height)), 1)
    picture = np.asarray(PIL.Image.fromarray(crop).resize(size, PIL.Image.Resampling.BICUBIC))
    points = _MOST_POINTS * math.isqrt(pictures) // len(masks)
    return View(picture, tuple(Outline(label, trace(mask[window], size, points)) for label, mask in masks))


def _most_disputed_slice(
    image: Image, masks: Sequence[tuple[str, Mask]]
) -> tuple[Array, list[tuple[str, Mask]], float]:
    """The slice `[H, W, C]`, its masks, and how much taller than wide its pixels are."""
    grid, plane = image.grid, image.grid.plane
    stacks = [(label, grid.slices(mask, plane)) for label, mask in masks]

    def interest(index: int) -> tuple[int, int]:
        drawn = np.stack([stack[index] for _, stack in stacks])
        return int(np.count_nonzero(drawn != drawn[-1])), int(np.count_nonzero(drawn))

    slices = np.moveaxis(grid.slices(image.values, plane), 0, -1)
    index, (_, down, across) = max(range(len(slices)), key=interest), grid.slice_spacing(plane)
    return slices[index], [(label, stack[index]) for label, stack in stacks], down / across


def crop_window(drawn: Mask) -> tuple[slice, ...]:
    return square_around(drawn, 1 + 2 * _MARGIN, _SMALLEST_CROP) if drawn.any() else (slice(None), slice(None))


def displayable(image: Array, limits: Sequence[float] | None = None) -> Array:
    """8-bit RGB, with the `limits` as black and white."""
    if image.dtype != np.uint8 or limits:
        low, high = limits or np.percentile(image[:: len(image) // 512 + 1], [0.5, 99.5])
        image = (255 * (image.astype(np.float32) - low) / (high - low or 1)).clip(0, 255).astype(np.uint8)
    return np.repeat(image, 3 // image.shape[2], axis=2)


def trace(mask: Mask, size: tuple[int, int], points: int) -> tuple[Floats, ...]:
    """A long outline is drawn more coarsely, to about `points`, and then loses only its smallest specks."""
    scaled = np.asarray(PIL.Image.fromarray(mask * np.uint8(255)).resize(size, PIL.Image.Resampling.BILINEAR))
    contours = find_contours(np.pad(scaled, 1), 127.5)
    step = sum(map(len, contours)) // points + 1
    rings = (contour[:-1:step, ::-1] - 0.5 for contour in contours if len(contour) > 2 * step)
    return tuple(np.concatenate([ring, ring[:1]]) for ring in rings)
