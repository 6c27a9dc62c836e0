"""Images in and maps out, whatever their format. Code above `io` need not tell pictures from volumes."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from raterseg.arrays import Array
from raterseg.errors import counted, some
from raterseg.io.channels import ChannelFiles
from raterseg.io.grids import Grid
from raterseg.io.held import HeldImage
from raterseg.io.image import Image
from raterseg.io.pictures import image_pixels, numbered_channels, read_picture, write_png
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
    if isinstance(source, ChannelFiles):
        return _joined(source, lambda file: load_image(file, dimensions, apply_exif, spacing, reason))
    if dimensions == 3:
        return read_volume(source, with_channels=True)
    if is_volume(source):
        raise UnreadableError(source, f"is a folder or a volume, and {reason} 2D pictures")
    picture = read_picture(source, apply_exif)
    values = np.moveaxis(image_pixels(picture), -1, 0)
    is_named = len(picture.channels) == len(values) and picture.channels != numbered_channels(len(values))
    return Image(values, Grid.of_picture(values.shape[1:], spacing), picture.rotated, picture.channels * is_named)


def with_names(image: Image, names: tuple[str, ...], source: Source) -> Image:
    """The names that its data set declares, unless its file has some. A grey picture can stand for a colour one."""
    count = len(image.values)
    if image.channel_names or not names or (image.grid.dimensions == 2 and {count, len(names)} == {1, 3}):
        return image
    if count != len(names):
        declared = f"its data set names {len(names)} ({some(names, 12)})"
        raise UnreadableError(source, f"has {counted(count, 'channel')}, and {declared}. Make them agree")
    return replace(image, channel_names=names)


def _joined(source: ChannelFiles, load: Callable[[Path], Image]) -> Image:
    images: list[Image] = []
    for name, file in zip(source.names, source.files, strict=True):
        try:
            image = load(file)
        except UnreadableError as error:
            raise UnreadableError(source, f"the channel {name}, {file.name}: {error.cause}") from error
        if len(image.values) > 1:
            raise UnreadableError(source, f"the channel {name}, {file.name}, has several channels itself. Give one")
        if images and not _is_same_grid(image.grid, images[0].grid):
            grids = [each.grid if each.grid.dimensions == 3 else each.grid.shape[::-1] for each in (image, images[0])]
            raise UnreadableError(
                source,
                f"the channel {name}, {file.name}, has the grid {grids[0]}, and {source.names[0]} has {grids[1]}. "
                "Register and resample the channels to one grid",
            )
        images.append(image)
    values = np.concatenate([image.values for image in images])
    if values.ndim == 3 and len({image.values.dtype for image in images}) > 1:
        raise UnreadableError(source, "its channels' files have different bit depths. Save them alike")
    values = values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values
    return Image(values, images[0].grid, any(image.rotated for image in images), source.names)


def _is_same_grid(first: Grid, second: Grid) -> bool:
    """To within a tenth of a voxel, at the far corners too."""
    drift = np.abs(np.linalg.solve(first.affine, second.affine) - np.eye(first.dimensions + 1)) @ [*first.shape, 1]
    return first.shape == second.shape and bool(drift.max() < 0.1)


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
