"""Losses per mask and structure, on tensors `[N, K, *spatial]` with any number of spatial axes."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

_SATURATED = 16.0
_SMALLEST_SHARE = 1e-6
_FORGIVEN_SHARE = 0.01


def probabilities(logits: Tensor) -> Tensor:
    """The sigmoid, cut off before it yields denormal floats, which slow a CPU several times over."""
    return logits.clamp(-_SATURATED, _SATURATED).sigmoid()


def log_odds(shares: Tensor) -> Tensor:
    return shares.logit(eps=_SMALLEST_SHARE)


def mean_probability(logits: Tensor) -> Tensor:
    """The logit of the mean probability over axis 1."""
    return log_odds(logits.sigmoid().mean(dim=1))


def pixel_sum(maps: Tensor) -> Tensor:
    """`[N, K, *spatial]` to `[N, K]`."""
    return maps.flatten(2).sum(-1)


def pixel_mean(maps: Tensor) -> Tensor:
    return maps.flatten(2).mean(-1)


def per_pixel(values: Tensor, like: Tensor) -> Tensor:
    """With further axes of length 1, so that it broadcasts over the spatial axes of `like`."""
    return values[(..., *[None] * (like.ndim - values.ndim))]


def bce(logits: Tensor, masks: Tensor) -> Tensor:
    return pixel_mean(F.binary_cross_entropy_with_logits(logits, masks, reduction="none"))


def smooth_dice(maps: Tensor, masks: Tensor, smoothing: float | Tensor = 1) -> Tensor:
    """(2·Σpy + 1) / (Σp + Σy + 1)."""
    return (2 * pixel_sum(maps * masks) + smoothing) / (pixel_sum(maps) + pixel_sum(masks) + smoothing)


def loss_smoothing(masks: Tensor) -> Tensor:
    """`[N, K]`: what a loss adds above and below its Dice. That is 1, but a hundredth of an empty 3D patch.

    Most patches of a large volume are empty. With 1, finding nothing anywhere scores so well that training never
    leaves it.
    """
    forgiven = _FORGIVEN_SHARE * math.prod(masks.shape[2:]) if masks.ndim == 5 else 0
    return 1 + forgiven * (pixel_sum(masks) == 0)


def dice_from_sums(shared: Tensor, total: Tensor) -> Tensor:
    return (2 * shared + 1) / (total + 1)


def dice_semimetric_loss(maps: Tensor, shares: Tensor) -> Tensor:
    """Σ|p - y| / (Σp + Σy + 1). For a mask it is 1 - `smooth_dice`, but for shares of votes it is least at p = y.

    Wang et al., "Dice Semimetric Losses", MICCAI 2023.
    """
    return pixel_sum((maps - shares).abs()) / (pixel_sum(maps) + pixel_sum(shares) + loss_smoothing(shares))


def annotated_mean(values: Tensor, annotated: Tensor) -> Tensor:
    """The mean over the last axis, K, of the structures that are annotated."""
    return (values * annotated).sum(-1) / annotated.sum(-1).clamp(min=1)


def mask_losses(logits: Tensor, masks: Tensor, annotated: Tensor, dice_weight: float) -> Tensor:
    """`[N]`: the BCE of each output against its mask, plus a Dice term."""
    losses = bce(logits, masks)
    if dice_weight:
        losses = losses + dice_weight * (1 - smooth_dice(probabilities(logits), masks, loss_smoothing(masks)))
    return annotated_mean(losses, annotated)


def mean_or_zero(losses: Tensor) -> Tensor:
    return losses.sum() / max(len(losses), 1)


def products(maps: Tensor, masks: Tensor, image_index: Tensor) -> Tensor:
    """`[N, M, K]`: Σ map·mask for each mask `[N, K, *spatial]` and each of its image's maps `[B, M, K, *spatial]`."""
    # One product over all pairs is quicker than copying each image's maps for each of its masks.
    with torch.autocast(maps.device.type, enabled=False):
        every_pair = torch.einsum("bmkp,nkp->nbmk", maps.flatten(3), masks.flatten(2))
    return every_pair[torch.arange(len(masks), device=masks.device), image_index]


def dice_sums(maps: Tensor, masks: Tensor, image_index: Tensor, as_loss: bool = False) -> tuple[Tensor, Tensor]:
    """Σpy and Σp + Σy, each `[N, M, K]`. `as_loss` adds any `loss_smoothing` beyond 1. See `products`."""
    further = loss_smoothing(masks)[:, None] - 1 if as_loss else 0
    totals = maps.flatten(3).sum(-1)[image_index] + pixel_sum(masks)[:, None]
    return products(maps, masks, image_index) + further / 2, totals + further


def dice_table(maps: Tensor, masks: Tensor, image_index: Tensor, annotated: Tensor, as_loss: bool = False) -> Tensor:
    """`[N, M]`: the soft Dice of each mask with each of its image's maps."""
    return annotated_mean(dice_from_sums(*dice_sums(maps, masks, image_index, as_loss)), annotated[:, None])


def sample_likelihood_loss(samples: Tensor, masks: Tensor, annotated: Tensor) -> Tensor:
    """SSN's loss `[N]`, for `samples` `[N, T, K, *spatial]`, `masks` `[N, K, *spatial]` and `annotated` `[N, K]`."""
    each = bce(samples.flatten(0, 1), masks.repeat_interleave(samples.shape[1], dim=0)).view(samples.shape[:3])
    return likelihood_loss(each, annotated, masks[0, 0].numel())


def likelihood_loss(sample_bce: Tensor, annotated: Tensor, pixels: int) -> Tensor:
    """-[logsumexp_t Σ log p(y | z_t) - log T] per logit, from each sample's BCE `[N, T, K]`."""
    logits_per_mask = pixels * annotated.sum(-1).clamp(min=1)
    log_likelihood = -annotated_mean(sample_bce, annotated[:, None]) * logits_per_mask[:, None]
    return (math.log(sample_bce.shape[1]) - log_likelihood.logsumexp(1)) / logits_per_mask
