"""What a clinician measures on a mask: its area or volume, its diameters, and ratios of them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from raterseg.core.arrays import Array, Floats, Mask
from raterseg.core.crops import Crop
from raterseg.core.grids import Grid
from raterseg.data.cases import Annotation, Case
from raterseg.data.dataset import Dataset
from raterseg.data.masks.structure_masks import StructureMasks
from raterseg.data.ratios import PICTURE_MEASURES, VOLUME_MEASURES, Ratio
from raterseg.metrics.overlap import ratio as divided
from raterseg.metrics.surface import bounding_box

Sizes = dict[str, float]
"""From a column's name, such as `volume_ml`, to its value."""

COUNT = "object_count"
_VOLUME_COLUMNS = tuple(name.replace("longest", "longest_in_slice") for name in VOLUME_MEASURES)
_ANGLES = np.radians(np.arange(180))
_CALIPERS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
"""A degree apart, so the widest falls short of the longest diameter by less than 0.004%."""


def measure_structures(
    masks: Iterable[Crop], names: Sequence[str], grid: Grid, ratios: Iterable[Ratio] = ()
) -> dict[str, Sizes]:
    """The sizes of each of one image's masks.

    A ratio stands with its numerator, and is NaN where the denominator is empty.
    """
    columns, rows = size_columns(grid), [measure_masks(mask.values[None], grid)[0].tolist() for mask in masks]
    sizes = {name: dict(zip(columns, row, strict=True)) for name, row in zip(names, rows, strict=True)}
    for ratio in ratios:
        if ratio.numerator in sizes and ratio.denominator in sizes:
            top, bottom = (sizes[name][ratio_column(ratio, grid)] for name in (ratio.numerator, ratio.denominator))
            sizes[ratio.numerator][ratio.name] = float(divided(np.array(top), np.array(bottom), np.nan))
    return sizes


class DrawnSizes(NamedTuple):
    """Of every mask of one structure on one image, without the masks."""

    indices: tuple[int, ...]
    annotations: tuple[Annotation, ...]
    columns: dict[str, Floats]

    @classmethod
    def of(cls, drawn: StructureMasks, grid: Grid) -> "DrawnSizes":
        columns = dict(zip(size_columns(grid), measure_masks(drawn.masks, grid).T, strict=True))
        return cls(drawn.indices, drawn.annotations, columns)


def measure_drawings(data: Dataset, case: Case, drawn: Iterable[StructureMasks]) -> list[dict[str, Floats]]:
    """For each of one image's structures, by column, a value for each of its masks."""
    sizes = {data.structures.names[masks.structure]: DrawnSizes.of(masks, case.grid) for masks in drawn}
    add_ratios(sizes, data.ratios, case.grid)
    return [measured.columns for measured in sizes.values()]


def add_ratios(sizes: Mapping[str, DrawnSizes], ratios: Iterable[Ratio], grid: Grid) -> None:
    """Give the numerator of each ratio a column for it."""
    for ratio in ratios:
        if ratio.numerator in sizes and ratio.denominator in sizes:
            top, bottom, column = sizes[ratio.numerator], sizes[ratio.denominator], ratio_column(ratio, grid)
            partners = [_same_drawing(mask, bottom.annotations) for mask in top.annotations]
            divisors = np.array([np.nan if row is None else bottom.columns[column][row] for row in partners])
            top.columns[ratio.name] = divided(top.columns[column], divisors, np.nan)


def _same_drawing(mask: Annotation, others: Sequence[Annotation]) -> int | None:
    """Which mask of another structure goes with this one: the same file, or else the only one by that rater."""
    theirs = [row for row, other in enumerate(others) if other.rater == mask.rater]
    same_file = [row for row in theirs if others[row] is mask]
    alike = [row for row in theirs if others[row].attributes == mask.attributes]
    return next((rows[0] for rows in (same_file, alike, theirs) if len(rows) == 1), None)


def measure_masks(masks: Mask, grid: Grid) -> Floats:
    """`[N, columns]` for masks `[N, *spatial]`, which may be cropped. An empty mask is 0 in all of `size_columns`.

    Separate parts are measured together. A diameter runs from edge to edge, so one pixel has the diameter of its
    spacing. The longest diameter of a volume lies within one slice, as in RECIST.
    """
    order = grid.canonical(grid.plane).order
    steps, size = grid.affine[:-1, order], pixel_size(grid)
    in_slice, thickness = np.linalg.norm(steps[:, -2:], axis=0), np.abs(steps).max(axis=1)
    sizes = np.zeros((len(masks), 2 + grid.dimensions))
    for row, mask in zip(sizes, masks, strict=True):
        box = mask[bounding_box(mask)].transpose(order)
        if box.size:
            ends = _row_ends(box.reshape(-1, *box.shape[-2:]))
            row[:2] = np.count_nonzero(box) * size, _longest_in_a_slice(ends, in_slice)
            row[2:] = np.ptp(ends[:, -grid.dimensions :] @ steps.T, axis=0) + thickness
    return sizes


def size_columns(grid: Grid) -> list[str]:
    """The area or volume, and then the diameters, each with its unit."""
    size, *diameters = _VOLUME_COLUMNS if grid.dimensions == 3 else PICTURE_MEASURES
    unit = "px" if grid.unit == "px" else "ml" if grid.dimensions == 3 else "mm2"
    return [f"{size}_{unit}", *(f"{name}_{grid.unit}" for name in diameters)]


def in_words(column: str) -> tuple[str, str]:
    """A column's name and its unit, for a reader. A ratio keeps its name, and has no unit."""
    if column == COUNT:
        return "number of objects", ""
    measure, _, unit = column.rpartition("_")
    if measure not in (*PICTURE_MEASURES, *_VOLUME_COLUMNS) or unit not in ("px", "mm", "mm2", "ml"):
        return column, ""
    *direction, noun = measure.split("_")
    return f"{'-'.join(direction)} {noun}".strip().replace("longest-", "longest "), unit.replace("2", "²")


def ratio_column(ratio: Ratio, grid: Grid) -> str:
    return size_columns(grid)[(VOLUME_MEASURES if grid.dimensions == 3 else PICTURE_MEASURES).index(ratio.measure)]


def pixel_size(grid: Grid) -> float:
    """The area or volume of a pixel, in the unit of the first of `size_columns`."""
    return abs(float(np.linalg.det(grid.affine[:-1, :-1]))) / (1000 if (grid.dimensions, grid.unit) == (3, "mm") else 1)


def _row_ends(slices: Mask) -> Array:
    """`[n, 3]` indices of each row's first and last pixel, slice after slice. Every extreme point is among them."""
    depth, row = np.nonzero(slices.any(axis=2))
    rows, ends = slices[depth, row], np.empty((len(row), 2, 3))
    ends[..., 0], ends[..., 1] = depth[:, None], row[:, None]
    ends[:, 0, 2], ends[:, 1, 2] = rows.argmax(axis=1), rows.shape[1] - 1 - rows[:, ::-1].argmax(axis=1)
    return ends.reshape(-1, 3)


def _longest_in_a_slice(ends: Array, spacing: Floats) -> float:
    """Feret's diameter, between the middles of the pixels' sides."""
    calipers, starts = _CALIPERS * spacing[:, None], np.flatnonzero(ends[1:, 0] != ends[:-1, 0]) + 1
    widest = np.zeros(len(_ANGLES))
    for start, stop in zip([0, *starts], [*starts, len(ends)], strict=True):
        along = ends[start:stop, 1:] @ calipers
        np.maximum(widest, along.max(axis=0) - along.min(axis=0), out=widest)
    return float((widest + np.abs(calipers).max(axis=0)).max())
