"""Reading radiotherapy structure sets (RTSTRUCT): named regions of interest (ROIs), as contours in space.

Contours are placed by their coordinates. Their references to slices are often missing or wrong, and are not used.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from raterseg.core.arrays import Array, Floats
from raterseg.core.errors import argument, some
from raterseg.core.grids import Grid
from raterseg.core.sources import UnreadableError
from raterseg.io.dicom import files as dicom
from raterseg.io.segmentations.filling import Contour, OnSlices, contour_grid, on_slices
from raterseg.io.segmentations.segment import PRODUCER, Segment, Selection, keeping_last
from raterseg.io.volumes.placing import BEYOND, Placement

_CONTOUR_DATA = 0x30060050
_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR", "INTERPOLATED_PLANAR")
"""The last is not in the standard."""
_OPEN = ("POINT", "OPEN_PLANAR", "OPEN_NONPLANAR")
_FURTHEST = 1e6
"""In millimetres."""


@dataclass(frozen=True, eq=False)
class _Roi:
    segment: Segment
    contours: list[Contour]
    frame_of_reference: str
    """Empty unless the file has several, since a single one may be an anonymiser's."""
    unknown_types: frozenset[str]
    is_ours: bool


def list_rois(path: Path) -> tuple[Segment, ...]:
    """Without those that are only points or open lines, such as an isocentre."""
    return tuple(roi.segment for roi in _read_rois(path).values())


def read_rois(selection: Selection, placement: Placement) -> Array:
    rois, grid = _read_rois(placement.path), placement.grid
    voxels = np.zeros(grid.shape, np.uint8)
    for roi in (rois[number] for number in selection.numbers if rois[number].contours):
        _check_roi(roi, placement)
        placed = on_slices(roi.contours, grid)
        if placed and (roi.is_ours or not placed.skips_slices(grid)):
            _check_extent(placed, placement)
            placed.paint(voxels)
        elif placed and not placement.may_resample:
            raise UnreadableError(
                placement.path,
                f"the contours of '{roi.segment.name}' skip slices throughout. Interpolate them in the planning "
                f"system, or give {argument('resize_masks', True)}, which fills each gap from the nearest contour",
            )
        else:
            voxels |= _resampled(roi.contours, placement)
    return grid.spread(voxels)


def grid_around(paths: Sequence[Path]) -> Grid:
    """For structure sets without their image: the slices that they were drawn on, in pixels of a millimetre."""
    contours, errors = [], []
    for path in paths:
        try:
            contours += _all_contours(path)
        except UnreadableError as error:
            errors.append(error)
    if not contours:
        raise errors[0] if errors else UnreadableError(paths[0], "has no contours, and no image. Leave it out")
    return contour_grid(paths[0], contours, None)


def _check_roi(roi: _Roi, placement: Placement) -> None:
    name = roi.segment.name
    if roi.unknown_types:
        cause = f"'{name}' has contours of the unknown type {some(sorted(roi.unknown_types))}"
        raise UnreadableError(placement.path, f"{cause}. Export it with CLOSED_PLANAR contours")
    if roi.frame_of_reference not in ("", placement.grid.frame_of_reference):
        whose = (
            "another frame of reference than its image"
            if placement.grid.frame_of_reference
            else "one of several frames of reference"
        )
        raise UnreadableError(
            placement.path,
            f"'{name}' is drawn in {whose}. Give it the DICOM series that it was drawn on, or copy it to this series "
            "in the planning system",
        )


def _check_extent(placed: OnSlices, placement: Placement) -> None:
    if not placed.reaches_beyond:
        return
    everything = on_slices(_all_contours(placement.path), placement.grid)
    if everything and not everything.meets_image:
        raise UnreadableError(
            placement.path,
            f"all its contours lie outside its image, which has {placement.grid}. Give it the series it was drawn on",
        )
    placement.remarks.add(BEYOND)


def _resampled(contours: list[Contour], placement: Placement) -> Array:
    """Contours that lie between or across the image's slices are filled on their own."""
    grid = contour_grid(placement.path, contours, placement.grid)
    if not (placed := on_slices(contours, grid)):
        raise UnreadableError(
            placement.path, "its contours do not lie on parallel, evenly spaced planes. Export it on the image's slices"
        )
    voxels = np.zeros(grid.shape, np.uint8)
    placed.paint(voxels)
    return placement.resampled(voxels, grid)


def _all_contours(path: Path) -> list[Contour]:
    return [contour for roi in _read_rois(path).values() for contour in roi.contours]


@keeping_last
def _read_rois(path: Path) -> dict[int, _Roi]:
    with dicom.opened(path, pixels=False) as file:
        if "ROIContourSequence" not in file or _is_cut_short(file):
            raise UnreadableError(path, "a structure set that is truncated, or has no contours. Export it again")
        drawn: dict[int, list[Any]] = {}
        for item in file.ROIContourSequence:
            drawn.setdefault(int(item.ReferencedROINumber), []).extend(item.get("ContourSequence") or ())
        rois, spaces, is_ours = {}, _frames_of_reference(file), file.get("Manufacturer") == PRODUCER
        for item in file.StructureSetROISequence:
            number = int(item.ROINumber)
            name, items = str(item.get("ROIName") or "").strip() or f"roi-{number}", drawn.get(number, [])
            contours = [
                Contour(_points(path, name, part), part.ContourGeometricType == "CLOSEDPLANAR_XOR")
                for part in items
                if part.ContourGeometricType not in _OPEN
            ]
            if contours or not items:
                # We list a structure without contours only if it was found to be empty.
                is_blank = not (contours or is_ours)
                space = str(item.get("ReferencedFrameOfReferenceUID") or "")
                unknown = frozenset(str(part.ContourGeometricType) for part in items).difference(_CLOSED, _OPEN)
                rois[number] = _Roi(
                    Segment(number, name, is_blank=is_blank), contours, space * (space in spaces), unknown, is_ours
                )
        return rois


def _frames_of_reference(file: Any) -> set[str]:
    """Those of its ROIs, or else those that it lists, if they are several."""
    listed = {item.get("FrameOfReferenceUID") for item in file.get("ReferencedFrameOfReferenceSequence") or ()}
    used = {item.get("ReferencedFrameOfReferenceUID") for item in file.StructureSetROISequence}
    return next((found for found in (used - {None, ""}, listed - {None, ""}) if len(found) > 1), set())


def _is_cut_short(file: Any) -> bool:
    """pydicom takes a sequence that ends early for a shorter one."""
    element = file.get_item("ROIContourSequence")
    return bool(element.is_raw and len(element.value or b"") < element.length)


def _points(path: Path, name: str, item: Any) -> Floats:
    """In millimetres right, anterior and superior. Read from the bytes, as pydicom makes an object of each number."""
    element = item.get_item(_CONTOUR_DATA)
    text = (element and element.value) or b""
    try:
        numbers = np.array(text.strip(b"\0 ").split(b"\\"), float)
    except ValueError:
        numbers = np.empty(0)
    if not len(numbers) or len(numbers) % 3 or not (np.abs(numbers) < _FURTHEST).all():
        raise UnreadableError(path, f"a contour of '{name}' has missing or impossible coordinates. Export it again")
    return numbers.reshape(-1, 3) * [-1, -1, 1]
