"""AVAP-style, after Guo et al. 2022: the votes as one multi-class problem, and dynamic filters for each rater.

The details are ours.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from raterseg.methods.base import DiceOptions, Task
from raterseg.methods.batch import Batch
from raterseg.methods.named.per_rater import PerRater
from raterseg.nn.blocks import conv_block
from raterseg.nn.head import BACKGROUND_LOGIT
from raterseg.nn.losses import annotated_mean, judged_mean, log_odds, mask_losses, mean_or_zero, per_pixel, pixel_mean
from raterseg.nn.unet import UNet, resized

_WIDTH = 8
_MOST_VOTES = 16
"""With more raters, a class stands for a share of them."""


class Avap(PerRater):
    def __init__(self, task: Task, options: DiceOptions, unet: UNet) -> None:
        votes = min(task.raters, _MOST_VOTES)
        start = torch.tensor([0.0, *[BACKGROUND_LOGIT] * votes]).repeat_interleave(task.structures)
        super().__init__(task, options, unet, len(start), start)
        self.votes = votes
        self.narrow = conv_block(unet.spec.widths[0], _WIDTH, 1, dimensions=unet.spec.dimensions)
        # A row holds one output channel's weights and bias. The controller starts as one ordinary network.
        self.rows = [_WIDTH, _WIDTH, task.structures]
        first = torch.randn(sum(self.rows), _WIDTH + 1) * math.sqrt(2 / _WIDTH)
        first[:, -1] = torch.tensor([0.1] * 2 * _WIDTH + [BACKGROUND_LOGIT] * task.structures)
        self.controller = nn.Linear(unet.spec.widths[-1] + task.raters, first.numel())
        nn.init.zeros_(self.controller.weight)
        self.controller.bias.detach().copy_(first.flatten())

    def pairs(self, images: Tensor, image_index: Tensor, rater_index: Tensor) -> tuple[Tensor, Tensor]:
        counts, raters = self._counts_and_raters(images, image_index, rater_index)
        return log_odds((counts.softmax(dim=1) * self._classes(counts)).sum(dim=1) / self.votes), raters

    def loss(self, batch: Batch) -> Tensor:
        named = batch.named()
        counts, raters = self._counts_and_raters(batch.images, named.image_index, named.rater_index)
        shares, annotated = batch.mean_masks()
        # With absent masks the count lies between two classes, which then share the target.
        target = (1 - (self.votes * shares.nan_to_num()[:, None] - self._classes(counts)).abs()).clamp(min=0)
        cross_entropy = -judged_mean((target * counts.log_softmax(dim=1)).sum(dim=1), shares)
        personal = mask_losses(raters, named.masks, named.annotated, self.options.dice_weight)
        return annotated_mean(cross_entropy, annotated).mean() + mean_or_zero(personal)

    def _counts_and_raters(self, images: Tensor, image_index: Tensor, rater_index: Tensor) -> tuple[Tensor, Tensor]:
        """Logits of each pixel's vote count `[B, R + 1, K, *spatial]`, and of each pair's mask."""
        levels = self.unet.decode(self.unet.encode(images))
        pooled = F.normalize(pixel_mean(levels[0]), dim=1)[image_index] / 4  # so that it does not drown the rater
        who = torch.eye(self.task.raters, device=images.device)[rater_index]
        filters = self.controller(torch.cat([pooled, who], dim=1)).unflatten(1, (-1, _WIDTH + 1))
        maps = self.narrow(levels[-1]).flatten(2)[image_index]
        for number, layer in enumerate(filters.split(self.rows, dim=1)):
            maps = layer[..., :-1] @ (maps.relu() if number else maps) + layer[..., -1:]
        raters = resized(maps.unflatten(2, levels[-1].shape[2:]), images).float()
        return self.head(levels[-1]).unflatten(1, (self.votes + 1, -1)), raters

    def _classes(self, like: Tensor) -> Tensor:
        return per_pixel(torch.arange(self.votes + 1, device=like.device)[None], like)
