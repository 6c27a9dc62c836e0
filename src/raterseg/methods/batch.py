"""A batch: images, and a flat list of the masks that exist for them."""

from dataclasses import dataclass, fields

import torch
from torch import Tensor

UNNAMED = -1


@dataclass(frozen=True)
class Batch:
    images: Tensor
    """`[B, C, H, W]`, standardised."""
    masks: Tensor
    """`[N, K, H, W]`, from 0 to 1; fractions where resizing blended an edge."""
    image_index: Tensor
    """`[N]`"""
    rater_index: Tensor
    """`[N]`; UNNAMED if nobody knows."""
    covers: Tensor
    """`[N, K]`: 1 where the mask gives an opinion on the structure, else 0."""

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(getattr(self, field.name).to(device, non_blocking=True) for field in fields(self)))

    def select(self, chosen: Tensor) -> "Batch":
        """The same images, with only these masks."""
        return Batch(
            self.images, self.masks[chosen], self.image_index[chosen], self.rater_index[chosen], self.covers[chosen]
        )

    def one_per_rater(self) -> "Batch":
        """Average each rater's repeats on an image. Unnamed masks each stay their own."""
        own_number = UNNAMED - torch.arange(len(self.masks), device=self.masks.device)
        hand = torch.where(self.rater_index == UNNAMED, own_number, self.rater_index)
        pairs, slot = torch.stack([self.image_index, hand], dim=1).unique(dim=0, return_inverse=True)
        masks, covers = self._averaged(slot, len(pairs))
        return Batch(self.images, masks, pairs[:, 0], pairs[:, 1].clamp(min=UNNAMED), covers)

    def mean_masks(self) -> tuple[Tensor, Tensor]:
        """Each image's share of votes `[B, K, H, W]`, every rater counting once, and what it covers `[B, K]`."""
        merged = self.one_per_rater()
        return merged._averaged(merged.image_index, len(self.images))

    def random_masks(self) -> tuple[Tensor, Tensor]:
        """One mask of each image drawn at random `[B, K, H, W]`, and what it covers `[B, K]`."""
        device = self.masks.device
        belongs = self.image_index == torch.arange(len(self.images), device=device)[:, None]
        lots = (1 + torch.rand(len(self.masks), 1, device=device)) * self.covers
        best, chosen = (belongs[:, :, None] * lots).max(dim=1)
        return self.masks[chosen, torch.arange(self.masks.shape[1], device=device)], (best > 0).float()

    def _averaged(self, slot: Tensor, slots: int) -> tuple[Tensor, Tensor]:
        counts = self.covers.new_zeros(slots, self.covers.shape[1]).index_add_(0, slot, self.covers)
        totals = self.masks.new_zeros(slots, *self.masks.shape[1:])
        totals.index_add_(0, slot, self.masks * self.covers[..., None, None])
        return totals / counts.clamp(min=1)[..., None, None], counts.clamp(max=1)
