"""StyleSeg: Abhishek, Kawahara and Hamarneh, "Segmentation Style Discovery", MICCAI ISIC workshop 2024.

The losses are the paper's. The two networks, and the consensus as the mean of the styles, are ours.
"""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from raterseg.methods.base import Task
from raterseg.methods.batch import Batch
from raterseg.methods.unnamed.hypotheses import Hypotheses
from raterseg.nn.blocks import channels_last, conv_block, in_slices, pooled
from raterseg.nn.encoder import Encoder, probe_encoder
from raterseg.nn.losses import annotated_mean, dice_from_sums, dice_sums, per_pixel, probabilities
from raterseg.nn.unet import UNet


@dataclass(frozen=True)
class StyleSegOptions:
    classifier: str = "small"
    """Or the name of a timm encoder."""


class StyleSeg(Hypotheses):
    options_type = StyleSegOptions
    has_classifier = True

    def __init__(self, task: Task, options: StyleSegOptions, unet: UNet) -> None:
        super().__init__(task, options, unet)
        self.classifier = _Classifier(task, options.classifier, unet)

    def classify(self, images: Tensor, masks: Tensor) -> Tensor:
        return self.classifier(torch.cat([images, 2 * masks - 1], dim=1))

    def loss(self, batch: Batch) -> Tensor:
        styles = probabilities(self.styles(batch.images))
        shown = batch.masks.nan_to_num() * per_pixel(batch.annotated, batch.masks)
        return style_losses(styles, self.classify(batch.images[batch.image_index], shown), batch).sum()


def style_losses(styles: Tensor, style_logits: Tensor, batch: Batch) -> Tensor:
    """The paper's three terms, for soft masks S `[B, M, K, *spatial]` and the classifier's logits `[N, M]`."""
    shared, totals = dice_sums(styles, batch.masks, batch.image_index, as_loss=True)
    best_dice, best = annotated_mean(dice_from_sums(shared, totals), batch.annotated[:, None]).max(dim=1)

    # Both sums are linear in S, so mixing them is mixing the masks: this is D(Y, Σ p_j S_j).
    p = style_logits.softmax(dim=1)[..., None]
    mixture_dice = annotated_mean(dice_from_sums((p * shared).sum(dim=1), (p * totals).sum(dim=1)), batch.annotated)
    return torch.stack([(1 - best_dice).mean(), (1 - mixture_dice).mean(), F.cross_entropy(style_logits, best)])


class _Classifier(nn.Module):
    """An image with one mask as further channels, to logits over the M styles."""

    def __init__(self, task: Task, name: str, unet: UNet) -> None:
        super().__init__()
        channels = unet.spec.channels + task.structures
        self.features: nn.Module
        if name == "small":
            widths = [channels, 16, 24, 48, 64]
            blocks = (conv_block(a, b, stride=2, dimensions=unet.spec.dimensions) for a, b in pairwise(widths))
            self.features = nn.Sequential(*blocks)
        else:
            strides, adapter = probe_encoder(name, 16)
            self.features = Encoder(name, channels, strides, unet.pretraining is True, adapter)
            widths = self.features.widths
        self.head = nn.Linear(2 * widths[-1], task.styles)

    def forward(self, pairs: Tensor) -> Tensor:
        if isinstance(self.features, Encoder):
            features = in_slices(lambda slices: self.features(slices)[-1], pairs)
        else:
            features = self.features(channels_last(pairs))
        return self.head(pooled(features)).float()
