"""From the network's features to maps of logits."""

from torch import Tensor, nn
from torch.nn import functional as F

from raterseg.nn.unet import NetworkSpec, resized

BACKGROUND_LOGIT = -4.0
"""Where logits start. From even odds, BCE teaches all features to push the background down, and loses small objects."""


class SegmentationHead(nn.Module):
    """Gives `[B, maps, H, W]`. Each cell predicts the pixels within it, so no convolution runs at full size."""

    def __init__(self, spec: NetworkSpec, maps: int, start: float | Tensor = BACKGROUND_LOGIT) -> None:
        super().__init__()
        self.cell = spec.strides[0]
        self.smooth = nn.Conv2d(spec.widths[0], maps, 1)
        self.detail = nn.Conv2d(spec.widths[0], maps * self.cell**2, 1, bias=False)
        nn.init.zeros_(self.detail.weight)
        self.smooth.get_parameter("bias").detach()[:] = start

    def forward(self, features: Tensor) -> Tensor:
        detail = F.pixel_shuffle(self.detail(features), self.cell)
        return (resized(self.smooth(features), detail) + detail).float().contiguous()
