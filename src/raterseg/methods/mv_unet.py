"""MV-UNet: one output, trained on the mean of an image's masks."""

from dataclasses import dataclass

from torch import Tensor

from raterseg.methods.base import Logits, UNetMethod
from raterseg.methods.batch import Batch
from raterseg.nn.losses import mask_losses


@dataclass(frozen=True)
class MeanVoteOptions:
    dice_weight: float = 0.0


class MeanVoteUnet(UNetMethod):
    options_type = MeanVoteOptions

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        return Logits.single(self.maps(images))

    def loss(self, batch: Batch) -> Tensor:
        return mask_losses(self.maps(batch.images), *batch.mean_masks(), self.options.dice_weight).mean()
