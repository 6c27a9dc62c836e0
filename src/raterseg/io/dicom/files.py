"""DICOM files: their headers, their frames and single pictures."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from raterseg.core.arrays import Array, Floats
from raterseg.core.errors import RatersegError, brief, counted
from raterseg.core.limits import check_pixels
from raterseg.core.sources import UnreadableError, first_bytes

SIGNATURE = slice(128, 132)
_BARE_START = re.compile(rb"\x02\0[\0\1]\0|\x08\0[\0\5\x08\x12\x16]\0")
"""The first tag of a file without a preamble, as some planning systems write their structure sets."""
_PLANNING = ("RTDOSE", "RTIMAGE")
_LISTS = {"1.2.840.10008.5.1.4.1.1.481.3": "StructureSetROISequence", "1.2.840.10008.5.1.4.1.1.66.4": "SegmentSequence"}
"""What a structure set and a segmentation cannot be without, by their classes."""


@dataclass(frozen=True)
class References:
    """What a segmentation or a structure set says that it was drawn on."""

    series: frozenset[str] = frozenset()
    instances: frozenset[str] = frozenset()
    frames_of_reference: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Header:
    series: str
    series_label: str
    """Its modality and number, as a viewer lists it."""
    instance: str
    frame_of_reference: str
    frames: int
    """0 for a file without pixels, such as a report or a structure set."""
    has_position: bool
    patient: str
    is_image: bool
    """Not a segmentation, a dose or the like."""
    segments: dict[int, str]
    """The label of each segment, by its number. Empty unless the file is a segmentation (SEG)."""
    is_structure_set: bool
    roi_names: tuple[str, ...]
    drawn_on: References
    creator: str
    title: str


def is_dicom(path: Path) -> bool:
    try:
        start = first_bytes(path, SIGNATURE.stop)
    except UnreadableError:
        return False
    return start[SIGNATURE] == b"DICM" or bool(_BARE_START.match(start))


def read_header(path: Path) -> Header:
    with opened(path, pixels=False) as file:
        kind = file.get("SOPClassUID") or file.file_meta.get("MediaStorageSOPClassUID")
        if kind in _LISTS and _LISTS[kind] not in file:
            raise UnreadableError(path, "is truncated, or lacks its list of structures. Export it again")
        segments = {
            int(item.SegmentNumber): str(item.get("SegmentLabel") or f"segment-{item.SegmentNumber}").strip()
            for item in file.get("SegmentSequence", ())
            if item.SegmentNumber  # 0 is a label map's background
        }
        is_structure_set = "StructureSetROISequence" in file or file.get("Modality") == "RTSTRUCT"
        is_drawn = is_structure_set or bool(segments)
        return Header(
            series=str(file.get("SeriesInstanceUID") or ""),
            series_label=re.sub(r"[^A-Za-z0-9]", "", f"{file.get('Modality') or ''}{file.get('SeriesNumber') or ''}"),
            instance=str(file.get("SOPInstanceUID") or ""),
            frame_of_reference=str(file.get("FrameOfReferenceUID") or ""),
            frames=frame_count(file),
            has_position="ImagePositionPatient" in frame_attributes(file, 0, "PlanePositionSequence"),
            patient=str(file.get("PatientID") or ""),
            is_image=is_image(file),
            segments=segments,
            is_structure_set=is_structure_set,
            roi_names=tuple(_texts(_items([file], "StructureSetROISequence"), "ROIName")),
            drawn_on=_references(file) if is_drawn else References(),
            creator=_creator(file) if is_drawn else "",
            title=str(file.get("StructureSetLabel") or "").strip(),
        )


def read_dicom_picture(path: Path) -> tuple[Array, tuple[float, float] | None]:
    """With its spacing in the patient, if it has one. `ImagerPixelSpacing` is at the detector."""
    with opened(path, pixels=False) as file:
        if frame_count(file) != 1:
            raise UnreadableError(path, f"holds {counted(frame_count(file), 'frame')}, where one picture is needed")
        check_pixels(path, (file.Rows, file.Columns))
    with opened(path) as file:
        steps = np.array(frame_attributes(file, 0, "PixelMeasuresSequence").get("PixelSpacing") or (), float).ravel()
        has_spacing = len(steps) == 2 and ((steps > 0) & np.isfinite(steps)).all()
        return intensities(file, stored_frames(file)[0], 0), (float(steps[0]), float(steps[1])) if has_spacing else None


@contextmanager
def opened(path: Path, pixels: bool = True) -> Iterator[Any]:
    import pydicom

    is_bare = bool(_BARE_START.match(first_bytes(path, 4)))
    try:
        yield pydicom.dcmread(path, stop_before_pixels=not pixels, force=is_bare)
    except (RatersegError, MemoryError):
        raise
    except Exception as error:  # values are parsed on use, and each decoder has its own exceptions
        cause = f"a DICOM file that is damaged or cannot be decoded ({brief(error, last_line=True)})"
        raise UnreadableError(path, f"{cause}. Export it again" + ", without compression" * pixels) from error


def frame_count(file: Any) -> int:
    return int(file.get("NumberOfFrames") or 1) if "Rows" in file else 0


def is_image(file: Any) -> bool:
    return "Rows" in file and "SegmentSequence" not in file and file.get("Modality") not in _PLANNING


def frame_attributes(file: Any, frame: int, name: str) -> Any:
    """Where a frame's attributes of one kind stand: with the frame, with all frames, or at the top of the file."""
    for holder, index in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
        if file.get(holder) and (items := file.get(holder)[index].get(name)):
            return items[0]
    return file


def frame_geometry(path: Path, file: Any, frame: int) -> Floats:
    """As columns: the normal times the thickness, the steps to the next row and column, and the first pixel."""
    position = frame_attributes(file, frame, "PlanePositionSequence").get("ImagePositionPatient")
    orientation = frame_attributes(file, frame, "PlaneOrientationSequence").get("ImageOrientationPatient")
    measures = frame_attributes(file, frame, "PixelMeasuresSequence")
    if not (position and orientation and measures.get("PixelSpacing")):
        raise UnreadableError(path, "has no position, orientation or spacing, so it cannot be part of a volume")
    across, down = np.array(orientation, float).reshape(2, 3)
    row_step, column_step = map(float, measures.PixelSpacing)
    normal = np.cross(across, down) * float(measures.get("SliceThickness") or 1)
    return np.column_stack([normal, down * row_step, across * column_step, np.array(position, float)])


def stored_frames(file: Any) -> Array:
    from raterseg.io.dicom.codecs import decoded_pixels

    pixels = decoded_pixels(file)
    return pixels if frame_count(file) > 1 else pixels[None]


def intensities(file: Any, stored: Array, frame: int) -> Array:
    """In the modality's units, brighter being higher. Only plain 8 bits stay unsigned, and so are scaled to 1 later."""
    if file.PhotometricInterpretation == "PALETTE COLOR":
        from pydicom.pixels.processing import apply_color_lut

        return apply_color_lut(stored, file)
    if file.PhotometricInterpretation == "MONOCHROME1":
        stored = (-1 if file.PixelRepresentation else (1 << file.BitsStored) - 1) - stored
    rescale = frame_attributes(file, frame, "PixelValueTransformationSequence")
    slope, intercept = float(rescale.get("RescaleSlope") or 1), float(rescale.get("RescaleIntercept") or 0)
    if stored.dtype == np.uint8 and (slope, intercept) == (1, 0):
        return stored
    values = (stored * slope + intercept).astype(np.float32)
    whole = values.clip(-32768, 32767).astype(np.int16)
    return whole if np.array_equal(whole, values) else values


def _references(file: Any) -> References:
    spaces = _items([file], "ReferencedFrameOfReferenceSequence")
    series = _items([file], "ReferencedSeriesSequence")
    series += _items(_items(spaces, "RTReferencedStudySequence"), "RTReferencedSeriesSequence")
    instances = _items(series, "ReferencedInstanceSequence") + _items(series, "ContourImageSequence")
    return References(
        _texts(series, "SeriesInstanceUID"),
        _texts(instances + _items([file], "SourceImageSequence"), "ReferencedSOPInstanceUID"),
        _texts([file, *spaces], "FrameOfReferenceUID")
        | _texts(_items([file], "StructureSetROISequence"), "ReferencedFrameOfReferenceUID"),
    )


def _creator(file: Any) -> str:
    interpreters = _texts(_items([file], "RTROIObservationsSequence"), "ROIInterpreter")
    names = [file.get("ContentCreatorName")]
    if "StructureSetROISequence" in file:
        names += [*interpreters] * (len(interpreters) == 1) + [file.get("OperatorsName"), file.get("ReviewerName")]
    return str(next(filter(None, names), "")).replace("^", " ").strip()


def _items(holders: list[Any], sequence: str) -> list[Any]:
    return [item for holder in holders for item in holder.get(sequence) or ()]


def _texts(items: list[Any], name: str) -> frozenset[str]:
    return frozenset(str(item.get(name)) for item in items if item.get(name))
