"""Gaussians: over all of an image's logits, with covariance P Pᵀ + diag(v), and over a short code."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

_LARGEST_LOG_DEVIATION = 4.0
LARGEST_DEVIATION = 4.0


class GaussianHead(nn.Module):
    """Pointwise linear maps from features `[N, pixels, F]` to μ, √v (through a bounding sigmoid) and P.

    Rank 0 leaves a diagonal Gaussian. With `mean_prior`, v and P see concat(μ, features).
    """

    def __init__(self, width: int, structures: int, rank: int, mean_prior: bool) -> None:
        super().__init__()
        self.rank, self.mean_prior = rank, mean_prior
        inputs = width + structures * mean_prior
        self.mean = nn.Linear(width, structures)
        # Map 0 gives √v, and the others the columns of P.
        self.spread_weight = nn.Parameter(0.01 * torch.randn(1 + rank, structures, inputs))
        self.spread_bias = nn.Parameter(torch.zeros(1 + rank, structures))
        nn.init.constant_(self.spread_bias[0], -3.0)

    def forward(self, features: Tensor) -> Tensor:
        """μ, `[N, pixels, K]`."""
        return self.mean(features)

    def sample(self, features: Tensor, latent: Tensor, noise: Tensor) -> Tensor:
        """z = μ + P a + √v · b as `[N, S, K, pixels]`, for a = `latent` `[N, S, rank]` and b = `noise`.

        All maps are linear, so μ and a go into the weights: one product does it, and P is never held.
        """
        weight: Tensor = self.spread_weight
        bias: Tensor = self.spread_bias
        structures = self.mean.out_features
        if self.mean_prior:
            on_mean, on_features = weight[..., :structures], weight[..., structures:]
            weight, bias = on_features + on_mean @ self.mean.weight, bias + on_mean @ self.mean.bias
        centre_weight = self.mean.weight + torch.einsum("nsr,rkf->nskf", latent, weight[1:])
        centre_bias = self.mean.bias + latent @ bias[1:]
        weights = torch.cat([weight[:1].expand(len(latent), -1, -1, -1), centre_weight], dim=1)
        biases = torch.cat([bias[:1].expand(len(latent), -1, -1), centre_bias], dim=1)
        maps = torch.bmm(features, weights.flatten(1, 2).mT).mT.contiguous().unflatten(1, (-1, structures))
        deviation, centre = (maps + biases[..., None]).split([1, latent.shape[1]], dim=1)
        return centre + LARGEST_DEVIATION * deviation.clamp(min=-16).sigmoid() * noise


class DiagonalGaussian(NamedTuple):
    """Over codes `[B, n]`."""

    mean: Tensor
    log_deviation: Tensor

    @classmethod
    def of(cls, parameters: Tensor) -> "DiagonalGaussian":
        """From a layer's output `[B, 2n]`. The deviations are bounded, or the divergence can turn NaN."""
        mean, unbounded = parameters.float().chunk(2, dim=1)
        return cls(mean, _LARGEST_LOG_DEVIATION * (unbounded / _LARGEST_LOG_DEVIATION).tanh())

    def codes(self, noise: Tensor) -> Tensor:
        """`[B, S, n]`, from standard normal noise `[B or 1, S, n]`."""
        return self.mean[:, None] + self.log_deviation.exp()[:, None] * noise

    def divergence_from(self, other: "DiagonalGaussian") -> Tensor:
        """KL(self ‖ other), `[B]`."""
        log_ratio, gap = self.log_deviation - other.log_deviation, (self.mean - other.mean) / other.log_deviation.exp()
        return (((2 * log_ratio).exp() + gap.square() - 1) / 2 - log_ratio).sum(dim=1)
