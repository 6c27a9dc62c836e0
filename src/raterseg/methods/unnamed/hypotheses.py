"""The segmenter of MHP and StyleSeg: M soft masks from one network, whose mean is the consensus."""

from typing import Any

import torch
from torch import Tensor

from raterseg.methods.base import Logits, Task, UNetMethod
from raterseg.nn.losses import mean_probability
from raterseg.nn.unet import UNet


class Hypotheses(UNetMethod):
    works_in_3d = True
    outputs = "styles"

    def __init__(self, task: Task, options: Any, unet: UNet) -> None:
        # Styles that start alike tend to stay alike, so they start as one map cut from tight to loose.
        start = torch.cat([torch.tensor([-2.0]), torch.linspace(-1, 1, task.styles)]).repeat_interleave(task.structures)
        super().__init__(task, options, unet, len(start), start)
        self.head.smooth.weight.detach()[task.structures :] = 0

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        styles = self.styles(images)
        return Logits(mean_probability(styles), styles[:, variants])

    def styles(self, images: Tensor) -> Tensor:
        """Logits `[B, M, K, *spatial]`: a common map plus one per style, so that a style that wins no mask keeps up."""
        maps = self.maps(images).unflatten(1, (-1, self.task.structures))
        return maps[:, :1] + maps[:, 1:]
