"""The frame of the methods that compute one output for each pair of an image and a rater."""

from abc import abstractmethod

import torch
from torch import Tensor

from raterseg.methods.base import Logits, UNetMethod


class PerRater(UNetMethod):
    works_in_3d = True
    outputs = "raters"

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        count = images.shape[0]
        image_index = torch.arange(count, device=images.device)[:, None].expand(count, len(variants)).flatten()
        consensus, raters = self.pairs(images, image_index, variants.repeat(count))
        return Logits(consensus, raters.view(count, len(variants), *consensus.shape[1:]))

    @abstractmethod
    def pairs(self, images: Tensor, image_index: Tensor, rater_index: Tensor) -> tuple[Tensor, Tensor]:
        """Logits of the consensus `[B, K, *spatial]`, and of each pair `[N, K, *spatial]`."""
