"""The encoder and light U-Net decoder that all methods but TAB share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from raterseg.nn.encoder import Encoder, EncoderChoice

_WIDTH_AT_STRIDE = {16: 96, 8: 64, 4: 48, 2: 16}
SURE_OF_BACKGROUND = -4.0
"""A first logit. From even odds, BCE teaches all features to push the background down, and loses small objects."""


def conv_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def resized(maps: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(maps, like.shape[-2:], mode="bilinear")


class Readout(nn.Module):
    """Features to logits at full size. Each cell gives its own pixels' logits, so no convolution runs at that size."""

    def __init__(self, width: int, outputs: int, cell: int, start: float | Tensor) -> None:
        super().__init__()
        self.cell = cell
        self.smooth = nn.Conv2d(width, outputs, 1)
        self.detail = nn.Conv2d(width, outputs * cell**2, 1, bias=False)
        nn.init.zeros_(self.detail.weight)
        self.smooth.get_parameter("bias").detach()[:] = start

    def forward(self, features: Tensor) -> Tensor:
        detail = F.pixel_shuffle(self.detail(features), self.cell)
        return (resized(self.smooth(features), detail) + detail).float().contiguous()


class Backbone(nn.Module):
    """Images `[B, C, H, W]` to `outputs` maps of logits `[B, outputs, H, W]`, which begin near `start`."""

    def __init__(
        self, choice: EncoderChoice, channels: int, outputs: int, start: float | Tensor = SURE_OF_BACKGROUND
    ) -> None:
        super().__init__()
        self.encoder = Encoder(choice, channels, stride=16)
        self.strides = self.encoder.strides[::-1]
        self.widths = widths = [_WIDTH_AT_STRIDE.get(stride, 16) for stride in self.strides]
        skips = self.encoder.widths[::-1]
        self.laterals = nn.ModuleList(conv_block(skip, width, 1) for skip, width in zip(skips, widths, strict=True))
        self.blocks = nn.ModuleList(
            conv_block(coarser + width, width) for coarser, width in zip([0, *widths], widths, strict=False)
        )
        self.readout = Readout(widths[-1], outputs, self.strides[-1], start)

    def forward(self, images: Tensor) -> Tensor:
        return self.readout(self.decode(self.encode(images))[-1])

    def encode(self, images: Tensor) -> list[Tensor]:
        """The encoder's features at the decoder's widths, from coarse to fine."""
        return [lateral(skip) for skip, lateral in zip(reversed(self.encoder(images)), self.laterals, strict=True)]

    def decode(self, skips: Sequence[Tensor]) -> list[Tensor]:
        """The decoder's features at each of these levels."""
        levels: list[Tensor] = []
        for skip, block in zip(skips, self.blocks, strict=False):
            levels.append(block(joined(levels[-1], skip) if levels else skip))
        return levels


def joined(coarser: Tensor, skip: Tensor) -> Tensor:
    return torch.cat([resized(coarser, skip), skip], dim=1)
