"""MV-UNet: one output, trained on the mean of an image's masks."""

from dataclasses import dataclass

from torch import Tensor

from raterseg.methods.base import Logits, UNetMethod
from raterseg.methods.batch import Batch
from raterseg.nn.losses import annotated_mean, area, bce, loss_smoothing, probabilities, smooth_dice


@dataclass(frozen=True)
class MeanVoteOptions:
    dice_weight: float = 0.0
    dice_on_empty: bool = False
    """On empty masks the Dice term rewards finding nothing so much that small objects may never be learned."""


class MeanVoteUnet(UNetMethod):
    works_in_3d = True
    options_type = MeanVoteOptions

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        return Logits.single(self.maps(images))

    def loss(self, batch: Batch) -> Tensor:
        logits, (votes, annotated) = self.maps(batch.images), batch.mean_masks()
        losses = bce(logits, votes)
        if self.options.dice_weight:
            counts = (area(votes) > 0) | self.options.dice_on_empty
            losses = losses + self.options.dice_weight * counts * (
                1 - smooth_dice(probabilities(logits), votes, loss_smoothing(votes))
            )
        return annotated_mean(losses, annotated).mean()
