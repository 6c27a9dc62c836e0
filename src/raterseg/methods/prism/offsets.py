"""prism's branch: how a style departs from the consensus."""

import torch
from torch import Tensor, nn

from raterseg.nn.blocks import average_pool, batch_norm, channels_last, conv_block, convolution
from raterseg.nn.losses import per_pixel
from raterseg.nn.unet import resized

_DOUBT_SCALE = 4.0


class OffsetBranch(nn.Module):
    """`describe` runs once per image. All that a style costs is one modulated 1×1 layer on its result."""

    def __init__(self, inputs: int, structures: int, width: int, vector_size: int, dimensions: int) -> None:
        super().__init__()
        self.structures, self.width = structures, width
        self.mix = nn.Sequential(
            conv_block(inputs + structures, width, 1, dimensions=dimensions),
            convolution(dimensions, width, width, 3, bias=False),
            batch_norm(dimensions, width),
        )
        # From a style vector: a shift per channel, a scale per channel and structure, and a level and a gain.
        self.parts = [width, structures * width, structures, structures]
        self.modulation = nn.Linear(vector_size, sum(self.parts))
        # At first, a vector's first number is the level, and that is the whole offset.
        shift, scale, level, gain = self.modulation.weight.detach().split(self.parts)
        for part in (scale, level, gain, self.modulation.bias.detach()):
            part.zero_()
        shift.normal_(std=0.25 / vector_size**0.5)
        level[:, 0] = 0.5

    def describe(self, features: Tensor, consensus: Tensor) -> Tensor:
        """`[B, width, ...]`, at the size of `features`."""
        cell = [fine // coarse for fine, coarse in zip(consensus.shape[2:], features.shape[2:], strict=True)]
        squashed = channels_last((average_pool(consensus, cell) / _DOUBT_SCALE).tanh())
        return self.mix(torch.cat([features, 2 * squashed], dim=1))

    def forward(self, described: Tensor, consensus: Tensor, vectors: Tensor, trust: Tensor | None = None) -> Tensor:
        """Logits `[N, K, *spatial]` for N descriptions and their consensus, in the styles of `[N or 1, D]`.

        `trust` `[K]` scales the offsets.
        """
        shift, scale, level, gain = self.modulation(vectors).float().split(self.parts, dim=1)
        hidden = (described.flatten(2).mT + shift[:, None]).relu()
        weights = scale.unflatten(1, (self.structures, self.width)) * (6 / self.width**0.5)
        offsets = (weights @ hidden.mT + level[..., None]).unflatten(2, described.shape[2:]).float()
        if trust is not None:
            offsets = offsets * per_pixel(trust[None], offsets)
        # The consensus is as soft as the raters disagree. One rater's mask is sharper.
        sharpness = 1 + 2 * per_pixel(gain.sigmoid(), consensus)
        return torch.addcmul(resized(offsets * sharpness, consensus), consensus, sharpness)
