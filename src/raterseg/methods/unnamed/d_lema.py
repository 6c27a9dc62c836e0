"""D-LEMA-style, after Mirikharaji et al. 2021. The details are ours.

Member i learns from all masks, and trusts a pixel as far as learning it helps on subset i.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from raterseg.core.errors import RatersegError
from raterseg.data.cases import Annotation
from raterseg.data.dataset import Dataset
from raterseg.methods.base import DiceOptions, Logits, Method, Task, TrainingSubsets
from raterseg.methods.batch import Batch
from raterseg.methods.unnamed.naive import every_pair_loss
from raterseg.nn.head import SegmentationHead
from raterseg.nn.losses import judged, log_odds, per_pixel, probabilities
from raterseg.nn.unet import UNet

_VIRTUAL_STEP = 2e-3
"""Its length among the weights: short enough to be linear, long enough for float32."""
_LEAST_VARIANCE = 1e-3


@dataclass(frozen=True)
class DLemaOptions(DiceOptions):
    members: int = 3
    """At most; there are no more subsets than one image has masks."""
    dropout: float = 0.2
    passes: int = 8

    def __post_init__(self) -> None:
        if self.dropout >= 1:
            raise RatersegError(f"The option dropout is {self.dropout}. Give a number below 1.")


class BayesianNet(nn.Module):
    """A network and its head, with dropout on the channels that enter its last block."""

    def __init__(self, unet: UNet, structures: int, dropout: float) -> None:
        super().__init__()
        self.unet, self.head, self.dropout = unet, SegmentationHead(unet.spec, structures), dropout

    def draw(self, *shape: int) -> Tensor:
        device = self.head.smooth.weight.device
        return F.dropout(torch.ones(*shape, self.unet.spec.last_inputs, device=device), self.dropout)

    def forward(self, images: Tensor, kept: Tensor) -> Tensor:
        """Logits `[B, T, K, *spatial]`, for the T dropout masks `[T, B or 1, channels]`."""
        *coarse, finest = self.unet.encode(images)
        features = self.unet.join(self.unet.decode(coarse), finest)
        passes = [self.unet.blocks[-1](features * per_pixel(channels, features)) for channels in kept]
        return torch.stack([self.head(decoded) for decoded in passes], dim=1)


class DLema(Method):
    works_in_3d = True
    options_type = DLemaOptions
    passes: Tensor
    """The dropout masks of prediction. They are drawn once, so that a model always gives the same answer."""

    def __init__(self, task: Task, options: DLemaOptions, *unets: UNet) -> None:
        super().__init__(task, options)
        self._members = [BayesianNet(unet, task.structures, options.dropout) for unet in unets]
        self.members = nn.ModuleList(self._members)
        self.register_buffer("passes", self._members[0].draw(options.passes, 1))

    @classmethod
    def training_subsets(cls, data: Dataset, options: DLemaOptions, seed: int) -> TrainingSubsets:
        rng = np.random.default_rng(seed)
        subsets: list[list[Annotation]] = [[] for _ in range(min(options.members, data.most_masks))]
        for case in data.cases:
            rivals = defaultdict(list)
            for index in rng.permutation(len(case.annotations)):
                rivals[case.annotations[index].structure].append(case.annotations[index])
            for masks in rivals.values():
                for subset, mask in zip(rng.permutation(len(subsets)), masks, strict=False):
                    subsets[subset].append(mask)
        return [(data, data.only(subset)) for subset in subsets]

    @classmethod
    def caveat(cls, data: Dataset) -> str | None:
        return None if data.most_masks > 1 else "with one mask per image it has one member, and no contradictions"

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        draws = torch.stack(
            [member(images, self.passes).sigmoid() for member in self.members]
        )  # [E, B, T, K, *spatial]
        means = draws.mean(dim=2)
        trust = 1 / ((draws - means[:, :, None]).square().mean(dim=2) + _LEAST_VARIANCE)
        return Logits.single(log_odds((trust * means).sum(dim=0) / trust.sum(dim=0)))

    def loss(self, batch: Batch) -> Tensor:
        losses, weights = self.weighed_pixels(*batch.halves())
        return (weights * losses).sum()

    def weighed_pixels(self, noisy: Batch, trusted: Batch) -> tuple[Tensor, Tensor]:
        """Each pixel's BCE `[N, K, *spatial]` in `noisy`, and its weight.

        At zero weights, -∂L_trusted/∂w after a virtual step is ∇L_trusted · ∇(the pixel's loss). That is also how
        fast the pixel's loss falls along a step on L_trusted, which one more forward pass gives for all pixels.
        """
        member = self._members[noisy.member]
        with torch.autocast(noisy.images.device.type, enabled=False):  # half precision would drown the difference
            kept = member.draw(1, len(noisy.images))
            moved = self._after_virtual_step(member, trusted)
            logits = member(noisy.images, kept)[noisy.image_index, 0]
            with torch.no_grad():
                change = functional_call(member, moved, (noisy.images, kept))[noisy.image_index, 0] - logits
                gains = judged((noisy.masks - probabilities(logits)) * change, noisy.masks).clamp(min=0)
                weights = gains * per_pixel(noisy.annotated, gains)
        losses = F.binary_cross_entropy_with_logits(logits, noisy.masks.nan_to_num(), reduction="none")
        return losses, weights / weights.sum().clamp(min=1e-20)

    def _after_virtual_step(self, member: BayesianNet, trusted: Batch) -> dict[str, Tensor]:
        learned = ((name, weight) for name, weight in member.named_parameters() if weight.requires_grad)
        weights = {name: weight.detach().requires_grad_() for name, weight in learned}
        statistics = {name: buffer.clone() for name, buffer in member.named_buffers()}
        logits = functional_call(member, weights | statistics, (trusted.images, member.draw(1, len(trusted.images))))
        loss = every_pair_loss(logits[:, 0], trusted, self.options.dice_weight)
        gradients = dict(zip(weights, torch.autograd.grad(loss, list(weights.values())), strict=True))
        lr = _VIRTUAL_STEP / nn.utils.get_total_norm(gradients.values()).clamp(min=1e-12)
        return {name: weight.detach() - lr * gradients[name] for name, weight in weights.items()} | statistics
