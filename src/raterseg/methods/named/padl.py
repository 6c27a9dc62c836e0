"""PADL, preference-involved annotation distribution learning: Liao et al.

μ   = conv1(f)                              s   = |out(concat((1+h)·red(f), μ))|
μ_r = μ + out(concat((1+h)·red(f), μ))      s_r = |out(concat((1+h)·red(f), μ_r))|
"""

import math

import torch
from torch import Tensor, nn

from raterseg.methods.base import DiceOptions, Task
from raterseg.methods.batch import Batch
from raterseg.methods.named.per_rater import PerRater
from raterseg.nn.blocks import conv_block
from raterseg.nn.losses import mask_losses, mean_or_zero, probabilities
from raterseg.nn.unet import NetworkSpec, UNet, resized


class _Branches(nn.Module):
    """`count` copies of out(concat((1+h)·red(f), μ)), with separate weights."""

    def __init__(self, spec: NetworkSpec, structures: int, count: int) -> None:
        super().__init__()
        self.red = conv_block(spec.widths[0], count * structures, 1, dimensions=spec.dimensions)
        self.weight = nn.Parameter(0.05 * torch.randn(count, structures, 2 * structures))
        self.bias = nn.Parameter(torch.zeros(count, structures, 1))

    def forward(self, features: Tensor, boost: Tensor, mean: Tensor, image_index: Tensor, copy: Tensor) -> Tensor:
        reduced = self.red(features).unflatten(1, (len(self.weight), -1))[image_index, copy]
        inputs = torch.cat([boost * resized(reduced, mean), mean], dim=1)
        return (self.weight[copy] @ inputs.flatten(2) + self.bias[copy]).view_as(mean).float()


class Padl(PerRater):
    def __init__(self, task: Task, options: DiceOptions, unet: UNet) -> None:
        super().__init__(task, options, unet)
        self.deviation = _Branches(unet.spec, task.structures, 1)
        self.preference = _Branches(unet.spec, task.structures, task.raters)
        self.rater_deviation = _Branches(unet.spec, task.structures, task.raters)

    def fast_parameters(self) -> list[nn.Parameter]:
        return list(self.preference.parameters())

    def pairs(self, images: Tensor, image_index: Tensor, rater_index: Tensor) -> tuple[Tensor, Tensor]:
        features, mean, boost = self._common(images)
        means = mean[image_index]
        return mean, means + self.preference(features, boost[image_index], means, image_index, rater_index)

    def loss(self, batch: Batch) -> Tensor:
        """The means over the masks of BCE(μ + s·b, y_r) and of BCE(μ_r + s_r·b', y_r)."""
        features, mean, boost = self._common(batch.images)
        every_image = torch.arange(len(mean), device=mean.device)
        deviation = self.deviation(features, boost, mean, every_image, torch.zeros_like(every_image)).abs()
        common = mean[batch.image_index] + deviation[batch.image_index] * torch.randn_like(batch.masks)

        named = batch.named()
        pairs, means, boost = (named.image_index, named.rater_index), mean[named.image_index], boost[named.image_index]
        means = means + self.preference(features, boost, means, *pairs)
        means = means + self.rater_deviation(features, boost, means, *pairs).abs() * torch.randn_like(means)
        personal = mask_losses(means, named.masks, named.annotated, self.options.dice_weight)
        return mask_losses(common, batch.masks, batch.annotated, 0).mean() + mean_or_zero(personal)

    def _common(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """f, μ and 1 + h, with h the entropy of sigmoid(μ) in bits."""
        features = self.unet(images)
        mean = self.head(features)
        inside, outside = probabilities(mean.detach()), probabilities(-mean.detach())
        return features, mean, 1 - (inside * inside.log() + outside * outside.log()) / math.log(2)
