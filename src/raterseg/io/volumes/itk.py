"""NRRD and MetaImage files, through SimpleITK."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from raterseg.core.arrays import Array
from raterseg.core.grids import Grid, affine_from_lps
from raterseg.core.image import Image
from raterseg.io.volumes.nifti import spatial_shape

_ELSEWHERE = (b"datafile:", b"byteskip:", b"lineskip:")
"""Fields that put the voxels anywhere but right after the header."""


def read_with_itk(path: Path) -> Image:
    import SimpleITK

    reader = _reader(path)
    grid, components = _grid(path, reader), reader.GetNumberOfComponents()
    is_bytes = reader.GetPixelID() == SimpleITK.sitkUInt8 and reader.GetDimension() == 3
    if is_bytes and (voxels := _unpacked(path, grid)) is not None:
        return Image(voxels[None], grid)
    values = SimpleITK.GetArrayFromImage(reader.Execute()).reshape(-1, *grid.shape, components)
    return Image(np.moveaxis(values, -1, 0).reshape(-1, *grid.shape), grid)


def read_itk_grid(path: Path) -> Grid:
    return _grid(path, _reader(path))


def read_itk_header(path: Path) -> tuple[int, dict[str, str]]:
    """The number of channels, and the header's fields."""
    reader = _reader(path)
    fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    return reader.GetNumberOfComponents() * math.prod(reader.GetSize()[3:]), fields


def opens_in_itk(path: Path) -> bool:
    """It refuses a NIfTI file with only a sheared affine, and NIfTI-2."""
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    with suppress(RuntimeError):
        reader.ReadImageInformation()
        return True
    return False


def _unpacked(path: Path, grid: Grid) -> Array | None:
    """The usual NRRD mask, a gzip stream of bytes after the header. libdeflate is five times as quick as ITK."""
    if path.suffix.lower() != ".nrrd":
        return None
    with path.open("rb") as file:
        lines = [line.lower().replace(b" ", b"") for line in iter(lambda: file.readline().strip(), b"")]
        if b"encoding:gzip" not in lines or any(line.startswith(_ELSEWHERE) for line in lines):
            return None
        voxels = np.empty(math.prod(grid.shape), np.uint8)
        with suppress(imagecodecs.DeflateError):  # ITK says what is wrong
            if len(imagecodecs.gzip_decode(file.read(), out=voxels)) == len(voxels):
                return voxels.reshape(grid.shape)
    return None


def _reader(path: Path) -> Any:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _grid(path: Path, reader: Any) -> Grid:
    shape, axes = spatial_shape(path, reader.GetSize(), reader.GetNumberOfComponents()), reader.GetDimension()
    steps, origin, used = np.eye(3), np.zeros(3), min(axes, 3)
    steps[:used, :used] = (np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing())[:used, :used]
    origin[:used] = reader.GetOrigin()[:used]
    return Grid.of(path, shape, affine_from_lps(steps[:, ::-1], origin))
