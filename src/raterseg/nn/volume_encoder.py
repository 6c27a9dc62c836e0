"""The encoder of 3D networks. It is small and starts from random weights, as on a CPU many cheap steps win."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from raterseg.nn.blocks import PerAxis, channels_last, conv_block

VOLUME_ENCODER = "plain-3d"


@dataclass(frozen=True)
class Level:
    """One resolution of a 3D network. Each triple is for slices, rows and columns."""

    stride: tuple[int, int, int]
    """From the level before it."""
    kernel: tuple[int, int, int]
    """Thick slices are not mixed until the rows and columns are about as coarse."""
    width: int
    blocks: int
    """Residual convolutions, after the one that strides."""

    def __post_init__(self) -> None:
        if not (set(self.stride) <= {1, 2} and set(self.kernel) <= {1, 3} and self.width > 0 <= self.blocks):
            raise ValueError(f"impossible level {self}")


class VolumeEncoder(nn.Module):
    def __init__(self, channels: int, levels: Sequence[Level]) -> None:
        super().__init__()
        self.widths = [level.width for level in levels]
        # An even kernel is centred on the two voxels that become one, as the head needs at the finest level.
        first = [4 if stride == 2 else side for side, stride in zip(levels[0].kernel, levels[0].stride, strict=True)]
        kernels: list[PerAxis] = [first, *(level.kernel for level in levels[1:])]
        self.stages = nn.ModuleList(
            nn.Sequential(
                conv_block(inputs, level.width, kernel, level.stride, dimensions=3),
                *(_Residual(level) for _ in range(level.blocks)),
            )
            for inputs, level, kernel in zip([channels, *self.widths], levels, kernels, strict=False)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [images]
        for stage in self.stages:
            maps.append(stage(channels_last(maps[-1])))
        return maps[1:]


class _Residual(nn.Module):
    def __init__(self, level: Level) -> None:
        super().__init__()
        self.block = conv_block(level.width, level.width, level.kernel, dimensions=3)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.block(features)
