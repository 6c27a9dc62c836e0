"""Images in and maps out, whatever their format. Code above `io` need not tell pictures from volumes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array
from raterseg.core.channels import numbered_channels
from raterseg.core.errors import counted, some
from raterseg.core.grids import Grid
from raterseg.core.image import Image, ImageSource
from raterseg.core.sources import Source, UnreadableError
from raterseg.io.on_grid import OnGrid, is_volume, read_volume
from raterseg.io.pictures.files import image_pixels, read_picture, write_png
from raterseg.io.volumes.files import is_voxel_file
from raterseg.io.volumes.nifti import write_volume

__all__ = ["is_voxel_file", "load_image", "on_grid", "why_unread", "with_names", "write_map"]
_UNREAD = {
    ".eps .svg .wmf .emf .heic .heif .jxl .exr .xcf .cr2 .cr3 .nef .arw .dng": "Save it as PNG or TIFF",
    ".czi .nd2 .lif .lsm .oib .oir .vsi .ims .dm3 .dm4 .mrc .stk .btf": "Open it in Fiji, and save it as TIFF",
    ".svs .ndpi .scn .mrxs .qptiff": "Export the annotated regions as PNG or TIFF",
    ".npy .npz .mat .h5 .hdf5": "Save it as TIFF or NIfTI, or give the arrays to `dataset_from_arrays`",
    ".mnc .vtk .gipl .am .par .rec": "Convert it to NIfTI",
}


def why_unread(path: Path) -> str | None:
    """For a file that may well be an image or a mask, in a format that raterseg does not read."""
    fix = next((fix for suffixes, fix in _UNREAD.items() if path.suffix.lower() in suffixes.split()), None)
    return fix and f"raterseg does not read {path.suffix.lower()} files. {fix}"


def load_image(
    source: Source,
    dimensions: int,
    apply_exif: bool = True,
    spacing: tuple[float, float] | None = None,
    reason: str = "this model is for",
) -> Image:
    """`spacing` is for pictures whose files hold none. `reason` says why a volume will not do."""
    if isinstance(source, ImageSource):
        return source.image(lambda file: load_image(file, dimensions, apply_exif, spacing, reason))
    if dimensions == 3:
        return read_volume(source, with_channels=True)
    if is_volume(source, is_image=True):
        raise UnreadableError(source, f"is a folder or a volume, and {reason} 2D pictures")
    picture = read_picture(source, apply_exif)
    values = np.moveaxis(image_pixels(source, picture), -1, 0)
    is_named = len(picture.channels) == len(values) and picture.channels != numbered_channels(len(values))
    grid = Grid.of_picture(values.shape[1:], picture.spacing or spacing)
    return Image(values, grid, picture.rotated, picture.channels * is_named)


def with_names(image: Image, names: tuple[str, ...], source: Source) -> Image:
    """The names that its data set declares, unless its file has some. A grey picture can stand for a colour one."""
    count = len(image.values)
    if image.channel_names or not names or (image.grid.dimensions == 2 and {count, len(names)} == {1, 3}):
        return image
    if count != len(names):
        declared = f"its data set names {len(names)} ({some(names, 12)})"
        raise UnreadableError(source, f"has {counted(count, 'channel')}, and {declared}. Make them agree")
    return replace(image, channel_names=names)


def on_grid(mask: Source, grid: Grid) -> Source:
    """A mask, to be read on its image's grid."""
    return OnGrid(mask, grid) if grid.dimensions == 3 and isinstance(mask, Path) else mask


def write_map(folder: Path, name: str, values: Array, grid: Grid) -> Path:
    """A picture as PNG, and a volume as NIfTI."""
    if grid.dimensions == 3:
        write_volume(path := folder / f"{name}.nii.gz", values, grid)
    else:
        write_png(path := folder / f"{name}.png", values)
    return path
