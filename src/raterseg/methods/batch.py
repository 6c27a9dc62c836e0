"""A batch: images, and a flat list of the masks that exist for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from raterseg.nn.transfers import on_cpu, sent, shared

UNNAMED = -1
_LEAST_JUDGED = 0.3
"""Below a half, so that a single drawn slice survives being resampled."""
_LAYOUT = ("image_index", "rater_index", "annotated")


@dataclass(frozen=True)
class Batch:
    """B images, and a flat list of the N masks that exist for them. Methods get one, and `collate` makes one.

    A rater who did not draw an image has no row, and one who drew it twice has two.

    Example:
        >>> items = raterseg.TorchDataset("study/")
        >>> batch = raterseg.collate([items[0], items[1]])
        >>> batch.image_index
        tensor([0, 0, 0, 0, 1, 1, 1, 1])
    """

    images: Tensor
    """`[B, C, *spatial]`. Those that `train` gives to a method are standardised."""
    masks: Tensor
    """`[N, K, *spatial]`, from 0 to 1; fractions where resizing blended an edge. NaN is an ignored pixel."""
    image_index: Tensor
    """`[N]`: which of the images each mask belongs to."""
    rater_index: Tensor
    """`[N]`: who drew each mask, or -1 if it is unnamed."""
    annotated: Tensor
    """`[N, K]`: 1 where the mask gives an opinion on the structure, else 0."""
    member: int = 0
    """The member of an ensemble that this batch is for."""

    def to(self, device: torch.device | str) -> "Batch":
        """Move every tensor.

        Args:
            device: Such as `"cuda"`.

        Returns:
            The batch on that device.
        """
        layout: dict[str, Any] = {name: shared(getattr(self, name), device) for name in _LAYOUT}
        return replace(self, images=sent(self.images, device), masks=sent(self.masks, device), **layout)

    def select(self, chosen: Tensor) -> "Batch":
        """The same images, with only these masks."""
        rows, device = torch.arange(len(self.masks))[on_cpu(chosen)], self.masks.device
        layout: dict[str, Any] = {name: shared(on_cpu(getattr(self, name))[rows], device) for name in _LAYOUT}
        return replace(self, masks=self.masks[sent(rows, device)], **layout)

    def named(self) -> "Batch":
        """Leave out the unnamed masks.

        Returns:
            The same images with the other masks, of which there may be none.
        """
        return self.select(on_cpu(self.rater_index) != UNNAMED)

    def unnamed(self) -> "Batch":
        return self.select(on_cpu(self.rater_index) == UNNAMED)

    def halves(self) -> tuple["Batch", "Batch"]:
        middle = len(self.images) // 2
        first, second = self.select(self.image_index < middle), self.select(self.image_index >= middle)
        return (
            replace(first, images=self.images[:middle]),
            replace(second, images=self.images[middle:], image_index=second.image_index - middle),
        )

    def one_per_rater(self) -> "Batch":
        """Average each rater's repeats on an image. Unnamed masks are left as they are."""
        pairs, slot = self._image_rater_pairs()
        masks, annotated = self.blended(slot, len(pairs), self.annotated)
        return Batch(self.images, masks, pairs[:, 0], pairs[:, 1].clamp(min=UNNAMED), annotated, self.member)

    def mean_masks(self) -> tuple[Tensor, Tensor]:
        """Average each image's masks. A rater's repeats count once together.

        Returns:
            The share of votes `[B, K, *spatial]`, and `[B, K]` with 1 where any mask annotates the structure.
            A mask has no vote on the pixels that it ignores, and the share is NaN where all do.
        """
        pairs, slot = self._image_rater_pairs()
        repeats = self.annotated.new_zeros(len(pairs), self.annotated.shape[1]).index_add_(0, slot, self.annotated)
        return self.blended(self.image_index, len(self.images), self.annotated / repeats[slot].clamp(min=1))

    def random_masks(self) -> tuple[Tensor, Tensor]:
        """Draw one mask at random for each image and structure.

        Returns:
            The masks `[B, K, *spatial]`, and `[B, K]` with 1 where there was one to draw.
        """
        device = self.masks.device
        belongs = self.image_index == torch.arange(len(self.images), device=device)[:, None]
        lots = (1 + torch.rand(len(self.masks), 1, device=device)) * self.annotated
        best, chosen = (belongs[:, :, None] * lots).max(dim=1)
        return self.masks[chosen, torch.arange(self.masks.shape[1], device=device)], (best > 0).float()

    def blended(self, slot: Tensor, slots: int, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The mean of the masks in each slot under `weights` `[N, K]`, and which structures had any weight."""
        belongs = slot == torch.arange(slots, device=slot.device)[:, None]
        shares = belongs * weights.T[:, None]  # [K, slots, N]
        totals = shares.sum(dim=2).T
        with torch.autocast(self.masks.device.type, enabled=False):
            masks = self.masks.flatten(2).transpose(0, 1)
            means = (shares @ masks.nan_to_num() / (shares @ (~masks.isnan()).to(masks.dtype))).transpose(0, 1)
        means = means.where(totals[..., None] > 0, 0).reshape(slots, *self.masks.shape[1:])
        return means, (totals > 0).float()

    def _image_rater_pairs(self) -> tuple[Tensor, Tensor]:
        """The distinct pairs of image and rater, and each mask's index among them. An unnamed mask is a rater."""
        image, rater = on_cpu(self.image_index), on_cpu(self.rater_index)
        rater = torch.where(rater == UNNAMED, UNNAMED - torch.arange(len(rater)), rater)
        pairs, slot = torch.stack([image, rater], dim=1).unique(dim=0, return_inverse=True)
        return sent(pairs, self.masks.device), sent(slot, self.masks.device)


def concatenated(batches: Sequence[Batch]) -> Batch:
    starts = accumulate((len(batch.images) for batch in batches), initial=0)
    shifted = [
        replace(batch, image_index=batch.image_index + start) for batch, start in zip(batches, starts, strict=False)
    ]
    names = ("images", "masks", *_LAYOUT)
    joined: dict[str, Any] = {name: torch.cat([getattr(batch, name) for batch in shifted]) for name in names}
    return Batch(**joined)


def shares_of_judged(marked: Tensor, judged: Tensor) -> Tensor:
    """Masks, from the shares of each resampled pixel that were marked, and that were not ignored."""
    return (marked / judged).clamp(max=1).where(judged > _LEAST_JUDGED, torch.nan)
