"""The regions that annotation tools store, and the one rasteriser that turns them all into masks.

The image's top left corner is (0, 0), and a pixel is inside a polygon if its centre is.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raterseg.arrays import Array, Floats, Mask, Shape
from raterseg.io.limits import check_pixels
from raterseg.io.sources import Derived

_ELLIPSE_POINTS = 360


@dataclass(frozen=True, eq=False)
class Polygon:
    points: Floats
    """`[n, 2]` of x and y."""

    def __post_init__(self) -> None:
        if not np.isfinite(self.points).all():
            raise ValueError("a polygon has a coordinate that is no number")

    @classmethod
    def ellipse(cls, x: float, y: float, across: float, down: float, degrees: float) -> "Polygon":
        """Around its centre, turned clockwise on the screen."""
        angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
        ring = (across * np.cos(angles) + 1j * down * np.sin(angles)) * np.exp(1j * math.radians(degrees))
        return cls(np.column_stack([x + ring.real, y + ring.imag]))

    def fill(self, shape: Shape) -> tuple[tuple[slice, ...], Mask]:
        """A box of the image, and the mask within it."""
        low = np.floor(self.points.min(axis=0)[::-1]).clip(0, shape).astype(int)
        high = np.ceil(self.points.max(axis=0)[::-1]).clip(0, shape).astype(int)
        rows, columns = high - low
        points = self.points - low[::-1] - 0.5
        crossings = np.zeros((rows, columns + 1), bool)
        for (x0, y0), (x1, y1) in zip(points.tolist(), np.roll(points, 1, axis=0).tolist(), strict=True):
            crossed = np.arange(max(math.ceil(min(y0, y1)), 0), min(math.ceil(max(y0, y1)), rows))
            if len(crossed):
                # Rounded, so that a point on the edge falls the same way in pixels as in per cent.
                x = (x0 + (crossed - y0) * (x1 - x0) / (y1 - y0)).round(6)
                crossings[crossed, np.ceil(x).clip(0, columns).astype(int)] ^= True
        return tuple(map(slice, low, high)), np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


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

    def fill(self, shape: Shape) -> tuple[tuple[slice, ...], Mask]:
        flat = np.repeat(np.arange(len(self.lengths)) % 2 == 1, self.lengths)
        mask = flat.reshape(self.shape, order="F" if self.by_columns else "C")
        top, left = max(self.top, 0), max(self.left, 0)
        mask = mask[top - self.top :, left - self.left :][: max(shape[0] - top, 0), : max(shape[1] - left, 0)]
        return (slice(top, top + mask.shape[0]), slice(left, left + mask.shape[1])), mask


def run_lengths(flat: Mask) -> Array:
    return np.diff(np.flatnonzero(np.diff(flat, prepend=False)), prepend=0, append=len(flat))


Region = Polygon | Runs


@dataclass(frozen=True, eq=False)
class Painted(Derived):
    """Regions painted one over the other, each as inside (True) or as outside."""

    path: Path
    shape: Shape
    regions: tuple[tuple[Region, bool], ...]

    def render(self) -> Array:
        check_pixels(self.path, self.shape)
        mask = np.zeros(self.shape, bool)
        for region, is_inside in self.regions:
            if isinstance(region, Runs):
                check_pixels(self.path, region.shape)
            box, filled = region.fill(self.shape)
            mask[box][filled] = is_inside
        return mask
