"""Images and volume masks that were given as arrays, and are in no file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array
from raterseg.core.grids import Grid
from raterseg.core.image import Image, ImageSource
from raterseg.core.sources import UnreadableError
from raterseg.io.on_grid import OnGrid
from raterseg.io.pictures.files import write_image
from raterseg.io.volumes.nifti import write_volume


@dataclass(frozen=True, eq=False)
class HeldImage(ImageSource):
    """All its channels count: unlike in a bare array, none is taken for alpha."""

    held: Image
    path = None  # type: ignore[assignment]

    def render(self) -> Array:
        return np.moveaxis(self.held.values, 0, -1)

    def image(self, load: Callable[[Path], Image]) -> Image:
        return self.held


def save_image(stem: Path, image: Image) -> Path:
    """Give an image a file, so that a manifest can name it."""
    if image.grid.dimensions == 2:
        return write_image(stem, np.ascontiguousarray(np.moveaxis(image.values, 0, -1)))
    voxels = image.values if len(image.values) > 1 else image.values[0]
    write_volume(path := stem.with_name(stem.name + ".nii.gz"), voxels, image.grid)
    return path


class HeldMask(OnGrid):
    """Voxels in the order of their image's."""

    voxels: Array
    is_stored = False

    def __init__(self, voxels: Array, grid: Grid) -> None:
        super().__init__(None, grid)  # type: ignore[arg-type]
        object.__setattr__(self, "voxels", voxels.astype(np.uint8) if voxels.dtype == bool else voxels)

    def render(self) -> Array:
        if self.voxels.shape != self.grid.shape:
            raise UnreadableError(self, f"has the shape {self.voxels.shape}, and its image {self.grid.shape}")
        if self.voxels.dtype.kind not in "uif" or not np.isfinite(self.voxels).all():
            raise UnreadableError(self, "has NaN, infinite or other values than numbers. Give whole numbers")
        return self.voxels
