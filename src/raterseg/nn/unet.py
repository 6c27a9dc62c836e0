"""The network that every method is handed: an encoder and a light U-Net decoder, built from a spec."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from raterseg.nn.blocks import conv_block
from raterseg.nn.encoder import Adapter, Encoder, Pretraining, probe_encoder

_WIDTH_AT_STRIDE = {16: 96, 8: 64, 4: 48, 2: 16}


@dataclass(frozen=True)
class NetworkSpec:
    """All that it takes to build the network again. It is stored with the model."""

    dimensions: Literal[2]
    channels: int
    encoder: str
    """A timm model."""
    strides: tuple[int, ...]
    """Of the encoder's levels that are used, from fine to coarse."""
    widths: tuple[int, ...]
    """Of the decoder at each of them. Empty for a method whose head decodes the encoder's features itself."""
    adapter: Adapter = "none"

    @classmethod
    def default(cls, encoder: str, channels: int) -> "NetworkSpec":
        strides, adapter = probe_encoder(encoder, 16)
        widths = tuple(_WIDTH_AT_STRIDE.get(stride, 16) for stride in strides)
        return cls(2, channels, encoder, strides, widths, adapter)


class UNet(nn.Module):
    """Images `[B, C, H, W]` to features `[B, spec.widths[0], h, w]` at the finest stride."""

    def __init__(self, spec: NetworkSpec, pretraining: Pretraining = False) -> None:
        super().__init__()
        self.spec, self.encoder = spec, Encoder(spec.encoder, spec.channels, spec.strides, pretraining, spec.adapter)
        skips, widths = self.encoder.widths[::-1], spec.widths[::-1]
        self.laterals = nn.ModuleList(conv_block(skip, width, 1) for skip, width in zip(skips, widths, strict=False))
        self.blocks = nn.ModuleList(
            conv_block(coarser + width, width) for coarser, width in zip([0, *widths], widths, strict=False)
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.decode(self.encode(images))[-1]

    def encode(self, images: Tensor) -> list[Tensor]:
        """The encoder's features at the decoder's widths, from coarse to fine."""
        return [lateral(skip) for skip, lateral in zip(reversed(self.encoder(images)), self.laterals, strict=True)]

    def decode(self, skips: Sequence[Tensor]) -> list[Tensor]:
        """The decoder's features at each of these levels."""
        levels: list[Tensor] = []
        for skip, block in zip(skips, self.blocks, strict=False):
            levels.append(block(joined(levels[-1], skip) if levels else skip))
        return levels


def resized(maps: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(maps, like.shape[-2:], mode="bilinear")


def joined(coarser: Tensor, skip: Tensor) -> Tensor:
    return torch.cat([resized(coarser, skip), skip], dim=1)
