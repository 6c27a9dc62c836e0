"""The naive baseline: one output, trained on every pair of image and mask."""

from torch import Tensor

from raterseg.methods.base import Logits, UNetMethod
from raterseg.methods.batch import Batch
from raterseg.nn.losses import mask_losses


class Naive(UNetMethod):
    works_in_3d = True

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        return Logits.single(self.maps(images))

    def loss(self, batch: Batch) -> Tensor:
        return every_pair_loss(self.maps(batch.images), batch, self.options.dice_weight)


def every_pair_loss(logits: Tensor, batch: Batch, dice_weight: float) -> Tensor:
    return mask_losses(logits[batch.image_index], batch.masks, batch.annotated, dice_weight).mean()
