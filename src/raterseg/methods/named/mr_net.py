"""MR-Net: Ji et al. 2021.

The network is told weights w over the raters, and predicts Σ w_r y_r. The reconstruction network is a light one.
"""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from raterseg.methods.base import DiceOptions, Logits, Task, UNetMethod
from raterseg.methods.batch import Batch
from raterseg.nn.blocks import average_pool, channels_last, conv_block, convolution, in_slices
from raterseg.nn.head import SegmentationHead
from raterseg.nn.losses import mask_losses, mean_or_zero, per_pixel, probabilities
from raterseg.nn.unet import NetworkSpec, UNet, joined, resized

_UNIFORM, _RANDOM, _ONE_RATER = 3 / 6, 2 / 6, 1 / 6
_CONSISTENCY = 0.3
_BLUR_GRID, _BLUR_SIGMA, _BLUR_REACH = 64, 1.25, 3
"""The blur runs on a fixed grid, where its σ is 5 pixels in 256."""


class _ExpertnessStep(nn.Module):
    """One ConvLSTM step, whose first hidden and cell state are a conv3 of w tiled."""

    def __init__(self, width: int, raters: int, dimensions: int) -> None:
        super().__init__()
        self.state = convolution(dimensions, raters, width, 3)
        self.gates = convolution(dimensions, 2 * width, 4 * width, 3)

    def forward(self, features: Tensor, weights: Tensor) -> Tensor:
        state = self.state(per_pixel(weights, features).expand(-1, -1, *features.shape[2:]))
        enter, keep, show, update = self.gates(torch.cat([features, state], dim=1)).chunk(4, dim=1)
        return show.sigmoid() * (keep.sigmoid() * state + enter.sigmoid() * update.tanh()).tanh()


class _Reconstruction(nn.Module):
    """From the image and a soft mask, every rater's mask at a quarter of the size."""

    def __init__(self, task: Task, spec: NetworkSpec) -> None:
        super().__init__()
        block = partial(conv_block, dimensions=spec.dimensions)
        self.fine = block(spec.channels + task.structures, 16, stride=2)
        self.coarse = nn.Sequential(block(16, 24, stride=2), block(24, 32, stride=2))
        self.expertness = _ExpertnessStep(32, task.raters, spec.dimensions)
        last = convolution(spec.dimensions, 16, task.raters * task.structures)
        self.decoder = nn.Sequential(block(32 + 16, 16), last)

    def encode(self, images: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        pairs = torch.cat([average_pool(images, 2), 4 * average_pool(masks, 2) - 2], dim=1)
        fine = self.fine(channels_last(pairs))
        return fine, self.coarse(fine)

    def forward(self, fine: Tensor, coarse: Tensor, weights: Tensor) -> Tensor:
        logits = self.decoder(joined(self.expertness(coarse, weights), fine))
        return logits.float().unflatten(1, (weights.shape[1], -1))


class _Refiner(nn.Module):
    def __init__(self, spec: NetworkSpec, structures: int) -> None:
        super().__init__()
        bell = (-((torch.arange(-_BLUR_REACH, _BLUR_REACH + 1) / _BLUR_SIGMA) ** 2) / 2).exp()
        self.blur = nn.Parameter((torch.outer(bell, bell) / bell.sum() ** 2).repeat(2 * structures, 1, 1, 1))
        self.merge = conv_block(2 * structures * spec.widths[0], spec.widths[0], dimensions=spec.dimensions)
        self.head = SegmentationHead(spec, structures)

    def forward(self, features: Tensor, inside: Tensor, doubt: Tensor) -> Tensor:
        maps = torch.cat([resized(inside, features), resized(doubt, features)], dim=1)
        soft = in_slices(self._blurred, maps)
        low, high = (per_pixel(end, soft) for end in (soft.flatten(2).amin(2), soft.flatten(2).amax(2)))
        attention = torch.maximum((soft - low) / (high - low + 1e-2), maps)
        boosted = torch.cat([features * (1 + weight) for weight in attention.split(1, dim=1)], dim=1)
        return self.head(self.merge(boosted))

    def _blurred(self, maps: Tensor) -> Tensor:
        grid = F.interpolate(maps, (_BLUR_GRID, _BLUR_GRID), mode="bilinear")
        return resized(F.conv2d(grid, self.blur, padding=_BLUR_REACH, groups=len(self.blur)), maps)


class _Stages(NamedTuple):
    coarse: Tensor
    code: Tensor
    """The reconstruction encoder's features for the coarse prediction."""
    raters: Tensor
    final: Tensor


class MrNet(UNetMethod):
    works_in_3d = True
    outputs = "raters"

    def __init__(self, task: Task, options: DiceOptions, unet: UNet) -> None:
        super().__init__(task, options, unet)
        self.expertness = _ExpertnessStep(unet.spec.widths[-1], task.raters, unet.spec.dimensions)
        self.reconstruction = _Reconstruction(task, unet.spec)
        self.refiner = _Refiner(unet.spec, task.structures)

    def slow_parameters(self) -> list[nn.Parameter]:
        return [*super().slow_parameters(), self.refiner.blur]

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        one_hot = torch.eye(self.task.raters, device=images.device)
        conditions, skips = torch.cat([one_hot.mean(dim=0)[None], one_hot[variants]]), self.unet.encode(images)
        outputs = [self._stages(images, skips, weights.expand(images.shape[0], -1)).final for weights in conditions]
        logits = torch.stack(outputs, dim=1)
        return Logits(logits[:, 0], logits[:, 1:])

    def loss(self, batch: Batch) -> Tensor:
        count, named = len(batch.images), batch.one_per_rater().named()
        votes, annotated = batch.mean_masks()
        uniform = votes.new_full((count, self.task.raters), 1 / self.task.raters)
        conditions = [(uniform, votes, annotated), *(self._condition(named, alone) for alone in (False, True))]
        # One pass for all three, or batch normalisation would take out the very difference between them.
        weights, targets, known = (torch.cat(parts) for parts in zip(*conditions, strict=True))
        skips = [torch.cat([skip] * 3) for skip in self.unet.encode(batch.images)]
        stages = self._stages(torch.cat([batch.images] * 3), skips, weights)
        reference = self.reconstruction.encode(batch.images, votes.nan_to_num())[1]
        is_whole = annotated.amin(dim=1) * ~votes.isnan().flatten(1).any(dim=1)

        loss, small_masks = votes.new_zeros(()), average_pool(named.masks, 4)
        for number, share in enumerate((_UNIFORM, _RANDOM, _ONE_RATER)):
            rows = slice(number * count, (number + 1) * count)
            dice_weight = self.options.dice_weight * (share == _ONE_RATER)
            coarse, final = (
                mask_losses(logits[rows], targets[rows], known[rows], dice_weight).mean()
                for logits in (stages.coarse, stages.final)
            )
            consistency = ((stages.code[rows] - reference).square().flatten(1).mean(1) * is_whole).mean()
            rebuilt = stages.raters[rows][named.image_index, named.rater_index]
            reconstruction = mean_or_zero(mask_losses(rebuilt, small_masks, named.annotated, 0))
            loss = loss + share * ((1 - _CONSISTENCY) * coarse + _CONSISTENCY * consistency + reconstruction + final)
        return loss

    def _condition(self, named: Batch, alone: bool) -> tuple[Tensor, Tensor, Tensor]:
        """Random weights `[B, R]` over each image's raters, or all on one; their target, and what is annotated."""
        lots = named.masks.new_zeros(len(named.images), self.task.raters)
        lots[named.image_index, named.rater_index] = 1e-3 + torch.rand(len(named.masks), device=lots.device)
        weights = F.normalize(lots * (lots == lots.amax(dim=1, keepdim=True)) if alone else lots, p=1, dim=1)
        per_mask = weights[named.image_index, named.rater_index, None] * named.annotated
        return weights, *named.blended(named.image_index, len(named.images), per_mask)

    def _stages(self, images: Tensor, skips: list[Tensor], weights: Tensor) -> _Stages:
        features = self.unet.decode([self.expertness(skips[0], weights), *skips[1:]])[-1]
        coarse = self.head(features)
        inside = probabilities(coarse)
        fine, code = self.reconstruction.encode(images, inside)
        raters = self.reconstruction(fine, code, weights)
        drawn = probabilities(raters)
        doubt = ((drawn - drawn.mean(dim=1, keepdim=True)).square().mean(dim=1) + 1e-6).sqrt()
        return _Stages(coarse, code, raters, self.refiner(features, inside, doubt))
