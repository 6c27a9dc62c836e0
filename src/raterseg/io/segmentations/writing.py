"""The formats that results can be written in, besides plain label maps."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

from raterseg.core.errors import RatersegError, argument, brief, counted, listed, unknown
from raterseg.core.grids import Grid
from raterseg.core.sources import Source, UnreadableError, bare_case, file_of, files_of, is_stored
from raterseg.io.dicom.series import image_file
from raterseg.io.segmentations.dicom_seg_writer import write_dicom_seg
from raterseg.io.segmentations.rtstruct_writer import write_rtstruct
from raterseg.io.segmentations.segment import Result
from raterseg.io.segmentations.slicer_writer import write_slicer
from raterseg.io.segmentations.source_series import LONGEST_TEXT, read_source

_DICOM_WRITERS = {"rtstruct": write_rtstruct, "dicom-seg": write_dicom_seg}
FORMATS = (*_DICOM_WRITERS, "seg.nrrd")


def check_format(
    format: str | None, images: Iterable[Source], names: Sequence[str], *, volumetric: bool, soft: bool = False
) -> None:
    """Before any work: whether masks of these structures, on these images, can be written in the format."""
    if format is None:
        return
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    chosen = argument("format", format)
    if soft:
        raise RatersegError(f"{chosen} holds no soft masks. Choose another method, or drop {argument('format')}.")
    if not volumetric and format != "dicom-seg":
        raise RatersegError(f"{chosen} is for volumes, and these are 2D pictures. Drop {argument('format')}.")
    is_dicom = format in _DICOM_WRITERS
    for name in names:
        if not name.isprintable() or (is_dicom and ("\\" in name or len(name.encode()) > LONGEST_TEXT)):
            limits = f"has at most {LONGEST_TEXT} characters and no backslash" if is_dicom else "is one line"
            raise RatersegError(f"{chosen} cannot hold the structure {name!r}, as a name there {limits}. Rename it.")
    if is_dicom and (problems := list(filter(None, map(_why_no_source, images)))):
        other = f"give {argument('format', 'seg.nrrd')}" if volumetric else f"drop {argument('format')}"
        raise listed(
            f"{chosen} refers to the DICOM images that the masks belong to, and cannot for "
            f"{counted(len(problems), 'image')}.",
            problems,
            f"Give the original DICOM files as the images, or {other}.",
        )


def write_result(stem: Path, format: str, result: Result, image: Source, grid: Grid) -> Path:
    """For a format and an image that have passed `check_format`."""
    image = _first_file(image)
    path = stem.with_name(stem.name + (".dcm" if format in _DICOM_WRITERS else ".seg.nrrd"))
    if format in _DICOM_WRITERS:
        assert isinstance(image, Path)
        try:
            # The libraries remark on each oddity in what is copied from the image, which is nothing to act on.
            with warnings.catch_warnings(action="ignore"):
                _DICOM_WRITERS[format](path, result, image, grid)
        except (AttributeError, ValueError) as error:  # highdicom's checks of the source images
            fix = f"Export it again, or give {argument('format', 'seg.nrrd')}"
            raise UnreadableError(image, f"no DICOM result can be made for it ({brief(error)}). {fix}") from error
    else:
        write_slicer(path, result, image if isinstance(image, Path) else None, grid)
    return path


def _first_file(image: Source) -> Source:
    return files_of(image)[0] if is_stored(image) and not bare_case(image) else image


def _why_no_source(image: Source) -> str | None:
    image = _first_file(image)
    if not isinstance(image, Path):
        return f"{file_of(image) or 'an array'}: has no image file"
    try:
        file = image_file(image)
    except UnreadableError:  # reported when it is read, while the other images go on
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return None if file and read_source(file) else f"{image}: is not DICOM"
    except UnreadableError as error:
        return str(error)
