"""Several single-output networks, each trained on a subset of the masks. The consensus is their mean."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from raterseg.methods.base import DiceOptions, Logits, Method, Task
from raterseg.methods.batch import Batch
from raterseg.methods.unnamed.naive import every_pair_loss
from raterseg.nn.head import SegmentationHead
from raterseg.nn.losses import mean_probability
from raterseg.nn.unet import UNet


class Ensemble(Method):
    works_in_3d = True

    def __init__(self, task: Task, options: DiceOptions, *unets: UNet) -> None:
        super().__init__(task, options)
        self.members = nn.ModuleList(
            nn.Sequential(OrderedDict(unet=unet, head=SegmentationHead(unet.spec, task.structures))) for unet in unets
        )

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        outputs = torch.stack([member(images) for member in self.members], dim=1)
        return Logits(mean_probability(outputs), outputs[:, variants])

    def loss(self, batch: Batch) -> Tensor:
        return every_pair_loss(self.members[batch.member](batch.images), batch, self.options.dice_weight)
