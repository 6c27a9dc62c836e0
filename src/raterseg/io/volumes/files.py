"""A volume file of any format, with all its channels."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from raterseg.core.errors import RatersegError, brief
from raterseg.core.grids import Grid
from raterseg.core.image import Image
from raterseg.core.sources import NIFTI_SUFFIXES, VOLUME_SUFFIXES, UnreadableError, first_bytes
from raterseg.io.dicom.series import read_series
from raterseg.io.volumes.itk import read_itk_grid, read_itk_header, read_with_itk
from raterseg.io.volumes.nifti import count_nifti_channels, read_nifti, read_nifti_grid


def read_channels(path: Path) -> Image:
    """Layers and time points count as channels."""
    with _damage_explained(path):
        if path.is_dir() or not path.name.lower().endswith(VOLUME_SUFFIXES):
            volume = read_series(path)
        else:
            volume = read_nifti(path) if _is_nifti(path) else read_with_itk(path)
    values = volume.values
    if values.dtype.kind not in "uif":
        raise UnreadableError(path, f"holds {values.dtype} values. Give one channel of integers or floats")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise UnreadableError(path, "has NaN or infinite voxels. Replace them with numbers")
    kind = np.float32 if values.dtype.kind == "f" else values.dtype.newbyteorder("=")
    return Image(np.ascontiguousarray(values, kind), volume.grid)


def read_grid(path: Path) -> Grid:
    """Of a NIfTI, NRRD or MetaImage file, from its header alone."""
    with _damage_explained(path):
        return read_nifti_grid(path) if _is_nifti(path) else read_itk_grid(path)


def read_fields(path: Path) -> tuple[int, dict[str, str]]:
    """The number of channels and the named fields in the header of a NIfTI, NRRD or MetaImage file."""
    with _damage_explained(path):
        return (count_nifti_channels(path), {}) if _is_nifti(path) else read_itk_header(path)


def _is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(NIFTI_SUFFIXES)


@contextmanager
def _damage_explained(path: Path) -> Iterator[None]:
    if not path.is_dir():
        first_bytes(path, 1)
    try:
        yield
    except (RatersegError, MemoryError):
        raise
    except Exception as error:  # each reader has its own exceptions for a broken file
        cause = f"damaged or truncated ({brief(error, last_line=True)}). Copy or export it again"
        raise UnreadableError(path, cause) from error
