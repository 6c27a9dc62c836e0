"""Names for the kinds of array that pass between packages.

Shapes use the same letters everywhere: B images, C channels, K structures, N masks, V variants,
M styles, S samples, H rows and W columns. `*spatial` is H and W, in a volume after D slices.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]
Shape = tuple[int, ...]
Box = tuple[slice, ...]


def border_values(array: Array) -> Array:
    """The values along all edges or faces. An axis of length 1 has none."""
    sides = [array.take([0, -1], axis).ravel() for axis in range(array.ndim) if array.shape[axis] > 1]
    return np.concatenate(sides or [array.ravel()])


def some_values(values: Array) -> Array:
    """About a million, at an odd stride, which does not fall into step with rows or channels."""
    return values.ravel()[:: values.size >> 20 | 1]


def square_around(mask: Mask, times: float, least: int = 0) -> tuple[slice, ...]:
    """A window centred on a mask that is not empty, `times` its extent, and moved to lie within the picture."""
    spans = [np.flatnonzero(mask.any(axis=other))[[0, -1]] for other in (1, 0)]
    side = max(round(times * max(last - first + 1 for first, last in spans)), least)
    starts = (
        max(min((span.sum() + 1 - side) // 2, length - side), 0) for span, length in zip(spans, mask.shape, strict=True)
    )
    return tuple(slice(start, start + side) for start in starts)
