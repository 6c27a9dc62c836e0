"""An image that has a file for each channel."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array
from raterseg.core.grids import Grid
from raterseg.core.image import Image, ImageSource
from raterseg.core.lattices import locate
from raterseg.core.sources import UnreadableError, split_suffix
from raterseg.io.nnunet import NUMBERED


@dataclass(frozen=True)
class ChannelFiles(ImageSource):
    paths: tuple[Path, ...]
    names: tuple[str, ...]
    is_stored = True

    @property
    def path(self) -> Path:  # type: ignore[override]
        return self.paths[0]

    @property
    def files(self) -> tuple[Path, ...]:
        return self.paths

    @property
    def named_after(self) -> Path:
        """The first file, less what marks it as one channel."""
        stem, suffix = split_suffix(self.path.name)
        match = NUMBERED.fullmatch(stem) or re.fullmatch(rf"(.+)[_.\- ]{re.escape(self.names[0])}", stem, re.IGNORECASE)
        return self.path.with_name(match[1] + suffix) if match else self.path

    def render(self) -> Array:
        raise UnreadableError(self, "is one of an image's several files, and a single picture is needed here")

    def image(self, load: Callable[[Path], Image]) -> Image:
        images: list[Image] = []
        for name, file in zip(self.names, self.files, strict=True):
            try:
                image = load(file)
            except UnreadableError as error:
                raise UnreadableError(self, f"the channel {name}, {file.name}: {error.cause}") from error
            if len(image.values) > 1:
                raise UnreadableError(self, f"the channel {name}, {file.name}, has several channels itself. Give one")
            if images and (image := _turned_like(image, images[0].grid)).grid != images[0].grid:
                grids = [
                    each.grid if each.grid.dimensions == 3 else each.grid.shape[::-1] for each in (image, images[0])
                ]
                raise UnreadableError(
                    self,
                    f"the channel {name}, {file.name}, has the grid {grids[0]}, and {self.names[0]} has {grids[1]}. "
                    "Register and resample the channels to one grid",
                )
            images.append(image)
        values = np.ascontiguousarray(np.concatenate([image.values for image in images]))
        if values.ndim == 3 and len({image.values.dtype for image in images}) > 1:
            raise UnreadableError(self, "its channels' files have different bit depths. Save them alike")
        values = values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values
        return Image(values, images[0].grid, any(image.rotated for image in images), self.names)


ImageFiles = Path | ChannelFiles


def _turned_like(image: Image, grid: Grid) -> Image:
    """On that grid if it has the same pixels, in any order and direction of axes, and otherwise as it is."""
    if grid.dimensions == 3 and (location := locate(image.grid, grid)) and location.fills(grid.shape):
        return replace(image, values=location.orientation.apply(image.values), grid=grid)
    return image
