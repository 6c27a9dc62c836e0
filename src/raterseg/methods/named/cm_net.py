"""CM-Net: Zhang et al. 2020.

Rater r marks a pixel with probability (A_r p)[1], where p is the latent truth and A_r a 2×2 confusion matrix.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from raterseg.methods.base import DiceOptions, Task
from raterseg.methods.batch import Batch
from raterseg.methods.named.per_rater import PerRater
from raterseg.nn.blocks import conv_block, convolution
from raterseg.nn.losses import (
    annotated_mean,
    judged_mean,
    log_odds,
    mask_losses,
    mean_or_zero,
    pixel_mean,
    probabilities,
)
from raterseg.nn.unet import UNet, resized

_NEAR_IDENTITY = (3.0, -3.0, -3.0, 3.0)
"""Before the softplus. From anywhere else the classes can swap, which the trace rewards."""


@dataclass(frozen=True)
class CmNetOptions(DiceOptions):
    trace_weight: float = 0.4
    dominance_weight: float = 4.0
    """Relative to the trace's. The trace alone is least when the matrices draw the mask, and p is anything."""


class CmNet(PerRater):
    options_type = CmNetOptions

    def __init__(self, task: Task, options: CmNetOptions, unet: UNet) -> None:
        super().__init__(task, options, unet, start=0.0)
        width, dimensions = unet.spec.widths[0], unet.spec.dimensions
        entries = convolution(dimensions, width, 4 * task.raters * task.structures)
        nn.init.zeros_(entries.weight)
        entries.get_parameter("bias").detach().view(-1, 4)[:] = torch.tensor(_NEAR_IDENTITY)
        self.confusion = nn.Sequential(conv_block(width, width, dimensions=dimensions), entries)

    def fast_parameters(self) -> list[nn.Parameter]:
        return list(self.confusion[-1].parameters())

    def pairs(self, images: Tensor, image_index: Tensor, rater_index: Tensor) -> tuple[Tensor, Tensor]:
        truth, specificity, sensitivity = self.matrices(images, image_index, rater_index)
        return truth, _marked(truth[image_index], specificity, sensitivity)

    def loss(self, batch: Batch) -> Tensor:
        named = batch.named()
        truth, diagonals = self._diagonals(batch.images)
        specificity, sensitivity = _of_pairs(diagonals, named.image_index, named.rater_index, truth)
        marked = _marked(truth[named.image_index], specificity, sensitivity)
        # p is the truth only while the raters' mean matrix is diagonally dominant.
        shortfall = sum(pixel_mean((0.5 - entry.mean(dim=1)).relu())[named.image_index] for entry in diagonals)
        trace = judged_mean(specificity + sensitivity, named.masks) + self.options.dominance_weight * shortfall
        fit = mask_losses(marked, named.masks, named.annotated, self.options.dice_weight)
        return mean_or_zero(fit + self.options.trace_weight * annotated_mean(trace, named.annotated))

    def matrices(self, images: Tensor, image_index: Tensor, rater_index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits of p for each image, and A[0, 0] and A[1, 1] for each pair. Columns sum to 1, so that is all."""
        truth, diagonals = self._diagonals(images)
        return truth, *_of_pairs(diagonals, image_index, rater_index, truth)

    def _diagonals(self, images: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """As `matrices`, for all raters `[B, R, K, ...]` and at the decoder's size."""
        features = self.unet(images)
        entries = self.confusion(features).unflatten(1, (self.task.raters, -1, 4))
        stays_out, enters, leaves, stays_in = (F.softplus(entries.float().clamp(min=-16))).unbind(3)
        return self.head(features), (stays_out / (stays_out + enters), stays_in / (stays_in + leaves))


def _of_pairs(
    diagonals: tuple[Tensor, Tensor], image_index: Tensor, rater_index: Tensor, like: Tensor
) -> tuple[Tensor, Tensor]:
    specificity, sensitivity = (resized(entry[image_index, rater_index], like) for entry in diagonals)
    return specificity, sensitivity


def _marked(truth: Tensor, specificity: Tensor, sensitivity: Tensor) -> Tensor:
    inside = probabilities(truth)
    return log_odds(sensitivity * inside + (1 - specificity) * (1 - inside))
