"""Volume files: NIfTI, NRRD, MetaImage and DICOM in, NIfTI out."""

import gzip
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from raterseg.arrays import Array, Shape
from raterseg.errors import RatersegError, brief
from raterseg.io import dicom
from raterseg.io.grids import Grid, affine_from_lps, locate, resample
from raterseg.io.image import Image
from raterseg.io.limits import check_voxels
from raterseg.io.output import replacing
from raterseg.io.sources import (
    NIFTI_SUFFIXES,
    PICTURE_SUFFIXES,
    VOLUME_SUFFIXES,
    Derived,
    Source,
    UnreadableError,
    first_bytes,
)

_FASTEST_FIRST = [2, 1, 0, 3]
"""Reorders an affine's columns between the arrays' order of axes and the files'."""
_MILLIMETRES = {"meter": 1000, "micron": 0.001}
_NIFTI_1_HEADER = 348
_LEAST_KEPT = 0.5


class GridError(UnreadableError):
    """A mask does not lie on its image's grid."""

    def __init__(self, path: Path, found: Grid, wanted: Grid) -> None:
        super().__init__(path, f"has {found}, but its image has {wanted}")
        self.found = found


def is_volume(source: Source) -> bool:
    """Whether it is anything but a single picture."""
    if not isinstance(source, Path):
        return isinstance(source, OnGrid)
    if source.name.lower().endswith(PICTURE_SUFFIXES):
        return False
    if source.name.lower().endswith(VOLUME_SUFFIXES) or source.is_dir():
        return True
    try:
        header = dicom.read_header(source)
    except UnreadableError:
        return False
    return header.frames > 1 or bool(header.segments)


def read_volume(source: Source) -> Image:
    if not isinstance(source, Path) or source.name.lower().endswith(PICTURE_SUFFIXES):
        raise UnreadableError(
            source, "has no place in space, and a volume is needed here. Give a NIfTI, NRRD, MetaImage or DICOM file"
        )
    if not source.is_dir():
        first_bytes(source, 1)
    try:
        if source.is_dir() or not source.name.lower().endswith(VOLUME_SUFFIXES):
            volume = dicom.read_series(source)
        else:
            volume = _read_nifti(source) if source.name.lower().endswith(NIFTI_SUFFIXES) else _read_with_itk(source)
    except (RatersegError, MemoryError):
        raise
    except Exception as error:  # each reader has its own exceptions for a broken file
        raise UnreadableError(source, f"damaged or truncated ({brief(error, last_line=True)})") from error
    voxels = volume.values
    if voxels.dtype.kind not in "uif":
        raise UnreadableError(source, f"holds {voxels.dtype} values. Give one channel of integers or floats")
    if voxels.dtype.kind == "f" and not np.isfinite(voxels).all():
        raise UnreadableError(source, "has NaN or infinite voxels. Replace them with numbers")
    kind = np.float32 if voxels.dtype.kind == "f" else voxels.dtype.newbyteorder("=")
    return Image(np.ascontiguousarray(voxels, kind), volume.grid)


def write_volume(path: Path, voxels: Array, grid: Grid) -> None:
    """Write `.nii.gz`. A grid that came from NIfTI keeps its header's geometry bit for bit."""
    import nibabel

    header: Any
    kind: Any = nibabel.Nifti1Image
    if grid.nifti_header:
        kind = kind if len(grid.nifti_header) == _NIFTI_1_HEADER else nibabel.Nifti2Image
        header = kind.header_class(grid.nifti_header)
        header.set_intent("none")
        header["cal_min"] = header["cal_max"] = header["vox_offset"] = 0
        header["descrip"] = b""
    else:
        header = kind.header_class()
        header.set_data_shape(grid.shape[::-1])
        header.set_qform(grid.affine[:, _FASTEST_FIRST], "scanner")
        header.set_sform(grid.affine[:, _FASTEST_FIRST], "scanner")
        header.set_xyzt_units("mm")
    header.set_data_dtype(voxels.dtype)
    image = kind(voxels.T.reshape(header.get_data_shape()), None, header)
    with replacing(path) as temporary, temporary.open("wb") as file, gzip.GzipFile("", "wb", 3, file, 0) as packed:
        image.to_stream(packed)


@dataclass(frozen=True)
class OnGrid(Derived):
    """A mask file, read on its image's grid whatever its own order and direction of axes."""

    path: Path
    grid: Grid
    segment: int | None = None
    """Its number, in a DICOM segmentation."""
    resample: bool = False
    ignore_geometry: bool = False

    def render(self) -> Array:
        if self.segment is not None:
            return self._from_frames(dicom.read_segment(self.path, self.segment))
        mask = read_volume(self.path)
        if (found := locate(mask.grid, self.grid)) and mask.values[0].size == np.prod(self.grid.shape):
            return np.ascontiguousarray(found[0].apply(mask.values[0]))
        if self.ignore_geometry and mask.grid.shape == self.grid.shape:
            return mask.values[0]
        return self._resampled(mask)

    def _from_frames(self, frames: list[Image]) -> Array:
        """Frames are placed by position, and the slices without one are empty."""
        voxels = np.zeros(self.grid.shape, np.uint8)
        for frame in frames:
            if found := locate(frame.grid, self.grid):
                voxels[found[1]] |= found[0].apply(frame.values[0])
            elif frame.values[0].any():
                return self._resampled(_stacked(self.path, frames))
        return voxels

    def _resampled(self, mask: Image) -> Array:
        if not self.resample:
            raise GridError(self.path, mask.grid, self.grid)
        voxels = resample(mask.values[0], mask.grid, self.grid)
        before, after = (
            np.count_nonzero(values) * abs(np.linalg.det(grid.affine))
            for values, grid in ((mask.values[0], mask.grid), (voxels, self.grid))
        )
        if after < _LEAST_KEPT * before:
            raise UnreadableError(
                self.path, f"resampling would lose most of it: it has {mask.grid}, and its image {self.grid}"
            )
        return voxels


def _stacked(path: Path, frames: list[Image]) -> Image:
    """Parallel frames as one volume, with empty slices where some are left out."""
    affine = frames[0].grid.affine
    depths = np.array([np.linalg.solve(affine, frame.grid.affine)[0, 3] for frame in frames])
    gaps = np.diff(np.sort(depths))
    step = min([1.0, *gaps[gaps > 0.01]])  # the slice thickness, unless frames lie closer
    affine[:, 3] += affine[:, 0] * depths.min()
    affine[:, 0] *= step
    indices = np.rint((depths - depths.min()) / step).astype(int)
    shape = (indices.max() + 1, *frames[0].grid.shape[1:])
    check_voxels(path, shape)
    voxels = np.zeros(shape, np.uint8)
    for index, frame in zip(indices, frames, strict=True):
        voxels[index] |= frame.values[0, 0]
    return Image(voxels[None], Grid.of(path, shape, affine))


def _three_axes(path: Path, sides: Shape, channels: int = 1) -> Shape:
    """The array's shape for a file's sides, which name the fastest axis first."""
    if len(sides) < 2 or max((channels, *sides[3:])) > 1:
        raise UnreadableError(path, "has several channels, layers or time points. Save each as a volume of its own")
    check_voxels(path, sides)
    return (*sides, 1)[:3][::-1]


def _read_nifti(path: Path) -> Image:
    import nibabel

    logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)  # it prints each header value that it mends
    image: Any = nibabel.load(path, mmap=False)
    shape = _three_axes(path, image.shape)
    is_scaled = (image.dataobj.slope, image.dataobj.inter) != (1, 0)
    voxels = np.asarray(image.dataobj, np.float32 if is_scaled else None).T.reshape(shape)
    affine = image.affine[:, _FASTEST_FIRST]
    affine[:3] *= _MILLIMETRES.get(image.header.get_xyzt_units()[0], 1)
    return Image(voxels[None], Grid.of(path, shape, affine, image.header.binaryblock))


def _read_with_itk(path: Path) -> Image:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    shape, axes = _three_axes(path, reader.GetSize(), reader.GetNumberOfComponents()), reader.GetDimension()
    steps, origin, used = np.eye(3), np.zeros(3), min(axes, 3)
    steps[:used, :used] = (np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing())[:used, :used]
    origin[:used] = reader.GetOrigin()[:used]
    voxels = SimpleITK.GetArrayFromImage(reader.Execute()).reshape(shape)
    return Image(voxels[None], Grid.of(path, shape, affine_from_lps(steps[:, ::-1], origin)))
