"""The Probabilistic U-Net: Kohl et al. 2018. A few random numbers, tiled over the features, choose one plausible mask.

The prior reads the U-Net's deepest features in place of having an encoder of its own, and the posterior reads them too.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from raterseg.methods.base import DiceOptions, Logits, Method, Recipe, Task
from raterseg.methods.batch import Batch
from raterseg.nn.blocks import channels_last, conv_block, convolution, pooled
from raterseg.nn.gaussian import DiagonalGaussian
from raterseg.nn.head import SegmentationHead
from raterseg.nn.losses import mask_losses, mean_probability, per_pixel, pixel_sum
from raterseg.nn.unet import NetworkSpec, UNet

_POSTERIOR_WIDTHS = (16, 24, 48)
_CONSENSUS_PAIRS = 4
_USUAL_LOG_AREA = 3.0
_FIRST_LOG_DEVIATION = -2.0


@dataclass(frozen=True)
class ProbUnetOptions(DiceOptions):
    latent_size: int = 6
    beta: float = 1.0
    """Of the KL divergence, against the loss summed over the pixels."""


class Encoded(NamedTuple):
    features: Tensor
    summary: Tensor
    """Of the deepest features, `[B, n]`."""
    prior: DiagonalGaussian


class ProbUnet(Method):
    works_in_3d = True
    options_type = ProbUnetOptions
    noise: Tensor
    """The draws whose mean is the consensus. They are fixed, so that a model always gives the same answer."""

    def __init__(self, task: Task, options: ProbUnetOptions, unet: UNet, shown: int = 1) -> None:
        """The posterior is `shown` this many maps of each structure."""
        super().__init__(task, options)
        spec, size = unet.spec, options.latent_size
        widths = pairwise([spec.channels + shown * task.structures, *_POSTERIOR_WIDTHS])
        self.unet, self.combiner = unet, _Combiner(spec, task.structures, size)
        self.reader = nn.Sequential(*(conv_block(a, b, stride=2, dimensions=spec.dimensions) for a, b in widths))
        self.prior = nn.Linear(2 * spec.widths[-1], 2 * size)
        self.posterior = nn.Linear(2 * spec.widths[-1] + 2 * _POSTERIOR_WIDTHS[-1], 2 * size)
        self.from_areas = nn.Linear(shown * task.structures, 2 * size, bias=False)
        # From a wide posterior the codes are mostly noise, and the combiner learns to ignore them.
        self.posterior.bias.detach()[size:] = _FIRST_LOG_DEVIATION
        half = torch.randn(1, _CONSENSUS_PAIRS, size)
        self.register_buffer("noise", torch.cat([half, -half], dim=1))

    @classmethod
    def recipes(cls, accelerated: bool) -> dict[str, Recipe]:
        # β is tuned for AdamW. With Muon, D-Persona's raters can come out far worse than its consensus.
        return {"default": Recipe(muon_lr=0.0)}

    def fast_parameters(self) -> list[nn.Parameter]:
        return list(self.combiner.from_code.parameters())

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        return Logits.single(self._consensus(self._encode(images)))

    def loss(self, batch: Batch) -> Tensor:
        masks, annotated = batch.random_masks()
        return self._evidence_bound(batch.images, self._encode(batch.images), masks, annotated, [masks])

    def sample(self, images: Tensor, count: int, generator: torch.Generator) -> Tensor:
        features, _, prior = self._encode(images)
        noise = torch.randn(1, count, self.options.latent_size, generator=generator)
        return self.combiner(features, prior.codes(noise.to(images.device)))

    def _encode(self, images: Tensor) -> Encoded:
        levels = self.unet.decode(self.unet.encode(images))
        summary = pooled(levels[0])
        return Encoded(levels[-1], summary, DiagonalGaussian.of(self.prior(summary)))

    def _consensus(self, encoded: Encoded) -> Tensor:
        return mean_probability(self.combiner(encoded.features, encoded.prior.codes(self.noise)))

    def _evidence_bound(
        self, images: Tensor, encoded: Encoded, masks: Tensor, annotated: Tensor, shown: list[Tensor]
    ) -> Tensor:
        """The loss of `masks` `[B, K, *spatial]` under a draw from the posterior, plus β · KL(posterior ‖ prior)."""
        maps = [each.nan_to_num() * per_pixel(annotated, each) for each in shown]
        read = pooled(self.reader(channels_last(torch.cat([images, *maps], dim=1))))
        # A short run would not find a small mask among the image's features by itself.
        areas = self.from_areas(pixel_sum(torch.cat(maps, dim=1)).log1p() - _USUAL_LOG_AREA)
        posterior = DiagonalGaussian.of(self.posterior(torch.cat([encoded.summary, read], dim=1)) + areas)
        logits = self.combiner(encoded.features, posterior.codes(torch.randn_like(posterior.mean)[:, None]))[:, 0]
        divergence = self.options.beta * posterior.divergence_from(encoded.prior) / masks[0, 0].numel()
        return (mask_losses(logits, masks, annotated, self.options.dice_weight) + divergence).mean()


class _Combiner(nn.Module):
    """From features and codes `[B, S, latent_size]` to logits `[B, S, K, *spatial]`."""

    def __init__(self, spec: NetworkSpec, structures: int, latent_size: int) -> None:
        super().__init__()
        width = spec.widths[0]
        # A 1×1 convolution of the features with a code tiled beside them is one of the features plus a shift.
        self.from_features, self.from_code = (
            convolution(spec.dimensions, width, width),
            nn.Linear(latent_size, width, bias=False),
        )
        self.mix, self.head = convolution(spec.dimensions, width, width), SegmentationHead(spec, structures)

    def forward(self, features: Tensor, codes: Tensor) -> Tensor:
        shared, shifts = self.from_features(features), self.from_code(codes).unbind(1)
        hidden = ((shared + per_pixel(shift, shared)).relu() for shift in shifts)
        # Beside the features, so that the object is learned as quickly as without these layers.
        return torch.stack([self.head(features + self.mix(each)) for each in hidden], dim=1)
