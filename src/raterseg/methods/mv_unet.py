"""MV-UNet: one output, trained on the mean of an image's masks."""

from dataclasses import dataclass

from torch import Tensor, nn

from raterseg.methods.base import Logits, Method, Task
from raterseg.methods.batch import Batch
from raterseg.nn.backbone import Backbone
from raterseg.nn.losses import bce, covered_mean, probabilities, soft_dice


@dataclass(frozen=True)
class MeanVoteOptions:
    dice_weight: float = 0.0


class MeanVoteUnet(Method):
    options_type = MeanVoteOptions

    def __init__(self, task: Task, options: MeanVoteOptions) -> None:
        super().__init__(task, options)
        self.options = options
        self.backbone = Backbone(task.encoder, task.channels, task.structures)
        # From even odds, all features learn to push the background down, and a small object never rises above 0.5.
        nn.init.constant_(self.backbone.head.get_parameter("bias"), -4.0)

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        consensus = self.backbone(images)
        return Logits(consensus, consensus[:, None][:, :0])

    def loss(self, batch: Batch) -> Tensor:
        votes, covers = batch.mean_masks()
        logits = self.backbone(batch.images)
        losses = bce(logits, votes) + self.options.dice_weight * (1 - soft_dice(probabilities(logits), votes))
        return covered_mean(losses, covers).mean()
