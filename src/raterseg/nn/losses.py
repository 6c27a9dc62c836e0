"""Losses per mask and structure, on tensors `[N, K, *spatial]` with any number of spatial axes.

A pixel that is NaN in a mask is ignored: it adds nothing to any sum here, whatever is predicted there.
"""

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


def judged(maps: Tensor, masks: Tensor) -> Tensor:
    """The maps, with zeros where the masks are ignored."""
    return maps.masked_fill(masks.isnan(), 0)


def judged_mean(maps: Tensor, masks: Tensor) -> Tensor:
    """`[N, K]`: the mean over the pixels that the masks do not ignore, or 0 if there are none."""
    return pixel_sum(judged(maps, masks)) / pixel_sum(~masks.isnan()).clamp(min=1)


def area(masks: Tensor) -> Tensor:
    return masks.flatten(2).nansum(-1)


def above(shares: Tensor, threshold: float) -> Tensor:
    """A mask of 0 and 1, in which ignored pixels stay so."""
    return shares.where(shares.isnan(), shares > threshold)


def bce(logits: Tensor, masks: Tensor) -> Tensor:
    return judged_mean(F.binary_cross_entropy_with_logits(logits, masks.nan_to_num(), reduction="none"), masks)


def smooth_dice(maps: Tensor, masks: Tensor, smoothing: float | Tensor = 1) -> Tensor:
    """(2·Σpy + 1) / (Σp + Σy + 1)."""
    maps, masks = judged(maps, masks), masks.nan_to_num()
    return (2 * pixel_sum(maps * masks) + smoothing) / (pixel_sum(maps) + pixel_sum(masks) + smoothing)


def loss_smoothing(masks: Tensor) -> Tensor:
    """`[N, K]`: what a loss adds above and below its Dice. That is 1, but a hundredth of an empty 3D patch.

    Most patches of a large volume are empty. With 1, finding nothing anywhere scores so well that training never
    leaves it.
    """
    forgiven = _FORGIVEN_SHARE * math.prod(masks.shape[2:]) if masks.ndim == 5 else 0
    return 1 + forgiven * (area(masks) == 0)


def dice_from_sums(shared: Tensor, total: Tensor) -> Tensor:
    return (2 * shared + 1) / (total + 1)


def dice_semimetric_loss(maps: Tensor, shares: Tensor) -> Tensor:
    """Σ|p - y| / (Σp + Σy + 1). For a mask it is 1 - `smooth_dice`, but for shares of votes it is least at p = y.

    Wang et al., "Dice Semimetric Losses", MICCAI 2023.
    """
    maps, shares = judged(maps, shares), shares.nan_to_num()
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
        every_pair = torch.einsum("bmkp,nkp->nbmk", maps.flatten(3), masks.nan_to_num().flatten(2))
    return every_pair[torch.arange(len(masks), device=masks.device), image_index]


def judged_sums(maps: Tensor, masks: Tensor, image_index: Tensor) -> Tensor:
    """As `products`: Σ map over the pixels that each mask does not ignore."""
    return products(maps, (~masks.isnan()).to(maps.dtype), image_index)


def dice_sums(maps: Tensor, masks: Tensor, image_index: Tensor, as_loss: bool = False) -> tuple[Tensor, Tensor]:
    """Σpy and Σp + Σy, each `[N, M, K]`. `as_loss` adds any `loss_smoothing` beyond 1. See `products`."""
    further = loss_smoothing(masks)[:, None] - 1 if as_loss else 0
    totals = judged_sums(maps, masks, image_index) + area(masks)[:, None]
    return products(maps, masks, image_index) + further / 2, totals + further


def dice_table(maps: Tensor, masks: Tensor, image_index: Tensor, annotated: Tensor, as_loss: bool = False) -> Tensor:
    """`[N, M]`: the soft Dice of each mask with each of its image's maps."""
    return annotated_mean(dice_from_sums(*dice_sums(maps, masks, image_index, as_loss)), annotated[:, None])


def sample_likelihood_loss(samples: Tensor, masks: Tensor, annotated: Tensor) -> Tensor:
    """SSN's loss `[N]`, for `samples` `[N, T, K, *spatial]`, `masks` `[N, K, *spatial]` and `annotated` `[N, K]`."""
    each = bce(samples.flatten(0, 1), masks.repeat_interleave(samples.shape[1], dim=0)).view(samples.shape[:3])
    return likelihood_loss(each * pixel_sum(~masks.isnan())[:, None], masks, annotated)


def likelihood_loss(sample_bce: Tensor, masks: Tensor, annotated: Tensor) -> Tensor:
    """-[logsumexp_t Σ log p(y | z_t) - log T] per logit, from each sample's BCE summed over the pixels `[N, T, K]`."""
    logits_per_mask = (pixel_sum(~masks.isnan()) * annotated).sum(-1).clamp(min=1)
    log_likelihood = -(sample_bce * annotated[:, None]).sum(-1)
    return (math.log(sample_bce.shape[1]) - log_likelihood.logsumexp(1)) / logits_per_mask
