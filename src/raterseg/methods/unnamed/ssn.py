"""Stochastic segmentation networks: Monteiro et al. 2020. A low-rank Gaussian over an image's logits."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from raterseg.methods.base import Logits, Task, UNetMethod
from raterseg.methods.batch import Batch
from raterseg.nn.gaussian import LARGEST_DEVIATION
from raterseg.nn.head import BACKGROUND_LOGIT
from raterseg.nn.losses import judged_sums, likelihood_loss, mask_losses, probabilities, products
from raterseg.nn.unet import UNet


@dataclass(frozen=True)
class SsnOptions:
    rank: int = 10
    pairs: int = 10
    """A step draws this many ± pairs of samples."""
    mean_weight: float = 1.0
    """Of a BCE on μ. The likelihood rewards only the best sample, so the factor can draw the object in μ's place."""


class Ssn(UNetMethod):
    works_in_3d = True
    options_type = SsnOptions

    def __init__(self, task: Task, options: SsnOptions, unet: UNet) -> None:
        # For each structure: μ, √v before its bounding sigmoid, and the columns of P.
        start = torch.tensor([BACKGROUND_LOGIT, -3.0, *[0.0] * options.rank]).repeat_interleave(task.structures)
        super().__init__(task, options, unet, len(start), start)
        self.head.smooth.weight.detach()[task.structures :] *= 0.1

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        return Logits.single(self.maps(images)[:, : self.task.structures])

    def loss(self, batch: Batch) -> Tensor:
        mean, scatter = self._draw(batch.images, len(batch.images), self.options.pairs, None)
        samples = mean + torch.cat([scatter, -scatter], dim=1)
        # BCE is softplus(z) - y·z, so an image's masks can share its samples.
        totals = judged_sums(F.softplus(samples.clamp(min=-20)), batch.masks, batch.image_index)
        sample_bce = totals - products(samples, batch.masks, batch.image_index)
        mean_loss = mask_losses(mean[batch.image_index, 0], batch.masks, batch.annotated, dice_weight=0)
        likelihood = likelihood_loss(sample_bce, batch.masks, batch.annotated)
        return (likelihood + self.options.mean_weight * mean_loss).mean()

    def sample(self, images: Tensor, count: int, generator: torch.Generator) -> Tensor:
        mean, scatter = self._draw(images, 1, count, generator)
        return mean + scatter

    def _draw(self, images: Tensor, rows: int, count: int, generator: torch.Generator | None) -> tuple[Tensor, Tensor]:
        """μ `[B, 1, K, *spatial]`, and P a + √v · b `[B, S, K, *spatial]`. With one row, all images share a and b."""
        maps = self.maps(images).unflatten(1, (-1, self.task.structures))
        mean, deviation, factor = maps.split([1, 1, self.options.rank], dim=1)
        factor = LARGEST_DEVIATION * (factor / LARGEST_DEVIATION).tanh()  # it would blow up over flat background
        device = generator.device if generator else images.device
        latent = torch.randn(rows, count, self.options.rank, generator=generator, device=device).to(images.device)
        noise = torch.randn(rows, count, *mean.shape[2:], generator=generator, device=device).to(images.device)
        coherent = (latent @ factor.flatten(2)).unflatten(2, mean.shape[2:])
        return mean, coherent + LARGEST_DEVIATION * probabilities(deviation) * noise
