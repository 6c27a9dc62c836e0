"""D-Persona: Wu et al., "Diversified and Personalized Multi-rater Medical Image Segmentation", CVPR 2024.

Stage one is a Probabilistic U-Net whose samples are made to span the masks. In stage two it is frozen, and a head for
each rater picks a code from the prior. Here the heads already train beside stage one, without changing it.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from raterseg.methods.base import LAST_STAGE_AT, Logits, Task, VariantKind
from raterseg.methods.batch import Batch
from raterseg.methods.unnamed.prob_unet import Encoded, ProbUnet, ProbUnetOptions
from raterseg.nn.blocks import conv_block, pooled
from raterseg.nn.gaussian import DiagonalGaussian
from raterseg.nn.losses import above, mask_losses
from raterseg.nn.unet import UNet

_HEAD_WIDTH = 8
_PRIOR_DRAWS = 100
_ROUNDING = 0.02


@dataclass(frozen=True)
class DPersonaOptions(ProbUnetOptions):
    beta: float = 10.0
    bound_weight: float = 0.5
    bound_draws: int = 4
    personal: bool = True
    """Without it there is only stage one, which needs no raters' names."""


class DPersona(ProbUnet):
    options_type = DPersonaOptions
    outputs = "raters"
    bank: Tensor
    """The draws from the prior that the raters attend over."""
    is_second_stage: Tensor

    def __init__(self, task: Task, options: DPersonaOptions, unet: UNet) -> None:
        super().__init__(task, options, unet, shown=3)
        self.register_buffer("bank", torch.randn(1, _PRIOR_DRAWS, options.latent_size))
        self.register_buffer("is_second_stage", torch.tensor(False))
        if task.raters:
            self.heads = conv_block(unet.spec.widths[0], task.raters * _HEAD_WIDTH, 3, 2, unet.spec.dimensions)
            self.query_weight = nn.Parameter(0.01 * torch.randn(task.raters, options.latent_size, 2 * _HEAD_WIDTH))
            self.query_bias = nn.Parameter(torch.zeros(task.raters, options.latent_size))

    @classmethod
    def variant_kind(cls, options: DPersonaOptions) -> VariantKind:
        return "raters" if options.personal else "none"

    def fast_parameters(self) -> list[nn.Parameter]:
        return super().fast_parameters() + ([self.query_bias] if self.task.raters else [])

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        encoded = self._encode(images)
        if not len(variants):
            return Logits.single(self._consensus(encoded))
        codes = self._raters_codes(encoded.features, encoded.prior)[:, variants]
        return Logits(self._consensus(encoded), self.combiner(encoded.features, codes))

    def loss(self, batch: Batch) -> Tensor:
        is_frozen = bool(self.is_second_stage)
        self.unet.train(self.training and not is_frozen)
        with torch.set_grad_enabled(torch.is_grad_enabled() and not is_frozen):
            encoded = self._encode(batch.images)
        first = 0 if is_frozen else self._first_stage(batch, encoded)
        return first + (self._second_stage(batch.named(), encoded) if self.task.raters else torch.zeros(()))

    def calibrate(self, held_out: Iterable[Batch], progress: float) -> None:
        self.is_second_stage.fill_(self.task.raters > 0 and progress >= LAST_STAGE_AT)

    def _first_stage(self, batch: Batch, encoded: Encoded) -> Tensor:
        mean, annotated = batch.mean_masks()
        union, intersection = above(mean, _ROUNDING), above(mean, 1 - _ROUNDING)
        loss = self._evidence_bound(batch.images, encoded, *batch.random_masks(), [union, intersection, mean])
        noise = torch.randn(len(mean), self.options.bound_draws, self.options.latent_size, device=mean.device)
        draws = self.combiner(encoded.features, encoded.prior.codes(noise))
        bounds = (draws.amax(dim=1), union), (draws.amin(dim=1), intersection)
        misses = sum(mask_losses(*pair, annotated, self.options.dice_weight).mean() for pair in bounds)
        return loss + self.options.bound_weight * misses

    def _second_stage(self, named: Batch, encoded: Encoded) -> Tensor:
        """Its gradient reaches the heads alone."""
        if not len(named.masks):
            return 0 * self.query_bias.sum()
        features, prior = encoded.features.detach(), DiagonalGaussian(*(each.detach() for each in encoded.prior))
        codes = self._raters_codes(features, prior)[named.image_index, named.rater_index, None]
        fixed = {name: weight.detach() for name, weight in self.combiner.named_parameters()}
        logits = torch.func.functional_call(self.combiner, fixed, (features[named.image_index], codes))[:, 0]
        return mask_losses(logits, named.masks, named.annotated, self.options.dice_weight).mean()

    def _raters_codes(self, features: Tensor, prior: DiagonalGaussian) -> Tensor:
        """`[B, R, latent_size]`: for each rater, a mean of the prior's draws, weighted by attention."""
        summaries = pooled(self.heads(features)).unflatten(1, (2, self.task.raters, -1)).transpose(1, 2).flatten(2)
        queries = torch.einsum("rlw,brw->brl", self.query_weight, summaries) + self.query_bias
        draws = prior.codes(self.bank)
        return ((queries @ draws.mT).float().softmax(dim=2) @ draws).float()
