"""From the network's features to maps of logits."""

import math

from torch import Tensor, nn
from torch.nn import functional as F

from raterseg.nn.blocks import convolution
from raterseg.nn.unet import NetworkSpec, resized

BACKGROUND_LOGIT = -4.0
"""Where logits start. From even odds, BCE teaches all features to push the background down, and loses small objects."""


class SegmentationHead(nn.Module):
    """Gives `[B, maps, *spatial]`. Each cell predicts the pixels within it, so no convolution runs at full size."""

    def __init__(self, spec: NetworkSpec, maps: int, start: float | Tensor = BACKGROUND_LOGIT) -> None:
        super().__init__()
        self.cell = spec.cell
        self.smooth = convolution(spec.dimensions, spec.widths[0], maps)
        self.detail = convolution(spec.dimensions, spec.widths[0], maps * math.prod(self.cell), bias=False)
        nn.init.zeros_(self.detail.weight)
        self.smooth.get_parameter("bias").detach()[:] = start

    def forward(self, features: Tensor) -> Tensor:
        if len(self.cell) == 2:
            detail = F.pixel_shuffle(self.detail(features), self.cell[0])
            return (resized(self.smooth(features), detail) + detail).float().contiguous()
        # Trilinear enlargement is slow, and `detail` learns it.
        cells = self.detail(features).unflatten(1, (-1, *self.cell)) + self.smooth(features)[:, :, None, None, None]
        return cells.permute(0, 1, 5, 2, 6, 3, 7, 4).flatten(6).flatten(4, 5).flatten(2, 3).float().contiguous()
