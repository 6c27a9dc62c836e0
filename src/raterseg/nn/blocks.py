"""The layers that our networks are made of, for two or three spatial axes."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

PerAxis = int | tuple[int, ...] | list[int]


class _Pointwise3d(nn.Conv3d):
    """As a matrix product, since torch's own 1×1×1 convolution can lose the layout and slow all that follows."""

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input.movedim(1, -1), self.weight.flatten(1), self.bias).movedim(-1, 1)


def convolution(
    dimensions: int, inputs: int, outputs: int, kernel: PerAxis = 1, stride: PerAxis = 1, bias: bool = True
) -> nn.Conv2d | nn.Conv3d:
    """Padded, so that only the stride changes the size."""
    kernels, strides = ((each,) * dimensions if isinstance(each, int) else tuple(each) for each in (kernel, stride))
    in_3d = _Pointwise3d if {*kernels, *strides} == {1} else nn.Conv3d
    kind: Callable[..., nn.Conv2d | nn.Conv3d] = nn.Conv2d if dimensions == 2 else in_3d
    return kind(inputs, outputs, kernels, strides, tuple((side - 1) // 2 for side in kernels), bias=bias)


def batch_norm(dimensions: int, channels: int) -> nn.Module:
    return nn.BatchNorm2d(channels) if dimensions == 2 else nn.BatchNorm3d(channels)


def conv_block(
    inputs: int, outputs: int, kernel: PerAxis = 3, stride: PerAxis = 1, dimensions: int = 2
) -> nn.Sequential:
    return nn.Sequential(
        convolution(dimensions, inputs, outputs, kernel, stride, bias=False),
        batch_norm(dimensions, outputs),
        nn.ReLU(inplace=True),
    )


def average_pool(maps: Tensor, cell: PerAxis) -> Tensor:
    return (F.avg_pool2d if maps.ndim == 4 else F.avg_pool3d)(maps, cell)


def channels_last(maps: Tensor) -> Tensor:
    """The layout in which a CPU convolves quickest."""
    return maps.contiguous(memory_format=torch.channels_last if maps.ndim == 4 else torch.channels_last_3d)


def in_slices(function: Callable[[Tensor], Tensor], maps: Tensor) -> Tensor:
    """Apply a function of `[B, C, H, W]` to pictures, or to each slice of volumes."""
    if maps.ndim == 4:
        return function(maps)
    return function(maps.transpose(1, 2).flatten(0, 1)).unflatten(0, (-1, maps.shape[2])).transpose(1, 2)


def pooled(features: Tensor) -> Tensor:
    """`[B, 2C]`: each channel's mean, and its maximum, which keeps a small object from vanishing."""
    return torch.cat([features.flatten(2).mean(2), features.flatten(2).amax(2)], dim=1)
