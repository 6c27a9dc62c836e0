"""Images and volume masks that are in no file: arrays, and outlines on a stack."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array
from raterseg.core.grids import Grid
from raterseg.core.image import Image, ImageSource
from raterseg.core.objects import renumbered
from raterseg.core.sources import Derived, Source, UnreadableError
from raterseg.io.on_grid import OnGrid
from raterseg.io.pictures.files import read_image, write_image
from raterseg.io.regions import OnSlice, Painted, Region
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


def save_source(stem: Path, source: Source, numbered: bool = False) -> Path:
    """Give a file to pixels that are worked out, such as filled polygons, which are `numbered` if asked."""
    if numbered and isinstance(source, Derived) and source.shapes:
        numbers = renumbered(source.numbers()).astype(np.uint16)
        grid = source.grid if isinstance(source, OnGrid) else Grid.of_picture(numbers.shape)
        return save_image(stem, Image(numbers[None], grid))
    if isinstance(source, OnGrid):
        return save_image(stem, Image(source.render()[None], source.grid))
    return write_image(stem, read_image(source))


class PaintedStack(OnGrid):
    """Outlines that were drawn on the slices of a stack."""

    regions: Sequence[Region]
    is_stored = False

    def __init__(self, path: Path, grid: Grid, regions: Sequence[Region]) -> None:
        super().__init__(path, grid)
        object.__setattr__(self, "regions", regions)

    __eq__, __hash__ = object.__eq__, object.__hash__

    def render(self) -> Array:
        voxels = np.zeros(self.grid.shape, np.uint8)
        for region in self.regions:
            if not (isinstance(region, OnSlice) and 0 <= region.index < len(voxels)):
                cause = f"has an outline on none of its image's {len(voxels)} slices. Set its position in ImageJ"
                raise UnreadableError(self, cause)
            box, inside = region.fill(voxels.shape[1:])
            voxels[region.index][box][inside] = 1
        return voxels

    @property
    def shapes(self) -> int:
        slices = Counter(region.index for region in self.regions if isinstance(region, OnSlice))
        return max(slices.values(), default=0)

    def numbers(self) -> Array:
        """An outline goes on the object of the slice before that it shares most with, unless another shares more."""
        voxels, taken = np.zeros(self.grid.shape, np.int32), 0
        for index, plane in enumerate(voxels):
            outlines = [(each, True) for each in self.regions if isinstance(each, OnSlice) and each.index == index]
            own = Painted(self.path, plane.shape, tuple(outlines)).numbers()
            numbers, before = np.arange(len(outlines) + 1) + taken, voxels[index - 1] * (index > 0)
            pairs, shared = np.unique(np.stack([own, before])[:, (own > 0) & (before > 0)], axis=1, return_counts=True)
            for outline, number in pairs.T[np.argsort(-shared, kind="stable")].tolist():
                if numbers[outline] > taken and number not in numbers[1:]:
                    numbers[outline] = number
            plane[...], taken = numbers[own] * (own > 0), taken + len(outlines)
        return voxels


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
