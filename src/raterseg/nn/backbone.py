"""The encoder and light U-Net decoder that all methods but TAB share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from raterseg.nn.encoder import Encoder, EncoderChoice

_WIDTH_AT_STRIDE = {16: 96, 8: 64, 4: 48, 2: 16}


def conv_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Backbone(nn.Module):
    """Images `[B, C, H, W]` to `outputs` maps of logits `[B, outputs, H, W]`."""

    def __init__(self, choice: EncoderChoice, channels: int, outputs: int) -> None:
        super().__init__()
        self.encoder = Encoder(choice, channels, stride=16)
        widths = [_WIDTH_AT_STRIDE.get(stride, 16) for stride in reversed(self.encoder.strides)]
        skips = self.encoder.widths[::-1]
        self.laterals = nn.ModuleList(conv_block(skip, width, 1) for skip, width in zip(skips, widths, strict=True))
        self.blocks = nn.ModuleList(
            conv_block(coarser + width, width) for coarser, width in zip([0, *widths], widths, strict=False)
        )
        # Each cell of the finest features gives its own pixels' logits, so no convolution runs at full size.
        self.cell = self.encoder.strides[0]
        self.head = nn.Conv2d(widths[-1], outputs, 1)
        self.detail = nn.Conv2d(widths[-1], outputs * self.cell**2, 1, bias=False)
        nn.init.zeros_(self.detail.weight)

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor | None = None
        for skip, lateral, block in zip(reversed(self.encoder(images)), self.laterals, self.blocks, strict=True):
            joined = lateral(skip)
            if features is not None:
                joined = torch.cat([F.interpolate(features, joined.shape[2:], mode="bilinear"), joined], dim=1)
            features = block(joined)
        smooth = F.interpolate(self.head(features), images.shape[2:], mode="bilinear")
        return (smooth + F.pixel_shuffle(self.detail(features), self.cell)).float().contiguous()
