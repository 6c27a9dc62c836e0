"""From an image to the network's input, and from its output back, alike in training and in prediction.

In between, every image is a stack of slices `[C, D, h, w]` at the working size. A picture has one slice.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from raterseg.arrays import Array, Floats, Shape, some_values
from raterseg.io.grids import Grid
from raterseg.io.image import Image
from raterseg.settings import SIZE_STEP

Intensities = Literal["bit-depth", "percentiles"] | tuple[float, float]
_LUMINANCE = (0.299, 0.587, 0.114)
_FULL_SCALE = {"uint8": 255, "uint16": 65535}


@dataclass(frozen=True)
class Preprocessor:
    dimensions: Literal[2, 3]
    """Of the images, as are the channels."""
    channels: int
    apply_exif: bool
    plane: int
    """The slices are axial (0), coronal (1) or sagittal (2)."""
    spacing: tuple[float, float, float] | None
    """Millimetres to a slice's neighbours, between rows and between columns. None keeps each image's pixels."""
    neighbours: int
    """How many slices on each side the network sees as further channels."""
    intensities: Intensities
    """What becomes 0 and 1: the range of 8 or 16 bits, each image's usual range (as for MR), or a fixed window."""
    input_shape: tuple[int, int]
    patch_scale: float | None
    """None: each slice is resized to `input_shape`. Else it is scaled by this, and cut into such patches."""
    mean: tuple[float, ...]
    """Per channel of the network, over the training images."""
    std: tuple[float, ...]
    least_peak: float
    """Every training image has a value at least this high."""

    def __post_init__(self) -> None:
        sides_fit = all(side > 0 and side % SIZE_STEP == 0 for side in self.input_shape)
        if not sides_fit or not (self.patch_scale is None or 0 < self.patch_scale <= 1):
            raise ValueError(f"impossible input size {self.input_shape} or scale {self.patch_scale}")
        is_window = isinstance(self.intensities, str) or self.intensities[0] < self.intensities[1]
        if not is_window or self.plane not in range(3) or not min(self.spacing or [1]) > 0:
            raise ValueError(f"impossible plane {self.plane}, spacing {self.spacing} or window {self.intensities}")

    @property
    def network_channels(self) -> int:
        return self.channels * (1 + 2 * self.neighbours)

    def extent(self, grid: Grid) -> Floats:
        """The rows and columns of a slice at the common spacing."""
        sides = np.array(grid.slice_shape(self.plane)[1:])
        return sides * grid.slice_spacing(self.plane)[1:] / self.spacing[1:] if self.spacing else sides

    def working_shape(self, grid: Grid) -> Shape:
        scale, slices = self.patch_scale, grid.slice_shape(self.plane)[0]
        return slices, *(self.input_shape if scale is None else (max(round(x * scale), 1) for x in self.extent(grid)))

    def stack(self, image: Image) -> Tensor:
        """Its slices, with intensities from about 0 to 1. Half precision is enough for a window."""
        if self.intensities == "bit-depth":
            stack = self.resample(image.values, image.grid) / _FULL_SCALE.get(image.values.dtype.name, 1)
        else:
            stack = torch.cat([self.resample(self._windowed(x)[None], image.grid, torch.half) for x in image.values])
        if len(stack) == 3 and self.channels == 1:
            return (stack * stack.new_tensor(_LUMINANCE).view(3, 1, 1, 1)).sum(dim=0, keepdim=True)
        return stack.expand(self.channels, -1, -1, -1)

    def resample(self, maps: Array, grid: Grid, dtype: torch.dtype = torch.float) -> Tensor:
        """Channels or masks `[C, *spatial]` as a stack."""
        slices = grid.slices(maps, self.plane)
        stack = torch.empty(len(maps), *self.working_shape(grid), dtype=dtype)
        for index in np.ndindex(slices.shape[:2]):
            stack[index] = resize(torch.from_numpy(np.array(slices[index], np.float32, order="C")), stack.shape[2:])
        return stack

    def context(self, grid: Grid, index: int) -> list[int]:
        """The indices of the slices that make up one slice's input: it, between its neighbours."""
        reach = max(round(self.spacing[0] / grid.slice_spacing(self.plane)[0]), 1) if self.spacing else 1
        last = grid.slice_shape(self.plane)[0] - 1
        return [min(max(index + step * reach, 0), last) for step in range(-self.neighbours, self.neighbours + 1)]

    def inputs(self, stack: Tensor, grid: Grid, indices: Iterable[int]) -> Tensor:
        """What the network takes for these slices, `[N, network_channels, h, w]`."""
        return self.standardise(torch.stack([stack[:, self.context(grid, i)].flatten(0, 1) for i in indices]).float())

    def standardise(self, images: Tensor) -> Tensor:
        mean, std = (images.new_tensor(values)[:, None, None] for values in (self.mean, self.std))
        return (images - mean) / std

    def unstandardise(self, images: Tensor) -> Tensor:
        return images * torch.tensor(self.std)[:, None, None] + torch.tensor(self.mean)[:, None, None]

    def restore(self, logits: Tensor, grid: Grid) -> Floats:
        """A stack of logits as probabilities `[K, *spatial]` on the image's grid."""
        restored = np.empty((len(logits), *grid.shape), np.float32)
        slices = grid.slices(restored, self.plane)
        # Logits vary smoothly across an edge, where probabilities would enlarge into steps.
        for index, maps in enumerate(logits.unbind(1)):
            slices[:, index] = resize(maps.float(), slices.shape[2:]).numpy()
        return torch.from_numpy(restored).sigmoid_().numpy()

    def _windowed(self, channel: Array) -> Array:
        low, high = usual_range(some_values(channel)) if isinstance(self.intensities, str) else self.intensities
        values = channel.astype(np.float32)
        values -= low
        values /= high - low
        return values.clip(0, 1, out=values)


def usual_range(values: Array) -> tuple[float, float]:
    """From the 0.5th to the 99.5th percentile, and half as far again on each side, so that little is cut off."""
    low, high = np.percentile(values, [0.5, 99.5]).tolist()
    margin = (high - low) / 2 or float(values.max()) - float(values.min()) or 1.0
    return low - margin, high + margin


def resize(maps: Tensor, shape: Shape) -> Tensor:
    """Resize the last two axes bilinearly, averaging where they shrink."""
    if maps.shape[-2:] == shape:
        return maps
    shrinks = shape[0] < maps.shape[-2] or shape[1] < maps.shape[-1]
    flat = maps.reshape(-1, 1, *maps.shape[-2:])
    return F.interpolate(flat, shape, mode="bilinear", antialias=shrinks).view(*maps.shape[:-2], *shape)
