"""An image as the page sees it: slices of up to three planes, stretched so that their pixels have their true shape."""

from dataclasses import dataclass

import numpy as np

from raterseg.core.arrays import Array, Mask, Shape
from raterseg.core.crops import Box, Crop
from raterseg.core.grids import Grid

NAMES = ("Axial", "Coronal", "Sagittal")
SIDES = ("ALPR", "SLIR", "SPIA")
"""Of the patient, at each plane's top, right, bottom and left."""
LONGEST_SIDE = 1280
"""Of a picture that is sent to the page."""


@dataclass(frozen=True)
class Plane:
    """A picture is the one slice of plane 0. On the page, a pixel is 1 wide and `stretch` tall."""

    grid: Grid
    number: int

    @property
    def slices(self) -> int:
        return self.grid.slice_shape(self.number)[0]

    @property
    def shape(self) -> Shape:
        return self.grid.slice_shape(self.number)[1:]

    @property
    def stretch(self) -> float:
        _, down, across = self.grid.slice_spacing(self.number)
        return down / across

    @property
    def size(self) -> tuple[float, float]:
        """Width and height on the page."""
        return self.shape[1], self.shape[0] * self.stretch

    def of(self, array: Array, index: int) -> Array:
        """`[..., *spatial]` to `[..., H, W]`."""
        return self.grid.slices(array, self.number)[..., index, :, :]

    def cut(self, mask: Crop, index: int) -> Mask:
        return self.of(mask.within(self._box(index)), 0)

    def place(self, part: Crop, index: int) -> Crop:
        """A part of a slice, as a part of the image."""
        box = self._box(index)
        values = np.zeros([span.stop - span.start for span in box], bool)
        self.of(values, 0)[part.box] = part.values
        return Crop(values, box, self.grid.shape).tight()

    def areas(self, mask: Crop) -> Array:
        """The pixels on each slice."""
        if self.grid.dimensions == 2:
            return np.array([np.count_nonzero(mask.values)])
        orientation, areas = self.grid.canonical(self.number), np.zeros(self.slices, int)
        areas[mask.box[orientation.order[0]]] = np.count_nonzero(mask.values, axis=orientation.order[1:])
        return areas[::-1] if 0 in orientation.flips else areas

    def _box(self, index: int) -> Box:
        box = [slice(0, side) for side in self.grid.shape]
        if self.grid.dimensions == 3:
            orientation = self.grid.canonical(self.number)
            stored = self.slices - 1 - index if 0 in orientation.flips else index
            box[orientation.order[0]] = slice(stored, stored + 1)
        return tuple(box)


def planes_of(grid: Grid) -> list[Plane]:
    return [Plane(grid, number) for number in range(len(NAMES) if grid.dimensions == 3 else 1)]


def reduced(shape: Shape) -> Shape:
    scale = min(1, LONGEST_SIDE / max(shape))
    return tuple(max(round(scale * side), 1) for side in shape)
