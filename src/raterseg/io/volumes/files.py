"""A volume file of any format, with all its channels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from raterseg.core.errors import RatersegError, brief
from raterseg.core.grids import Grid
from raterseg.core.image import Image
from raterseg.core.sources import VOLUME_SUFFIXES, VOXEL_SUFFIXES, UnreadableError, first_bytes, split_suffix
from raterseg.io.dicom.series import is_series, read_series
from raterseg.io.volumes.itk import read_itk_grid, read_itk_header, read_with_itk
from raterseg.io.volumes.nifti import count_nifti_channels, read_nifti, read_nifti_grid
from raterseg.io.volumes.tiff_stacks import TIFF_SUFFIXES, read_stack, read_stack_header

_RAW_SUFFIXES = (".raw", ".zraw", ".raw.gz")


def is_volume_file(path: Path) -> bool:
    """Whether it is a NIfTI, Analyze, MGH, NRRD or MetaImage file."""
    name = path.name.lower()
    return name.endswith(VOLUME_SUFFIXES) or (name.endswith(VOXEL_SUFFIXES) and _has_header(path))


def is_voxel_file(path: Path) -> bool:
    """Whether it is the half of a volume that goes by its header's name."""
    name = path.name.lower()
    return name.endswith(_RAW_SUFFIXES) or (name.endswith(VOXEL_SUFFIXES) and _has_header(path))


def read_channels(path: Path) -> Image:
    """Layers and time points count as channels."""
    if path.is_dir() or not (_is_tiff(path) or is_volume_file(path)):
        if not is_series(path):
            first_bytes(path, 1)
        volume = read_series(path)
    else:
        with _damage_explained(path):
            volume = read_stack(path) if _is_tiff(path) else read_with_itk(path) if _is_itk(path) else read_nifti(path)
    values = volume.values
    if values.dtype.kind not in "uif":
        raise UnreadableError(path, f"holds {values.dtype} values. Give one channel of integers or floats")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise UnreadableError(path, "has NaN or infinite voxels. Replace them with numbers")
    kind = np.float32 if values.dtype.kind == "f" else values.dtype.newbyteorder("=")
    return replace(volume, values=np.ascontiguousarray(values, kind))


def read_grid(path: Path) -> Grid:
    """Of a volume file or a TIFF stack, from its header alone."""
    with _damage_explained(path):
        if _is_tiff(path):
            return read_stack_header(path)[0]
        return read_itk_grid(path) if _is_itk(path) else read_nifti_grid(path)


def read_fields(path: Path) -> tuple[int, dict[str, str]]:
    """The number of channels and the named fields in the header of a volume file or a TIFF stack."""
    with _damage_explained(path):
        if _is_tiff(path):
            return read_stack_header(path)[1], {}
        return read_itk_header(path) if _is_itk(path) else (count_nifti_channels(path), {})


def _is_tiff(path: Path) -> bool:
    return path.suffix.lower() in TIFF_SUFFIXES


def _is_itk(path: Path) -> bool:
    return path.suffix.lower() in (".nrrd", ".nhdr", ".mha", ".mhd")


def _has_header(path: Path) -> bool:
    stem, suffix = split_suffix(path.name)
    return path.with_name(stem + suffix.replace("img", "hdr").replace("IMG", "HDR")).exists()


@contextmanager
def _damage_explained(path: Path) -> Iterator[None]:
    first_bytes(path, 1)
    try:
        yield
    except (RatersegError, MemoryError):
        raise
    except Exception as error:  # each reader has its own exceptions for a broken file
        cause = f"damaged or truncated ({brief(error, last_line=True)}). Copy or export it again"
        raise UnreadableError(path, cause) from error
