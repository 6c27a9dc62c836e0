"""The regions that annotation tools store, and the one rasteriser that turns them all into masks.

The image's top left corner is (0, 0), and a pixel is inside a polygon if its centre is.
"""

import io
import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Protocol

import numpy as np
import PIL.Image

from raterseg.core.arrays import Array, Floats, Mask, Shape
from raterseg.core.crops import Crop, box_around
from raterseg.core.limits import check_pixels
from raterseg.core.sources import Derived, UnreadableError

Patch = tuple[tuple[slice, ...], Mask]
"""A box of the image, and the mask within it."""
_ELLIPSE_POINTS = 360
_FARTHEST = 1e12
_CROSSINGS_AT_ONCE = 1 << 20


class Region(Protocol):
    def fill(self, shape: Shape) -> Patch: ...


@dataclass(frozen=True, eq=False)
class Polygon:
    points: Floats
    """`[n, 2]` of x and y."""
    holes: tuple[Floats, ...] = ()

    def __post_init__(self) -> None:
        if not all((np.abs(ring) < _FARTHEST).all() for ring in (self.points, *self.holes)):
            raise ValueError("a polygon has a coordinate that is no number, or far beyond any image")

    @classmethod
    def ellipse(cls, x: float, y: float, across: float, down: float, degrees: float) -> "Polygon":
        """Around its centre, turned clockwise on the screen."""
        angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
        ring = (across * np.cos(angles) + 1j * down * np.sin(angles)) * np.exp(1j * math.radians(degrees))
        return cls(np.column_stack([x + ring.real, y + ring.imag]))

    def fill(self, shape: Shape) -> Patch:
        """By the even-odd rule over all rings."""
        rings = (self.points, *self.holes)
        starts, ends = np.concatenate(rings), np.concatenate([np.roll(ring, -1, axis=0) for ring in rings])
        low = np.floor(starts.min(axis=0)[::-1]).clip(0, shape).astype(int)
        high = np.ceil(starts.max(axis=0)[::-1]).clip(0, shape).astype(int)
        crossings = _crossings(starts - low[::-1] - 0.5, ends - low[::-1] - 0.5, *(high - low))
        return tuple(map(slice, low, high)), np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


def _crossings(starts: Floats, ends: Floats, rows: int, columns: int) -> Mask:
    """Where an odd number of edges pass between a pixel's centre and that of the pixel to its left."""
    (x0, y0), (x1, y1) = starts.T, ends.T
    first, last = (np.ceil(y).clip(0, rows).astype(int) for y in (np.minimum(y0, y1), np.maximum(y0, y1)))
    counts = last - first
    passed = np.cumsum(counts) - counts
    crossings = np.zeros((rows, columns + 1), bool)
    cuts = np.flatnonzero(np.diff(passed // _CROSSINGS_AT_ONCE)) + 1
    for start, stop in pairwise([0, *cuts, len(counts)]):
        edge = np.repeat(np.arange(start, stop), counts[start:stop])
        row = first[edge] + np.arange(len(edge)) - (passed[edge] - passed[start])
        # Rounded, so that a point on the edge falls the same way in pixels as in per cent.
        x = (x0[edge] + (row - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]).round(6)
        np.logical_xor.at(crossings, (row, np.ceil(x).clip(0, columns).astype(int)), True)
    return crossings


@dataclass(frozen=True, eq=False)
class Group:
    """One object in several parts."""

    parts: tuple[Region, ...]

    def fill(self, shape: Shape) -> Patch:
        crops = [Crop(inside, box, shape) for box, inside in (part.fill(shape) for part in self.parts)]
        box = box_around(crops, shape)
        return box, np.any([crop.within(box) for crop in crops], axis=0)


@dataclass(frozen=True, eq=False)
class Relative:
    """A polygon on an image whose sides are both `whole` long."""

    polygon: Polygon
    whole: float

    def fill(self, shape: Shape) -> Patch:
        return Polygon((self.polygon.points * (np.array(shape[::-1]) / self.whole)).round(6)).fill(shape)


@dataclass(frozen=True, eq=False)
class OnSlice:
    """On a single picture, its slice makes no difference."""

    polygon: Polygon
    index: int

    def fill(self, shape: Shape) -> Patch:
        return self.polygon.fill(shape)


@dataclass(frozen=True, eq=False)
class Runs:
    """Lengths of runs that alternate between off and on, off first, through a box of the image."""

    lengths: Array
    shape: Shape
    top: int = 0
    left: int = 0
    by_columns: bool = False

    def __post_init__(self) -> None:
        if (self.lengths < 0).any() or self.lengths.sum() != math.prod(self.shape):
            raise ValueError(f"a mask's runs do not add up to its {self.shape[1]}×{self.shape[0]} pixels")

    def fill(self, shape: Shape) -> Patch:
        flat = np.repeat(np.arange(len(self.lengths)) % 2 == 1, self.lengths)
        return _within(shape, flat.reshape(self.shape, order="F" if self.by_columns else "C"), self.top, self.left)


@dataclass(frozen=True, eq=False)
class Bitmap:
    """A PNG that lies over the image. It is inside where it is opaque or, if it has no alpha, where it is not black."""

    png: bytes
    top: int = 0
    left: int = 0

    @property
    def shape(self) -> Shape:
        return self._opened().size[::-1]

    def fill(self, shape: Shape) -> Patch:
        picture = self._opened()
        if picture.has_transparency_data:
            return _within(shape, np.asarray(picture.convert("RGBA"))[..., 3] > 127, self.top, self.left)
        return _within(shape, np.atleast_3d(np.asarray(picture)).max(axis=2) > 0, self.top, self.left)

    def _opened(self) -> PIL.Image.Image:
        try:
            return PIL.Image.open(io.BytesIO(self.png), formats=["PNG"])
        except (OSError, PIL.Image.DecompressionBombError) as error:
            raise ValueError("a mask in it is no readable PNG") from error


def _within(shape: Shape, mask: Mask, top: int, left: int) -> Patch:
    row, column = max(top, 0), max(left, 0)
    mask = mask[row - top :, column - left :][: max(shape[0] - row, 0), : max(shape[1] - column, 0)]
    return (slice(row, row + mask.shape[0]), slice(column, column + mask.shape[1])), mask


@dataclass(frozen=True, eq=False)
class Painted(Derived):
    """Regions painted one over the other, each as inside (True) or as outside."""

    path: Path
    shape: Shape
    regions: tuple[tuple[Region, bool], ...]

    def render(self) -> Array:
        if min(self.shape) < 1:
            raise UnreadableError(self.path, f"gives its image the size {self.shape[1]}×{self.shape[0]}. Correct that")
        check_pixels(self.path, self.shape)
        mask = np.zeros(self.shape, bool)
        for region, is_inside in self.regions:
            box, filled = self._fill(region)
            mask[box][filled] = is_inside
        return mask

    @property
    def shapes(self) -> int:
        return sum(is_inside for _, is_inside in self.regions)

    def numbers(self) -> Array:
        """A small shape lies on top of a large one, so that none is hidden."""
        numbers = np.zeros(self.shape, np.int32)
        inside = [self._fill(region) for region, is_inside in self.regions if is_inside]
        for number, (box, filled) in sorted(enumerate(inside, start=1), key=lambda item: -item[1][1].sum()):
            numbers[box][filled] = number
        return numbers if len(inside) == len(self.regions) else numbers * self.render()

    def _fill(self, region: Region) -> Patch:
        try:
            for part in parts_of(region):
                if isinstance(part, Runs | Bitmap):
                    check_pixels(self.path, part.shape)
            box, filled = region.fill(self.shape)
        except (ValueError, OSError, SyntaxError) as error:  # the last two are Pillow's
            raise UnreadableError(self.path, f"a region cannot be filled: {error}. Export it again") from error
        if isinstance(region, Runs):  # COCO's span the whole image, for each of thousands of objects
            crop = Crop(filled, box, self.shape).tight()
            return crop.box, crop.values
        return box, filled


def parts_of(region: Region) -> tuple[Region, ...]:
    return region.parts if isinstance(region, Group) else (region.polygon if isinstance(region, OnSlice) else region,)
