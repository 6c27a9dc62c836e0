"""Several single-output networks, each trained on its own masks. The consensus is their mean."""

import torch
from torch import Tensor, nn

from raterseg.methods.base import DiceOptions, Logits, Method, Task
from raterseg.methods.batch import Batch
from raterseg.methods.naive import every_pair_loss
from raterseg.nn.backbone import Backbone
from raterseg.nn.losses import mean_probability


class Ensemble(Method):
    def __init__(self, task: Task, options: DiceOptions) -> None:
        super().__init__(task, options)
        self.members = nn.ModuleList(
            Backbone(task.encoder, task.channels, task.structures) for _ in range(task.members)
        )

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        outputs = torch.stack([member(images) for member in self.members], dim=1)
        return Logits(mean_probability(outputs), outputs[:, variants])

    def loss(self, batch: Batch) -> Tensor:
        return every_pair_loss(self.members[batch.member](batch.images), batch, self.options.dice_weight)
