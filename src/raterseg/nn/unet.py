"""The network that every method is handed: an encoder and a light U-Net decoder, built from a spec."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from raterseg.nn.blocks import PerAxis, conv_block, convolution
from raterseg.nn.encoder import Adapter, Encoder, Pretraining, probe_encoder
from raterseg.nn.frozen_encoder import FROZEN_ENCODER, FrozenEncoder
from raterseg.nn.volume_encoder import Level, VolumeEncoder

_WIDTH_AT_STRIDE = {16: 96, 8: 64, 4: 48, 2: 16}


@dataclass(frozen=True)
class NetworkSpec:
    """All that it takes to build the network again. It is stored with the model."""

    dimensions: Literal[2, 3]
    channels: int
    encoder: str
    """A timm model, `FROZEN_ENCODER` or `VOLUME_ENCODER`."""
    strides: tuple[int, ...]
    """Of the encoder's levels that are used, from fine to coarse. In 3D, within the slices."""
    widths: tuple[int, ...]
    """Of the decoder at each of them. Empty for a method whose head decodes the encoder's features itself."""
    adapter: Adapter = "none"
    levels: tuple[Level, ...] = ()
    """Of a 3D encoder."""

    def __post_init__(self) -> None:
        if len(self.levels) != (len(self.widths) if self.dimensions == 3 else 0):
            raise ValueError("its levels are not those of its decoder")

    @property
    def is_frozen(self) -> bool:
        return self.encoder == FROZEN_ENCODER

    @property
    def cell(self) -> tuple[int, ...]:
        """The pixels along each axis that one of the finest features stands for."""
        return self.levels[0].stride if self.levels else (self.strides[0],) * 2

    @property
    def last_inputs(self) -> int:
        """The channels that enter the decoder's last block."""
        return self.widths[0] if self.levels else sum(self.widths[:2])

    @classmethod
    def default(cls, encoder: str, channels: int) -> "NetworkSpec":
        strides, adapter = probe_encoder(encoder, 16) if encoder != FROZEN_ENCODER else ((2, 4, 8, 16), "none")
        widths = tuple(_WIDTH_AT_STRIDE.get(stride, 16) for stride in strides)
        return cls(2, channels, encoder, strides, widths, adapter)


class UNet(nn.Module):
    """Images `[B, C, *spatial]` to features `[B, spec.widths[0], ...]` at the finest stride."""

    def __init__(self, spec: NetworkSpec, pretraining: Pretraining = False) -> None:
        super().__init__()
        self.spec, self.pretraining = spec, pretraining
        self.encoder = _encoder(spec, pretraining)
        skips, widths = self.encoder.widths[::-1], spec.widths[::-1]
        kernels: list[PerAxis] = [level.kernel for level in reversed(spec.levels)] or [3] * len(widths)
        self.laterals = nn.ModuleList(
            conv_block(skip, width, 1, dimensions=spec.dimensions) for skip, width in zip(skips, widths, strict=False)
        )
        # In 3D a level is added to the next, as a convolution of both side by side would take a third of the time.
        self.narrowing = nn.ModuleList(convolution(3, a, b, bias=False) for a, b in pairwise(widths) if spec.levels)
        self.blocks = nn.ModuleList(
            conv_block(width if spec.levels else coarser + width, width, kernel, dimensions=spec.dimensions)
            for coarser, width, kernel in zip([0, *widths], widths, kernels, strict=False)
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
            levels.append(block(self.join(levels, skip) if levels else skip))
        return levels

    def join(self, levels: Sequence[Tensor], skip: Tensor) -> Tensor:
        """The input of the block that follows these levels of the decoder."""
        if not self.narrowing:
            return joined(levels[-1], skip)
        return skip + F.interpolate(self.narrowing[len(levels) - 1](levels[-1]), skip.shape[2:])


def _encoder(spec: NetworkSpec, pretraining: Pretraining) -> VolumeEncoder | FrozenEncoder | Encoder:
    if spec.levels:
        return VolumeEncoder(spec.channels, spec.levels)
    if spec.is_frozen:
        return FrozenEncoder(spec.channels, spec.strides, pretraining)
    return Encoder(spec.encoder, spec.channels, spec.strides, pretraining, spec.adapter)


def resized(maps: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(maps, like.shape[2 - maps.ndim :], mode="bilinear" if maps.ndim == 4 else "trilinear")


def joined(coarser: Tensor, skip: Tensor) -> Tensor:
    return torch.cat([resized(coarser, skip), skip], dim=1)
