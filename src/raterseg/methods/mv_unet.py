"""MV-UNet: one output, trained on the mean of an image's masks."""

from dataclasses import dataclass

from torch import Tensor

from raterseg.methods.base import Logits, Method, Task
from raterseg.methods.batch import Batch
from raterseg.nn.backbone import Backbone
from raterseg.nn.losses import mask_losses


@dataclass(frozen=True)
class MeanVoteOptions:
    dice_weight: float = 0.0


class MeanVoteUnet(Method):
    options_type = MeanVoteOptions

    def __init__(self, task: Task, options: MeanVoteOptions) -> None:
        super().__init__(task, options)
        self.backbone = Backbone(task.encoder, task.channels, task.structures)

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        return Logits.single(self.backbone(images))

    def loss(self, batch: Batch) -> Tensor:
        return mask_losses(self.backbone(batch.images), *batch.mean_masks(), self.options.dice_weight).mean()
