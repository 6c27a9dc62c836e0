"""Losses per mask and structure. Each reduces the last two axes, H and W."""

import math

from torch import Tensor
from torch.nn import functional as F

_SATURATED = 16.0


def probabilities(logits: Tensor) -> Tensor:
    """The sigmoid, cut off before it yields denormal floats, which slow a CPU several times over."""
    return logits.clamp(-_SATURATED, _SATURATED).sigmoid()


def bce(logits: Tensor, masks: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, masks.expand_as(logits), reduction="none").mean((-2, -1))


def soft_dice(maps: Tensor, masks: Tensor) -> Tensor:
    """(2·Σpy + 1) / (Σp + Σy + 1)."""
    return dice_from_sums((maps * masks).sum((-2, -1)), maps.sum((-2, -1)) + masks.sum((-2, -1)))


def dice_from_sums(shared: Tensor, total: Tensor) -> Tensor:
    return (2 * shared + 1) / (total + 1)


def covered_mean(values: Tensor, covers: Tensor) -> Tensor:
    """The mean over the last axis, K, of the structures that a mask covers."""
    return (values * covers).sum(-1) / covers.sum(-1).clamp(min=1)


def sample_likelihood_loss(samples: Tensor, masks: Tensor, covers: Tensor) -> Tensor:
    """SSN's loss, per logit: -[logsumexp_t Σ log p(y | z_t) - log T].

    `samples` is `[N, T, K, H, W]`, `masks` `[N, K, H, W]`, `covers` `[N, K]`; the result is `[N]`.
    """
    logits_per_mask = masks.shape[-2] * masks.shape[-1] * covers.sum(-1).clamp(min=1)
    log_likelihood = -covered_mean(bce(samples, masks[:, None]), covers[:, None]) * logits_per_mask[:, None]
    return (math.log(samples.shape[1]) - log_likelihood.logsumexp(1)) / logits_per_mask
