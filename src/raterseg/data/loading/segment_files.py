"""Which mask files name their structures, and whether those in DICOM belong to their images."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from raterseg.core.errors import counted, some
from raterseg.core.sources import UnreadableError
from raterseg.data.manifest import Row
from raterseg.io.dicom.files import Header
from raterseg.io.dicom.series import image_header
from raterseg.io.on_grid import is_volume
from raterseg.io.segmentations.dicom_seg import FlatSegments
from raterseg.io.segmentations.reading import read_contents
from raterseg.io.segmentations.segment import Contents


def open_segment_files(rows: Sequence[Row]) -> tuple[list[Row], dict[Row, Contents], list[str]]:
    """The rows, with a problem on those that cannot be used; what is in the others' files; and notes."""
    contents_of, header_of = cache(read_contents), cache(image_header)
    result, files, strays = [], dict[Row, Contents](), []
    for row in rows:
        try:
            contents = contents_of(row.mask) if isinstance(row.mask, Path) and not row.problem else None
            if contents and contents.header and isinstance(row.image, Path) and (image := header_of(row.image)):
                strays += [row.mask_name] * _is_stray(contents.path, contents.header, image)
        except UnreadableError as error:
            result.append(replace(row, problem=error.cause))
            continue
        result.append(row)
        files |= {row: contents} if contents else {}
    note = (
        f"The series and the frame of reference named in {counted(len(set(strays)), 'mask')} "
        f"({some(dict.fromkeys(strays))}) are not the image's. Check that each was drawn on its image."
    )
    return result, files, [note] if strays else []


def on_its_image(row: Row, contents: Contents) -> Row:
    """A DICOM segmentation of a picture that has no place in space, such as a radiograph, is a picture too."""
    if not (contents.kind == "dicom-seg" and contents.header and row.segment) or is_volume(row.image):
        return row
    image = image_header(row.image) if isinstance(row.image, Path) else None
    if contents.header.has_position and (not isinstance(row.image, Path) or (image and image.has_position)):
        return row
    return replace(row, mask=FlatSegments(contents.path, row.segment, image.instance if image else ""))


def _is_stray(path: Path, mask: Header, image: Header) -> bool:
    """Whether it names another series. That can come of anonymising, but not together with another patient."""
    named = mask.drawn_on
    if image.series in named.series or image.instance in named.instances:
        return False
    is_elsewhere = image.frame_of_reference not in named.frames_of_reference
    if mask.patient and image.patient and mask.patient != image.patient and (is_elsewhere or named.series):
        raise UnreadableError(
            path, "was drawn on another series, of another patient ID. Give it the series that it was drawn on"
        )
    return is_elsewhere and bool(named.series or named.frames_of_reference)
