"""From an image to the network's input, alike in training and in prediction.

In between, every image is a stack of slices `[C, D, h, w]` at the working size. A picture has one slice.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial
from statistics import geometric_mean
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from raterseg.core.arrays import Array, Box, Floats, Shape
from raterseg.core.channels import channel_order
from raterseg.core.crops import Crop, slabs, whole_box
from raterseg.core.grids import Grid
from raterseg.core.image import Image
from raterseg.model.intensities import Intensities, is_ordered, window_of
from raterseg.model.settings import SIZE_STEP
from raterseg.nn.transfers import sent

PATCH_STEP = 4
"""The sides of a 3D patch are multiples of this."""
_LUMINANCE = (0.299, 0.587, 0.114)
_FULL_SCALE = {"uint8": 255, "uint16": 65535}
_FURTHEST = 8
"""Scanners differ by less than this factor in the mean side of a voxel, and units by more."""
_NEAR_ENOUGH = 1.3
"""Raters draw on the slices that they are given, so within this factor of the common distance those are kept."""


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
    """How many slices on each side a 2D network sees as further channels."""
    intensities: tuple[Intensities, ...]
    """For each channel, what becomes 0 and 1."""
    input_shape: tuple[int, ...]
    """With three sides for a 3D network."""
    patch_scale: float | None
    """None: each slice is resized to `input_shape`. Else it is scaled by this, and cut into such patches."""
    mean: tuple[float, ...]
    """Per channel of the network, over the training images."""
    std: tuple[float, ...]
    least_peak: float
    """Every training image has a value at least this high."""
    channel_names: tuple[str, ...] = ()
    """Empty where the training images named none."""
    slice_distance: float | None = None
    """Millimetres between the slices that a 3D network sees."""

    def __post_init__(self) -> None:
        step, sides = (SIZE_STEP, 2) if self.slice_distance is None else (PATCH_STEP, 3)
        sides_fit = len(self.input_shape) == sides and all(side > 0 and side % step == 0 for side in self.input_shape)
        if not sides_fit or not (self.patch_scale is None or 0 < self.patch_scale <= 1):
            raise ValueError(f"impossible input size {self.input_shape} or scale {self.patch_scale}")
        are_windows = all(map(is_ordered, self.intensities))
        distances = [*(self.spacing or ()), 1 if self.slice_distance is None else self.slice_distance]
        if not are_windows or self.plane not in range(3) or not min(distances) > 0:
            raise ValueError(f"impossible plane {self.plane}, spacing {self.spacing} or window {self.intensities}")
        if len(self.intensities) != self.channels or len(self.channel_names) not in (0, self.channels):
            raise ValueError("its intensities or names are not one for each channel")

    @property
    def network_channels(self) -> int:
        return self.channels * (1 + 2 * self.neighbours)

    @property
    def tile(self) -> Shape:
        """The part of a stack that the network answers for at once."""
        return (1, *self.input_shape)[-3:]

    @property
    def is_windowed(self) -> bool:
        return "bit-depth" not in self.intensities

    @property
    def working_spacing(self) -> tuple[float, ...]:
        """Millimetres along each axis of a volume's stack."""
        between, *within = self.spacing or (1, 1, 1)
        return self.slice_distance or between, *(step / (self.patch_scale or 1) for step in within)

    def extent(self, grid: Grid) -> Floats:
        """The rows and columns of a slice at the common spacing."""
        sides = np.array(grid.slice_shape(self.plane)[1:])
        return sides * grid.slice_spacing(self.plane)[1:] / self.spacing[1:] if self.spacing else sides

    def working_shape(self, grid: Grid) -> Shape:
        scale, slices = self.patch_scale, grid.slice_shape(self.plane)[0]
        ratio = grid.slice_spacing(self.plane)[0] / self.slice_distance if self.slice_distance else 1
        slices = slices if 1 / _NEAR_ENOUGH < ratio < _NEAR_ENOUGH else max(round(slices * ratio), 1)
        return slices, *(self.input_shape if scale is None else (max(round(x * scale), 1) for x in self.extent(grid)))

    def working_share(self, grid: Grid) -> float:
        """How many pixels one of the image's makes at the network's scale."""
        return math.prod(self.working_shape(grid)) / math.prod(grid.shape)

    def channel_order(self, names: tuple[str, ...], count: int) -> list[int]:
        """For each of the model's channels, an image's. Raises `ChannelError` if one is missing or extra."""
        is_named = bool(names and self.channel_names)
        has_colours = self.channels == 1 or "".join(name[0] for name in self.channel_names).lower() in ("", "rgb")
        if self.dimensions == 2 and {count, self.channels} <= {1, 3} and has_colours and not is_named:
            return list(range(count))  # grey and RGB convert into each other
        return channel_order(names, count, self.channel_names, self.channels)

    def ordered(self, image: Image) -> list[Array]:
        return [image.values[index] for index in self.channel_order(image.channel_names, len(image.values))]

    def stack(self, image: Image) -> Tensor:
        """Its slices, with intensities from about 0 to 1. Half precision is enough for a window."""
        grid, channels = image.grid, self.ordered(image)
        if self.is_windowed:
            windows = (window_of(channel, each) for channel, each in zip(channels, self.intensities, strict=True))
            parts = (
                self._resample(grid.slices(channel, self.plane), 0, grid, torch.half, partial(_windowed, window))[1]
                for channel, window in zip(channels, windows, strict=True)
            )
            return torch.stack(list(parts))
        return self._in_its_colours(self.resample(channels, grid).div_(_FULL_SCALE.get(image.values.dtype.name, 1)))

    def scaled(self, image: Tensor, whole: Tensor) -> Tensor:
        """The intensities that `stack` gives, of `[C, *spatial]`. `whole` is the image that it is a part of."""
        values = image.float()
        if not self.is_windowed:
            return self._in_its_colours(values / _FULL_SCALE.get(str(image.dtype).removeprefix("torch."), 1))
        windows = map(window_of, whole.detach().float().cpu().numpy(), self.intensities)
        return torch.stack([_windowed(window, each.clone()) for window, each in zip(windows, values, strict=True)])

    def spacing_problem(self, grid: Grid) -> str | None:
        """Why a volume cannot be brought to the model's spacing."""
        if not self.spacing:
            return None
        given = grid.slice_spacing(self.plane)
        if 1 / _FURTHEST < geometric_mean(given) / geometric_mean(self.spacing) < _FURTHEST:
            return None
        theirs, ours = ("×".join(f"{step:.4g}" for step in steps[::-1]) for steps in (given, self.spacing))
        return (
            f"has voxels of {theirs} {grid.unit}, and the model's are {ours}. Its spacing is probably in another unit, "
            "such as metres or micrometres. Write it in millimetres"
        )

    def resample(self, maps: Iterable[Array], grid: Grid) -> Tensor:
        """Channels or masks `[C, *spatial]` as a stack."""
        return torch.stack([self._resample(grid.slices(each, self.plane), 0, grid)[1] for each in maps])

    def resample_mask(self, mask: Crop, grid: Grid) -> Crop:
        """On the stack, from 0 to 255. Only the slices that it lies on are touched."""
        shape, (span, *_) = self.working_shape(grid), grid.box_in_slices(mask.box, self.plane)
        box = grid.stored_box((span, *whole_box(grid.slice_shape(self.plane)[1:])), self.plane)
        start, shares = self._resample(grid.slices(mask.within(box), self.plane), span.start, grid)
        box = slice(start, start + len(shares)), *whole_box(shape[1:])
        return Crop(shares.mul_(255).round_().byte().numpy(), box, shape).tight()

    def context(self, grid: Grid, index: int) -> list[int]:
        """The indices of the slices that make up one slice's input: it, between its neighbours."""
        reach = max(round(self.spacing[0] / grid.slice_spacing(self.plane)[0]), 1) if self.spacing else 1
        last = grid.slice_shape(self.plane)[0] - 1
        return [min(max(index + step * reach, 0), last) for step in range(-self.neighbours, self.neighbours + 1)]

    def cut(self, stack: Tensor | Array, grid: Grid, window: Box) -> Tensor:
        """The network's input `[network_channels, *input_shape]` for a tile of a stack, not yet standardised."""
        slices = window[0] if self.slice_distance else self.context(grid, window[0].start)
        return self.padded(stack[:, slices, *window[1:]])

    def padded(self, maps: Tensor | Array) -> Tensor:
        """From `[C, d, h, w]` to the network's size. A picture's border repeats, and a volume ends in zeros."""
        values = maps.float() if isinstance(maps, Tensor) else torch.from_numpy(np.array(maps, np.float32))
        values = values if self.slice_distance else values.flatten(0, 1)
        lacking = [side - given for side, given in zip(self.input_shape, values.shape[1:], strict=True)]
        sides = [each for count in reversed(lacking) for each in (0, count)]
        return F.pad(values, sides, "constant" if self.slice_distance else "replicate") if any(sides) else values

    def standardise(self, images: Tensor) -> Tensor:
        mean, std = self._statistics(images)
        return (images - mean) / std

    def unstandardise(self, images: Tensor) -> Tensor:
        mean, std = self._statistics(images)
        return images * std + mean

    def _in_its_colours(self, values: Tensor) -> Tensor:
        if len(values) == 3 and self.channels == 1:
            return (values * values.new_tensor(_LUMINANCE).view(3, *[1] * (values.ndim - 1))).sum(dim=0, keepdim=True)
        return values.expand(self.channels, *values.shape[1:])

    def _statistics(self, like: Tensor) -> list[Tensor]:
        both = sent(torch.tensor([self.mean, self.std], dtype=like.dtype), like.device)
        return list(both.view(2, -1, *[1] * len(self.input_shape)))

    def _resample(
        self,
        slices: Array,
        first: int,
        grid: Grid,
        dtype: torch.dtype = torch.float,
        prepare: Callable[[Tensor], Tensor] = lambda values: values,
    ) -> tuple[int, Tensor]:
        """From the image's slices that begin at `first` to the stack's that they touch, and where those begin."""
        (depth, *shape), given = self.working_shape(grid), grid.slice_shape(self.plane)[0]
        start, stop, weights = first, first + len(slices), None
        if depth != given:
            weights = slice_weights(given, depth)[:, start:stop]
            start, stop = touched(weights.T)
        stack = torch.zeros(stop - start, *shape, dtype=dtype)
        for span, *_ in slabs(whole_box(slices.shape), 4):
            part = resize(prepare(torch.from_numpy(np.array(slices[span], np.float32, order="C"))), tuple(shape))
            if weights is None:
                stack[span] = part
            else:
                low, high = touched(weights[:, span].T)
                stack[low - start : high - start] += torch.tensordot(weights[low:high, span], part, 1)
        return start, stack


@lru_cache(16)
def slice_weights(before: int, after: int) -> Tensor:
    """`[after, before]`: how much of each slice goes into each new one."""
    return resize(torch.eye(before), (after, before))


def touched(weights: Tensor) -> tuple[int, int]:
    """The range of the columns that have any weight."""
    columns = weights.any(dim=0).nonzero()
    return int(columns[0]), int(columns[-1]) + 1


def resize(maps: Tensor, shape: Shape) -> Tensor:
    """Resize the last two axes bilinearly, averaging where they shrink."""
    if maps.shape[-2:] == shape:
        return maps
    shrinks = shape[0] < maps.shape[-2] or shape[1] < maps.shape[-1]
    flat = maps.reshape(-1, 1, *maps.shape[-2:])
    return F.interpolate(flat, shape, mode="bilinear", antialias=shrinks).view(*maps.shape[:-2], *shape)


def _windowed(window: tuple[float, float], values: Tensor) -> Tensor:
    return values.sub_(window[0]).div_(window[1] - window[0]).clamp_(0, 1)
