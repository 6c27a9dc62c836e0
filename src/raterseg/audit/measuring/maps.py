"""Maps of the local spread on the consensus surface, for a few images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from raterseg.audit.measuring.measurements import Choice
from raterseg.audit.measuring.records import Measurements
from raterseg.audit.measuring.stack import MARGIN, Stack
from raterseg.audit.reference import Reference
from raterseg.core.arrays import Floats
from raterseg.core.grids import Grid
from raterseg.data.dataset import Dataset

_MOST_STRUCTURES = 32
_MOST_WITH_TWO_MAPS = 3
_LONGEST_SIDE = 240
_CELLS_PER_STROKE = 32
_SIDES = {
    "from the front": (1, False, False),
    "from the left": (2, True, False),
    "from behind": (1, True, True),
    "from the right": (2, False, True),
    "from above": (0, False, True),
    "from below": (0, True, False),
}
"""On canonical axial slices: the axis to look along, whether from its far end, and whether the view is mirrored."""


@dataclass(frozen=True, eq=False)
class Panel:
    label: str
    values: Floats
    """`[h, w]`, NaN where there is no surface."""
    height: float
    width: float


@dataclass(frozen=True, eq=False)
class SpreadMap:
    image: str
    structure: str
    is_typical: bool
    """Whether this image has the median spread, or else the largest."""
    spread: float
    panels: tuple[Panel, ...]


def spread_maps(data: Dataset, measurements: Sequence[Measurements], choose: Choice) -> Iterator[SpreadMap]:
    wanted: list[tuple[int, int, bool, float]] = []
    for structure, measured in enumerate(measurements[:_MOST_STRUCTURES]):
        if not len(measured.images) or measured.is_countable:  # a hundred small outlines make no map
            continue
        images = np.sort(measured.images[measured.images["spread"] > 0][["spread", "case"]], order="spread").tolist()
        chosen = images[len(images) // 2 :][:1]
        if len(images) > 2 and len(measurements) <= _MOST_WITH_TWO_MAPS:
            chosen.append(images[-1])
        wanted += [(number, structure, rank == 0, spread) for rank, (spread, number) in enumerate(chosen)]
    panels = {}
    for number in {number for number, *_ in wanted}:  # a case at a time, so that its label maps are unpacked once
        case, structures = data.cases[number], sorted({row[1] for row in wanted if row[0] == number})
        for drawn in map(choose, data.structure_masks(case, structures, MARGIN)):
            panels[number, drawn.structure] = tuple(_panels(Stack(case, drawn, Reference())))
    for number, structure, is_typical, spread in wanted:
        name = data.structures.names[structure]
        yield SpreadMap(data.cases[number].name, name, is_typical, spread, panels[number, structure])


def _panels(stack: Stack) -> Iterator[Panel]:
    if stack.local is None:
        return
    values = np.full(stack.drawn.masks.shape[1:], np.nan, np.float32)
    canonical = stack.orientation.apply(values)
    is_flat = canonical.ndim == 2 or stack.shape[0] == 1
    drawn_in = canonical[0] if is_flat and canonical.ndim == 3 else canonical
    drawn_in.squeeze()[tuple(stack.local[1].pixels.T)] = stack.local_spread()
    if is_flat:
        yield _panel("", _thickened(drawn_in), np.multiply(drawn_in.shape, stack.spacing[-2:]))
    else:
        yield from _sides(values, stack.grid)


def _sides(values: Floats, grid: Grid) -> Iterator[Panel]:
    """The surface as it is seen from six sides."""
    axial = np.ascontiguousarray(grid.slices(values, 0))
    lengths, on_surface = np.multiply(axial.shape, grid.slice_spacing(0)), ~np.isnan(axial)
    for label, (axis, from_far_end, is_mirrored) in _SIDES.items():
        flips = (axis,) * from_far_end
        nearest = np.flip(on_surface, flips).argmax(axis=axis, keepdims=True)
        seen = np.take_along_axis(np.flip(axial, flips), nearest, axis).squeeze(axis)
        yield _panel(label, seen[:, ::-1] if is_mirrored else seen, np.delete(lengths, axis))


def _thickened(values: Floats) -> Floats:
    """A line of single pixels would vanish in a large picture."""
    thick = ndimage.maximum_filter(np.nan_to_num(values, nan=-1), max(values.shape) // _CELLS_PER_STROKE or 1)
    return np.where(thick < 0, np.nan, thick)


def _panel(label: str, values: Floats, lengths: Floats) -> Panel:
    step = max(values.shape) // _LONGEST_SIDE + 1
    return Panel(label, values[::step, ::step].copy(), *lengths.tolist())
