"""Arrays that are zero outside a box. An organ fills a thousandth of its scan, so work is done within the box."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from raterseg.core.arrays import Array, Shape
from raterseg.core.arrays import Box as Box

_VALUES_IN_A_SLAB = 1 << 22


@dataclass(frozen=True, eq=False, slots=True)
class Crop:
    values: Array
    box: Box
    shape: Shape
    """Of the whole array."""

    @classmethod
    def of(cls, array: Array) -> "Crop":
        """With all of the array as its box."""
        return cls(array, whole_box(array.shape), array.shape)

    def tight(self) -> "Crop":
        """In the smallest box, which has no size if all is zero."""
        values, box = self.values, []
        for axis, span in enumerate(self.box):
            others = tuple(other for other in range(values.ndim) if other != axis)
            filled = np.flatnonzero(values.max(axis=others, initial=0))
            start, stop = (int(filled[0]), int(filled[-1]) + 1) if len(filled) else (0, 0)
            values = values[(slice(None),) * axis + (slice(start, stop),)]
            box.append(slice(span.start + start, span.start + stop))
        return Crop(values.copy(), tuple(box), self.shape)

    def part(self, box: Box) -> Array:
        """A view of a box that lies within this one."""
        return self.values[_relative(box, self.box)]

    def within(self, box: Box) -> Array:
        """The values in any box. Within its own, they are a view."""
        if box == self.box:
            return self.values
        if common_box(box, self.box) == box:
            return self.part(box)
        values = np.zeros(box_shape(box), self.values.dtype)
        if shared := common_box(box, self.box):
            values[_relative(shared, box)] = self.part(shared)
        return values

    def whole(self) -> Array:
        return self.within(whole_box(self.shape))

    def overlap(self, other: "Crop") -> int:
        """The pixels that two masks share."""
        shared = common_box(self.box, other.box)
        return int(np.count_nonzero(self.part(shared) & other.part(shared))) if shared else 0


def whole_box(shape: Shape) -> Box:
    return tuple(slice(0, side) for side in shape)


def box_shape(box: Box) -> Shape:
    return tuple(span.stop - span.start for span in box)


def slabs(box: Box, values_per_pixel: int) -> Iterator[Box]:
    """The box in parts along its first axis, each small enough to hold this many values for every pixel."""
    step = max(_VALUES_IN_A_SLAB // (values_per_pixel * max(math.prod(box_shape(box)[1:]), 1)), 1)
    for start in range(box[0].start, box[0].stop, step):
        yield slice(start, min(start + step, box[0].stop)), *box[1:]


def joined(parts: Iterable[Crop], shape: Shape, dtype: type) -> Crop:
    """Parts that do not overlap, as one."""
    filled = [part for part in parts if part.values.size]
    if len(filled) == 1:
        return filled[0]
    box = box_around(filled, shape)
    whole = Crop(np.zeros(box_shape(box), dtype), box, shape)
    for part in filled:
        whole.part(part.box)[...] = part.values
    return whole


def stacked(crops: Mapping[int, Crop], count: int, box: Box, dtype: type = bool) -> Array:
    """`[count, *box]`, with each crop in its row and zeros in the others."""
    rows: Array = np.zeros((count, *box_shape(box)), dtype)
    for row, crop in crops.items():
        if shared := common_box(box, crop.box):
            rows[row][_relative(shared, box)] = crop.part(shared)
    return rows


def common_box(first: Box, second: Box) -> Box | None:
    box = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))
    return box if all(span.start < span.stop for span in box) else None


def box_around(crops: Iterable[Crop], shape: Shape, margin: int = 0) -> Box:
    """The box that holds them all, with a margin as far as the shape allows. One pixel if they have no size."""
    boxes = [crop.box for crop in crops if crop.values.size] or [(slice(0, 1),) * len(shape)]
    return tuple(
        slice(max(min(span.start for span in spans) - margin, 0), min(max(span.stop for span in spans) + margin, side))
        for *spans, side in zip(*boxes, shape, strict=True)
    )


def _relative(box: Box, outer: Box) -> Box:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True))
