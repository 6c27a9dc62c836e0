"""Images in and maps out, whatever their format. Code above `io` need not tell pictures from volumes."""

from pathlib import Path

import numpy as np

from raterseg.arrays import Array
from raterseg.io.grids import Grid
from raterseg.io.held import HeldImage
from raterseg.io.image import Image
from raterseg.io.pictures import image_pixels, read_picture, write_png
from raterseg.io.sources import Source, UnreadableError
from raterseg.io.volumes import OnGrid, is_volume, read_volume, write_volume


def load_image(
    source: Source,
    dimensions: int,
    apply_exif: bool = True,
    spacing: tuple[float, float] | None = None,
    reason: str = "this model is for",
) -> Image:
    """`spacing` is for pictures, whose files do not hold one. `reason` says why a volume will not do."""
    if isinstance(source, HeldImage):
        return source.image
    if dimensions == 3:
        return read_volume(source)
    if is_volume(source):
        raise UnreadableError(source, f"is a folder or a volume, and {reason} 2D pictures")
    picture = read_picture(source, apply_exif)
    values = np.moveaxis(image_pixels(picture), -1, 0)
    return Image(values, Grid.of_picture(values.shape[1:], spacing), picture.rotated)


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
