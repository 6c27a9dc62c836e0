"""What a clinician measures on a mask: its area or volume, its diameters, and ratios of them."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from raterseg.arrays import Array, Floats, Mask
from raterseg.data.ratios import PICTURE_MEASURES, VOLUME_MEASURES, Ratio
from raterseg.metrics.surface import bounding_box

Sizes = dict[str, float]
"""From a column's name, such as `volume_ml`, to its value."""

_ANGLES = np.radians(np.arange(180))
_CALIPERS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
"""A degree apart, so the widest falls short of the longest diameter by less than 0.004%."""
_THICK = 1.5
_AXIAL = np.array([[0.0, 0, -1], [0, -1, 0], [-1, 0, 0]])


def measure_structures(
    masks: Mask,
    names: Sequence[str],
    spacing: Sequence[float] | None = None,
    affine: Floats | None = None,
    ratios: Iterable[Ratio] = (),
) -> dict[str, Sizes]:
    """The sizes of each of one image's masks `[K, *spatial]`. A ratio stands with its numerator."""
    sizes = {name: measure_mask(mask, spacing, affine) for name, mask in zip(names, masks, strict=True)}
    for ratio in ratios:
        if ratio.numerator in sizes and ratio.denominator in sizes:
            sizes[ratio.numerator][ratio.name] = ratio_of(ratio, sizes[ratio.numerator], sizes[ratio.denominator])
    return sizes


def measure_mask(mask: Mask, spacing: Sequence[float] | None = None, affine: Floats | None = None) -> Sizes:
    """The columns of `size_columns`, all 0 for an empty mask. Separate parts are measured together.

    A diameter runs from edge to edge, so one pixel has the diameter of its spacing. The longest diameter of a
    volume lies within one slice, as in RECIST. See `voxel_steps` for `spacing` and `affine`.
    """
    columns = size_columns(mask.ndim, spacing is not None)
    box = mask[bounding_box(mask)]
    if not box.size:
        return dict.fromkeys(columns, 0.0)
    steps = voxel_steps(mask.ndim, spacing, affine)
    size = np.count_nonzero(box) * abs(np.linalg.det(steps)) / (1000 if mask.ndim == 3 else 1)
    if mask.ndim == 3:
        through = slice_axis(steps, mask.shape)
        box, steps = np.moveaxis(box, through, 0), steps[:, [through, *(a for a in range(3) if a != through)]]
    ends = _row_ends(box.reshape(-1, *box.shape[-2:]))
    extents = np.ptp(ends[:, -mask.ndim :] @ steps.T, axis=0) + np.abs(steps).max(axis=1)
    longest = _longest_in_a_slice(ends, np.linalg.norm(steps[:, -2:], axis=0))
    return dict(zip(columns, [float(size), longest, *extents.tolist()], strict=True))


def size_columns(dimensions: int, has_spacing: bool) -> list[str]:
    """The area or volume, and then the diameters, each with its unit. Volumes are always in millimetres."""
    if dimensions == 3:
        return ["volume_ml", *(f"{name}_mm" for name in VOLUME_MEASURES[1:])]
    area, unit = ("area_mm2", "mm") if has_spacing else ("area_px", "px")
    return [area, *(f"{name}_{unit}" for name in PICTURE_MEASURES[1:])]


def ratio_of(ratio: Ratio, numerator: Mapping[str, float], denominator: Mapping[str, float]) -> float:
    """NaN where the denominator is empty."""
    column = next(column for column in denominator if column.rpartition("_")[0] == ratio.measure)
    return numerator[column] / denominator[column] if denominator[column] else math.nan


def voxel_steps(dimensions: int, spacing: Sequence[float] | None = None, affine: Floats | None = None) -> Floats:
    """A column for each axis of the array: where one step along it leads.

    In a picture that is down and to the right. In a volume it is to the patient's right, anterior and superior, by
    the `affine`; without one, the slices are taken to be axial.
    """
    lengths = np.ones(dimensions) if spacing is None else np.asarray(spacing, float)
    if dimensions == 2:
        return np.diag(lengths)
    return _AXIAL * lengths if affine is None else np.asarray(affine, float)[:3, :3]


def slice_axis(steps: Floats, shape: Sequence[int]) -> int:
    """The axis through a volume's slices: the one with thick steps, or else the one nearest to head-to-foot."""
    lengths = np.linalg.norm(steps, axis=0)
    apart = np.where(np.array(shape) == 1, np.inf, lengths)
    return int(apart.argmax() if apart.max() > _THICK * sorted(apart)[1] else (np.abs(steps[2]) / lengths).argmax())


def _row_ends(slices: Mask) -> Array:
    """`[n, 3]` indices of each row's first and last pixel, slice after slice. Every extreme point is among them."""
    depth, row = np.nonzero(slices.any(axis=2))
    rows = slices[depth, row]
    columns = np.stack([rows.argmax(axis=1), rows.shape[1] - 1 - rows[:, ::-1].argmax(axis=1)], axis=1)
    return np.stack([depth.repeat(2), row.repeat(2), columns.ravel()], axis=1)


def _longest_in_a_slice(ends: Array, spacing: Floats) -> float:
    """Feret's diameter, between the middles of the pixels' sides."""
    calipers, starts = _CALIPERS * spacing[:, None], np.flatnonzero(np.diff(ends[:, 0])) + 1
    widest = np.max([np.ptp(points @ calipers, axis=0) for points in np.split(ends[:, 1:].astype(float), starts)], 0)
    return float((widest + np.abs(calipers).max(axis=0)).max())
