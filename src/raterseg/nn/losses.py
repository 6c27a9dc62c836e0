"""Losses per mask and structure. Each reduces the last two axes, H and W."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

_SATURATED = 16.0
_SMALLEST_SHARE = 1e-6


def probabilities(logits: Tensor) -> Tensor:
    """The sigmoid, cut off before it yields denormal floats, which slow a CPU several times over."""
    return logits.clamp(-_SATURATED, _SATURATED).sigmoid()


def log_odds(shares: Tensor) -> Tensor:
    return shares.logit(eps=_SMALLEST_SHARE)


def mean_probability(logits: Tensor) -> Tensor:
    """The logit of the mean probability over axis 1."""
    return log_odds(logits.sigmoid().mean(dim=1))


def bce(logits: Tensor, masks: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, masks.expand_as(logits), reduction="none").mean((-2, -1))


def soft_dice(maps: Tensor, masks: Tensor) -> Tensor:
    """(2·Σpy + 1) / (Σp + Σy + 1)."""
    return dice_from_sums((maps * masks).sum((-2, -1)), maps.sum((-2, -1)) + masks.sum((-2, -1)))


def dice_from_sums(shared: Tensor, total: Tensor) -> Tensor:
    return (2 * shared + 1) / (total + 1)


def share_mismatch(maps: Tensor, shares: Tensor) -> Tensor:
    """Σ|p - y| / (Σp + Σy + 1). For a mask it is 1 - `soft_dice`, but for shares of votes it is least at p = y.

    Wang et al., "Dice Semimetric Losses", MICCAI 2023.
    """
    return (maps - shares).abs().sum((-2, -1)) / (maps.sum((-2, -1)) + shares.sum((-2, -1)) + 1)


def covered_mean(values: Tensor, covers: Tensor) -> Tensor:
    """The mean over the last axis, K, of the structures that a mask covers."""
    return (values * covers).sum(-1) / covers.sum(-1).clamp(min=1)


def mask_losses(logits: Tensor, masks: Tensor, covers: Tensor, dice_weight: float) -> Tensor:
    """`[N]`: the BCE of each output `[N, K, H, W]` against its mask, plus a Dice term."""
    losses = bce(logits, masks)
    if dice_weight:
        losses = losses + dice_weight * (1 - soft_dice(probabilities(logits), masks))
    return covered_mean(losses, covers)


def mean_or_zero(losses: Tensor) -> Tensor:
    return losses.sum() / max(len(losses), 1)


def products(maps: Tensor, masks: Tensor, image_index: Tensor) -> Tensor:
    """`[N, M, K]`: Σ map·mask for each mask `[N, K, H, W]` and each of its image's maps `[B, M, K, H, W]`."""
    # One product over all pairs is quicker than copying each image's maps for each of its masks.
    with torch.autocast(maps.device.type, enabled=False):
        every_pair = torch.einsum("bmkhw,nkhw->nbmk", maps, masks)
    return every_pair[torch.arange(len(masks), device=masks.device), image_index]


def dice_sums(maps: Tensor, masks: Tensor, image_index: Tensor) -> tuple[Tensor, Tensor]:
    """Σpy and Σp + Σy, each `[N, M, K]`. See `products`."""
    return products(maps, masks, image_index), maps.sum((-2, -1))[image_index] + masks.sum((-2, -1))[:, None]


def dice_table(maps: Tensor, masks: Tensor, image_index: Tensor, covers: Tensor) -> Tensor:
    """`[N, M]`: the soft Dice of each mask with each of its image's maps."""
    return covered_mean(dice_from_sums(*dice_sums(maps, masks, image_index)), covers[:, None])


def sample_likelihood_loss(samples: Tensor, masks: Tensor, covers: Tensor) -> Tensor:
    """SSN's loss `[N]`, for `samples` `[N, T, K, H, W]`, `masks` `[N, K, H, W]` and `covers` `[N, K]`."""
    return likelihood_loss(bce(samples, masks[:, None]), covers, masks.shape[-2] * masks.shape[-1])


def likelihood_loss(sample_bce: Tensor, covers: Tensor, pixels: int) -> Tensor:
    """-[logsumexp_t Σ log p(y | z_t) - log T] per logit, from each sample's BCE `[N, T, K]`."""
    logits_per_mask = pixels * covers.sum(-1).clamp(min=1)
    log_likelihood = -covered_mean(sample_bce, covers[:, None]) * logits_per_mask[:, None]
    return (math.log(sample_bce.shape[1]) - log_likelihood.logsumexp(1)) / logits_per_mask
