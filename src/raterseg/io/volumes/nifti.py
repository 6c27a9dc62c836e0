"""NIfTI files, in and out, and the others that nibabel reads: two-file NIfTI, Analyze and FreeSurfer's MGH."""

import gzip
import logging
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from raterseg.core.arrays import Array, Floats, Shape
from raterseg.core.errors import argument, warn
from raterseg.core.grids import Grid
from raterseg.core.image import Image
from raterseg.core.limits import check_voxels
from raterseg.core.sources import NIFTI_SUFFIXES, UnreadableError, first_bytes
from raterseg.storage.output import replacing

_FASTEST_FIRST = [2, 1, 0, 3]
"""Reorders an affine's columns between the arrays' order of axes and the files'."""
_MILLIMETRES = {"meter": 1000, "micron": 0.001}
_NIFTI_1_HEADER = 348
_HARMLESS_SHEAR = 0.25
"""In voxels, at the far corner."""


def read_nifti(path: Path) -> Image:
    image = _load(path)
    grid = _grid(path, image)
    is_scaled = (image.dataobj.slope, image.dataobj.inter) != (1, 0)
    return Image(np.asarray(image.dataobj, np.float32 if is_scaled else None).T.reshape(-1, *grid.shape), grid)


def read_nifti_grid(path: Path) -> Grid:
    return _grid(path, _load(path))


def count_nifti_channels(path: Path) -> int:
    """From the first bytes alone, as it is asked of every mask, and nibabel takes as long as for a small file."""
    if not path.name.lower().endswith(NIFTI_SUFFIXES):
        return math.prod(_load(path).shape[3:])
    start = first_bytes(path, 4096)
    if path.suffix.lower() == ".gz":
        start = zlib.decompressobj(wbits=31).decompress(start, 80)
    for order in "<>":
        for header_size, kind, offset in ((_NIFTI_1_HEADER, "i2", 40), (540, "i8", 16)):
            if np.frombuffer(start, f"{order}i4", 1)[0] == header_size:
                count, *sides = np.frombuffer(start, order + kind, 8, offset).tolist()
                return math.prod(sides[3:count])
    return 1


def qform_of(grid: Grid) -> Floats | None:
    """A NIfTI header's second affine, which programs built on ITK often take in place of the first."""
    header = _stored_header(grid) if grid.nifti_header else None
    return _in_millimetres(header.get_qform(), header) if header and header["qform_code"] else None


def write_volume(path: Path, voxels: Array, grid: Grid) -> None:
    """Write `.nii.gz`, with any channels first. A grid that came from NIfTI keeps its header's geometry bit for bit."""
    import nibabel

    header = _stored_header(grid) if grid.nifti_header else _new_header(grid)
    header.set_intent("none")
    header["cal_min"] = header["cal_max"] = header["vox_offset"] = 0
    header["descrip"] = b""
    header.set_data_dtype(voxels.dtype)
    if math.prod(header.get_data_shape()) != voxels.size:  # only one of the two has channels
        header.set_data_shape(voxels.shape[::-1])
    kind: Any = nibabel.Nifti2Image if isinstance(header, nibabel.Nifti2Header) else nibabel.Nifti1Image
    image = kind(voxels.T.reshape(header.get_data_shape()), None, header)
    with replacing(path) as temporary, temporary.open("wb") as file, gzip.GzipFile("", "wb", 3, file, 0) as packed:
        image.to_stream(packed)


def spatial_shape(path: Path, sides: Shape, channels: int = 1) -> Shape:
    """The array's shape for a file's sides, which name the fastest axis first. Any further ones are channels."""
    if len(sides) < 2:
        raise UnreadableError(path, "has only one axis. Give a volume")
    check_voxels(path, (channels, *sides))
    return (*sides, 1)[:3][::-1]


def _load(path: Path) -> Any:
    import nibabel

    logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)  # it prints each header value that it mends
    try:
        image: Any = nibabel.load(path, mmap=False)
    except nibabel.filebasedimages.ImageFileError as error:
        raise UnreadableError(path, "damaged or truncated, or not NIfTI, Analyze or MGH. Export it again") from error
    if not Path(voxels := image.file_map["image"].filename).exists():
        raise UnreadableError(path, f"its voxels are in {Path(voxels).name}, which is missing. Put that beside it")
    return image


def _grid(path: Path, image: Any) -> Grid:
    header, shape = image.header, spatial_shape(path, tuple(map(int, image.shape)))
    if "sform_code" not in header:
        return Grid.of(path, shape, image.affine[:, _FASTEST_FIRST])
    return Grid.of(path, shape, _in_millimetres(image.affine, header), header.binaryblock)


def _in_millimetres(affine: Floats, header: Any) -> Floats:
    affine = affine[:, _FASTEST_FIRST]
    affine[:3] *= _MILLIMETRES.get(header.get_xyzt_units()[0], 1)
    return affine


def _stored_header(grid: Grid) -> Any:
    import nibabel

    is_first = len(grid.nifti_header or b"") == _NIFTI_1_HEADER
    return (nibabel.Nifti1Header if is_first else nibabel.Nifti2Header)(grid.nifti_header)


def _new_header(grid: Grid) -> Any:
    import nibabel

    header, affine = nibabel.Nifti1Header(), grid.affine[:, _FASTEST_FIRST]
    header.set_data_shape(grid.shape[::-1])
    header.set_qform(affine, "scanner")
    header.set_sform(affine, "scanner")
    header.set_xyzt_units("mm")
    drift = np.abs(np.linalg.solve(affine, header.get_qform()) - np.eye(4))[:3, :3] @ grid.shape[::-1]
    if drift.max() > _HARMLESS_SHEAR:
        # A qform cannot shear, and ITK would silently take it in place of the sform.
        header["qform_code"] = 0
        warn(
            "Slices that are sheared, as by a tilted gantry, fit only NIfTI's sform, so programs built on ITK will "
            f"not open these results. For those, give {argument('format', 'seg.nrrd')}."
        )
    return header
