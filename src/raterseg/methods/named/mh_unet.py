"""MH-UNet: one network with a 1×1 head per rater. The consensus is their mean."""

from torch import Tensor, nn

from raterseg.methods.base import DiceOptions, Logits, Task, UNetMethod
from raterseg.methods.batch import Batch
from raterseg.nn.losses import mask_losses, mean_or_zero, mean_probability
from raterseg.nn.unet import UNet


class MultiHeadUnet(UNetMethod):
    works_in_3d = True
    outputs = "raters"

    def __init__(self, task: Task, options: DiceOptions, unet: UNet) -> None:
        super().__init__(task, options, unet, task.raters * task.structures)
        # Heads that start apart would each have to turn the shared features their own way.
        weights = self.head.smooth.weight.detach().unflatten(0, (task.raters, -1))
        weights[1:] = weights[0]

    def fast_parameters(self) -> list[nn.Parameter]:
        return list(self.head.smooth.parameters())

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        heads = self._heads(images)
        return Logits(mean_probability(heads), heads[:, variants])

    def loss(self, batch: Batch) -> Tensor:
        named = batch.named()
        logits = self._heads(batch.images)[named.image_index, named.rater_index]
        return mean_or_zero(mask_losses(logits, named.masks, named.annotated, self.options.dice_weight))

    def _heads(self, images: Tensor) -> Tensor:
        return self.maps(images).unflatten(1, (self.task.raters, -1))
