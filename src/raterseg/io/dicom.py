"""DICOM: single pictures, series of slices, and segmentations (SEG)."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from raterseg.arrays import Array, Floats
from raterseg.errors import RatersegError, brief, counted
from raterseg.io.grids import Grid, affine_from_lps
from raterseg.io.image import Image
from raterseg.io.limits import check_pixels, check_voxels
from raterseg.io.names import is_system_file
from raterseg.io.sources import UnreadableError, first_bytes

SIGNATURE = slice(128, 132)
_LOSSLESS_JPEG = {
    "1.2.840.10008.1.2.4.57": "jpeg_decode",
    "1.2.840.10008.1.2.4.70": "jpeg_decode",
    "1.2.840.10008.1.2.4.80": "jpegls_decode",
    "1.2.840.10008.1.2.4.81": "jpegls_decode",
}
"""The transfer syntaxes that pydicom cannot decode without plug-ins, and the function of imagecodecs for each."""
_UNEVEN = 0.05
"""Of the distance between slices."""


@dataclass(frozen=True)
class Header:
    series: str
    frames: int
    """0 for a file without pixels, such as a report."""
    has_position: bool
    patient: str
    segments: dict[int, str]
    """The label of each segment, by its number. Empty unless the file is a segmentation."""
    source_series: str
    creator: str


def is_dicom(path: Path) -> bool:
    try:
        return first_bytes(path, SIGNATURE.stop)[SIGNATURE] == b"DICM"
    except UnreadableError:
        return False


def read_header(path: Path) -> Header:
    with _opened(path, pixels=False) as file:
        return Header(
            str(file.get("SeriesInstanceUID", "")),
            _frame_count(file),
            "ImagePositionPatient" in file,
            str(file.get("PatientID", "")),
            {
                int(item.SegmentNumber): str(item.get("SegmentLabel") or f"segment-{item.SegmentNumber}").strip()
                for item in file.get("SegmentSequence", ())
                if item.SegmentNumber  # 0 is a label map's background
            },
            next((str(item.SeriesInstanceUID) for item in file.get("ReferencedSeriesSequence", ())), ""),
            str(file.get("ContentCreatorName") or "").replace("^", " ").strip(),
        )


def read_dicom_picture(path: Path) -> Array:
    with _opened(path, pixels=False) as file:
        if _frame_count(file) != 1:
            raise UnreadableError(path, f"holds {counted(_frame_count(file), 'frame')}, where one picture is needed")
        check_pixels(path, (file.Rows, file.Columns))
    with _opened(path) as file:
        return _intensities(file, _stored_frames(file)[0], 0)


def read_series(location: Path) -> Image:
    """A folder of slices, or one file with all of them, in the order of their positions."""
    frames = _series_frames(location)
    _, _, first, shape = frames[0]
    if any(size != shape or not np.allclose(plane[:, 1:3], first[:, 1:3], atol=1e-3) for _, _, plane, size in frames):
        raise UnreadableError(location, "its slices differ in size or orientation. Remove those that do not belong")
    check_voxels(location, (len(frames), *shape))
    frames.sort(key=lambda frame: float(frame[2][:, 3] @ first[:, 0]))
    positions = np.array([plane[:, 3] for _, _, plane, _ in frames])
    step = (positions[-1] - positions[0]) / (len(frames) - 1) if len(frames) > 1 else first[:, 0]
    gaps, length = np.diff(positions, axis=0), np.linalg.norm(step)
    if not length or (np.linalg.norm(gaps - step, axis=1) > _UNEVEN * length).any():
        sizes = np.linalg.norm(gaps, axis=1)
        raise UnreadableError(
            location,
            f"its slices lie {sizes.min():.3g} to {sizes.max():.3g} mm apart, so some are missing or repeated. "
            "Export the series again",
        )
    indices: dict[Path, dict[int, int]] = {}
    for index, (path, number, _, _) in enumerate(frames):
        indices.setdefault(path, {})[number] = index
    slices: dict[int, Array] = {}
    for path, index_of in indices.items():
        with _opened(path) as file:
            slices |= {index_of[n]: _intensities(file, frame, n) for n, frame in enumerate(_stored_frames(file))}
    voxels = np.stack([slices.pop(index) for index in range(len(frames))])
    if voxels.ndim != 3:
        raise UnreadableError(location, "is in colour, and a volume needs one channel. Convert it to grey")
    affine = affine_from_lps(np.column_stack([step, first[:, 1:3]]), positions[0])
    return Image(voxels[None], Grid.of(location, voxels.shape, affine))


def read_segment(path: Path, number: int) -> list[Image]:
    """The frames of one segment, each with its own place in space."""
    with _opened(path, pixels=False) as file:
        check_voxels(path, (_frame_count(file), file.Rows, file.Columns))
    with _opened(path) as file:
        frames = []
        for index, pixels in enumerate(_stored_frames(file)):
            if file.SegmentationType == "LABELMAP":
                inside = pixels == number
            elif _group(file, index, "SegmentIdentificationSequence").ReferencedSegmentNumber == number:
                inside = pixels > file.get("MaximumFractionalValue", 1) / 2
            else:
                continue
            plane = _place(path, file, index)
            grid = Grid.of(path, (1, *inside.shape), affine_from_lps(plane[:, :3], plane[:, 3]))
            frames.append(Image(inside[None, None].view(np.uint8), grid))
        return frames


@contextmanager
def _opened(path: Path, pixels: bool = True) -> Iterator[Any]:
    import pydicom

    try:
        yield pydicom.dcmread(path, stop_before_pixels=not pixels)
    except (RatersegError, MemoryError):
        raise
    except Exception as error:  # values are parsed on use, and each decoder has its own exceptions
        raise UnreadableError(
            path, f"a DICOM file that is damaged or cannot be decoded ({brief(error, last_line=True)})"
        ) from error


def _series_frames(location: Path) -> list[tuple[Path, int, Floats, tuple[int, int]]]:
    """The file, the number within it, the place and the size of each slice."""
    paths = sorted(location.iterdir()) if location.is_dir() else [location]
    frames, series = [], set()
    for path in paths:
        if is_system_file(path.name) or path.is_dir() or not (is_dicom(path) or path.suffix.lower() == ".dcm"):
            continue
        try:
            with _opened(path, pixels=False) as file:
                if (count := _frame_count(file)) and "SegmentSequence" not in file:
                    check_voxels(path, (count, file.Rows, file.Columns))
                    series.add(file.get("SeriesInstanceUID"))
                    frames += [(path, n, _place(path, file, n), (file.Rows, file.Columns)) for n in range(count)]
        except UnreadableError as error:
            raise UnreadableError(
                location, f"{path.name}: {error.cause}" if path != location else error.cause
            ) from error
    if not frames:
        raise UnreadableError(location, "holds no DICOM images. Give the folder with the slices of one series")
    if len(series) > 1:
        raise UnreadableError(location, f"holds {len(series)} DICOM series. Put each in a folder of its own")
    return frames


def _frame_count(file: Any) -> int:
    return int(file.get("NumberOfFrames") or 1) if "Rows" in file else 0


def _group(file: Any, frame: int, name: str) -> Any:
    """Where a frame's attributes of one kind stand: with the frame, with all frames, or at the top of the file."""
    for holder, index in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
        if file.get(holder) and (items := file.get(holder)[index].get(name)):
            return items[0]
    return file


def _place(path: Path, file: Any, frame: int) -> Floats:
    """As columns: the steps to the next slice, row and column, and the position of the first pixel."""
    position = _group(file, frame, "PlanePositionSequence").get("ImagePositionPatient")
    orientation = _group(file, frame, "PlaneOrientationSequence").get("ImageOrientationPatient")
    measures = _group(file, frame, "PixelMeasuresSequence")
    if not (position and orientation and measures.get("PixelSpacing")):
        raise UnreadableError(path, "has no position, orientation or spacing, so it cannot be part of a volume")
    across, down = np.array(orientation, float).reshape(2, 3)
    row_step, column_step = map(float, measures.PixelSpacing)
    normal = np.cross(across, down) * float(measures.get("SliceThickness") or 1)
    return np.column_stack([normal, down * row_step, across * column_step, np.array(position, float)])


def _stored_frames(file: Any) -> Array:
    import pydicom

    count = _frame_count(file)
    if (decoder := _LOSSLESS_JPEG.get(file.file_meta.TransferSyntaxUID)) and file.SamplesPerPixel == 1:
        encoded = pydicom.encaps.generate_frames(file.PixelData, number_of_frames=count)
        frames = np.stack([getattr(imagecodecs, decoder)(frame) for frame in encoded])
        spare = 8 * frames.itemsize - file.BitsStored
        return (frames << spare).view(f"i{frames.itemsize}") >> spare if file.PixelRepresentation else frames
    return file.pixel_array if count > 1 else file.pixel_array[None]


def _intensities(file: Any, stored: Array, frame: int) -> Array:
    """In the modality's units, brighter being higher. Only plain 8 bits stay unsigned, and so are scaled to 1 later."""
    if file.PhotometricInterpretation == "PALETTE COLOR":
        from pydicom.pixels.processing import apply_color_lut

        return apply_color_lut(stored, file)
    if file.PhotometricInterpretation == "MONOCHROME1":
        stored = (-1 if file.PixelRepresentation else (1 << file.BitsStored) - 1) - stored
    rescale = _group(file, frame, "PixelValueTransformationSequence")
    slope, intercept = float(rescale.get("RescaleSlope") or 1), float(rescale.get("RescaleIntercept") or 0)
    if stored.dtype == np.uint8 and (slope, intercept) == (1, 0):
        return stored
    values = (stored * slope + intercept).astype(np.float32)
    whole = values.clip(-32768, 32767).astype(np.int16)
    return whole if np.array_equal(whole, values) else values
