"""From an image as read to the network's input, the same way in training and prediction."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from raterseg.arrays import Array, Shape
from raterseg.io.grids import Grid, Volume
from raterseg.model.slicing import Slicing

SIZE_STEP = 32
"""The networks halve their input five times."""
_LUMINANCE = (0.299, 0.587, 0.114)
_FULL_SCALE = {"uint8": 255, "uint16": 65535}


@dataclass(frozen=True)
class Geometry:
    input_shape: Shape
    patch_scale: float | None = None
    """None: each image is resized to `input_shape`. Else it is scaled by this, and cut into such patches."""
    slicing: Slicing | None = None
    """For volumes, whose slices are always cut into patches, so that they keep a common spacing."""

    def __post_init__(self) -> None:
        sides_fit = len(self.input_shape) == 2 and all(side > 0 and side % SIZE_STEP == 0 for side in self.input_shape)
        if not sides_fit or not (self.patch_scale is None or 0 < self.patch_scale <= 1):
            raise ValueError(f"impossible input size {self.input_shape} or scale {self.patch_scale}")

    def working_shape(self, shape: Shape, grid: Grid | None = None) -> Shape:
        if self.patch_scale is None:
            return self.input_shape
        *slices, rows, columns = self.slicing.extent(grid) if self.slicing and grid else shape
        return *map(int, slices), *(max(round(side * self.patch_scale), 1) for side in (rows, columns))

    def shrink_slices(self, maps: Array, grid: Grid) -> Iterator[Tensor]:
        """Each slice of a volume `[..., D, H, W]`, upright and at the working size."""
        assert self.slicing
        shape = self.working_shape(grid.shape, grid)[1:]
        for plane in np.moveaxis(self.slicing.turn(grid).apply(maps), -3, 0):
            yield resize(torch.from_numpy(np.array(plane, np.float32, order="C")), shape)

    def shrink(self, maps: Tensor) -> Tensor:
        """`[..., H, W]` at the working size."""
        return resize(maps, self.working_shape((maps.shape[-2], maps.shape[-1])))


@dataclass(frozen=True)
class Preprocessing:
    geometry: Geometry
    mean: tuple[float, ...]
    """Per channel, of the training images, with 8 and 16 bits both scaled to 1."""
    std: tuple[float, ...]
    apply_exif: bool

    @property
    def channels(self) -> int:
        return len(self.mean)

    def standardise(self, images: Tensor) -> Tensor:
        mean, std = (images.new_tensor(values)[:, None, None] for values in (self.mean, self.std))
        return (images - mean) / std


def image_tensor(pixels: Array, channels: int, geometry: Geometry) -> Tensor:
    """Pixels `[H, W, 1 or 3]` to `[channels, h, w]` at the working size."""
    planes = [geometry.shrink(torch.from_numpy(plane.astype(np.float32))) for plane in np.moveaxis(pixels, -1, 0)]
    image = torch.stack(planes) / _FULL_SCALE.get(pixels.dtype.name, 1)
    if len(image) == 3 and channels == 1:
        return (image * image.new_tensor(_LUMINANCE)[:, None, None]).sum(dim=0, keepdim=True)
    return image.expand(channels, -1, -1)


def volume_tensor(volume: Volume, geometry: Geometry) -> Tensor:
    """Its slices `[D, h, w]` at the working size, from 0 to 1 in half precision."""
    assert geometry.slicing
    return torch.stack(
        [plane.half() for plane in geometry.shrink_slices(geometry.slicing.scaled(volume.voxels), volume.grid)]
    )


def resize(maps: Tensor, shape: Shape) -> Tensor:
    """Resize the last two axes bilinearly, averaging where they shrink."""
    if maps.shape[-2:] == shape:
        return maps
    shrinks = shape[0] < maps.shape[-2] or shape[1] < maps.shape[-1]
    flat = maps.reshape(-1, 1, *maps.shape[-2:])
    return F.interpolate(flat, shape, mode="bilinear", antialias=shrinks).view(*maps.shape[:-2], *shape)


def pad_to(maps: Tensor, shape: Shape) -> Tensor:
    """Repeat the last row and column of `[..., H, W]` until it is at least `shape`."""
    rows, columns = max(shape[0] - maps.shape[-2], 0), max(shape[1] - maps.shape[-1], 0)
    return F.pad(maps, (0, columns, 0, rows), "replicate") if rows or columns else maps
