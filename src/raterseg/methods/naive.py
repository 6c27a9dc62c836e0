"""The naive baseline: one output, trained on every pair of image and mask."""

from torch import Tensor

from raterseg.methods.base import DiceOptions, Logits, Method, Task
from raterseg.methods.batch import Batch
from raterseg.nn.backbone import Backbone
from raterseg.nn.losses import mask_losses


class Naive(Method):
    def __init__(self, task: Task, options: DiceOptions) -> None:
        super().__init__(task, options)
        self.backbone = Backbone(task.encoder, task.channels, task.structures)

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        return Logits.single(self.backbone(images))

    def loss(self, batch: Batch) -> Tensor:
        return every_pair_loss(self.backbone(batch.images), batch, self.options.dice_weight)


def every_pair_loss(logits: Tensor, batch: Batch, dice_weight: float) -> Tensor:
    return mask_losses(logits[batch.image_index], batch.masks, batch.covers, dice_weight).mean()
