"""Which segments a mask file has, and reading some of them."""

from pathlib import Path

from raterseg.core.arrays import Array
from raterseg.core.sources import DICOM_SUFFIXES, PICTURE_SUFFIXES
from raterseg.io.dicom import files as dicom
from raterseg.io.segmentations import channels, dicom_seg, rtstruct, slicer
from raterseg.io.segmentations.segment import Contents, Segment, Selection
from raterseg.io.volumes.files import is_volume_file, read_fields
from raterseg.io.volumes.placing import Placement
from raterseg.io.volumes.tiff_stacks import stack_pages

_READERS = {
    "dicom-seg": dicom_seg.read_segments,
    "rtstruct": rtstruct.read_rois,
    "seg.nrrd": slicer.read_segments,
    "channels": channels.read_segments,
}


def read_contents(path: Path) -> Contents | None:
    """None for a plain mask."""
    name = path.name.lower()
    if (name.endswith(PICTURE_SUFFIXES) and stack_pages(path)[0] != "Z") or path.is_dir():
        return None
    if name.endswith(PICTURE_SUFFIXES) or is_volume_file(path):
        count, fields = read_fields(path)
        if slicer.is_segmentation(path, fields):
            return Contents(path, "seg.nrrd", slicer.list_segments(path, count, fields))
        return Contents(path, "channels", channels.list_segments(path, count)) if count > 1 else None
    if not (name.endswith(DICOM_SUFFIXES) or dicom.is_dicom(path)):
        return None
    header = dicom.read_header(path)
    if header.is_structure_set:
        return Contents(path, "rtstruct", rtstruct.list_rois(path), header)
    segments = tuple(Segment(number, label) for number, label in header.segments.items())
    return Contents(path, "dicom-seg", segments, header) if segments else None


def read_selection(selection: Selection, placement: Placement) -> Array:
    return _READERS[selection.kind](selection, placement)
