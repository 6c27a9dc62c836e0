"""A control that learns no style: MV-UNet's one map, cut at M levels that are chosen on validation masks."""

from collections.abc import Iterable

import torch
from torch import Tensor

from raterseg.methods.base import Logits, Task
from raterseg.methods.batch import Batch
from raterseg.methods.unnamed.mv_unet import MeanVoteOptions, MeanVoteUnet
from raterseg.nn.losses import dice_table, per_pixel
from raterseg.nn.unet import UNet

CANDIDATES = torch.linspace(-5, 5, 41)
_SWEEPS = 4


class Thresholds(MeanVoteUnet):
    outputs = "styles"
    levels: Tensor
    """`[M]`, as logits."""

    def __init__(self, task: Task, options: MeanVoteOptions, unet: UNet) -> None:
        super().__init__(task, options, unet)
        self.register_buffer("levels", torch.linspace(1, -1, task.styles))

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        consensus = self.maps(images)
        return Logits(consensus, consensus[:, None] - per_pixel(self.levels[variants], images))

    def calibrate(self, held_out: Iterable[Batch], progress: float) -> None:
        dice = torch.cat([dice_at_levels(self.maps(batch.images), batch) for batch in held_out])
        self.levels.copy_(CANDIDATES[best_levels(dice, self.task.styles)])


def dice_at_levels(logits: Tensor, batch: Batch) -> Tensor:
    """`[N, levels]`: each mask's Dice with its image's logits, cut at each of `CANDIDATES`."""
    masks = batch.masks.round()
    cuts = ((logits[:, None] > level).float() for level in CANDIDATES.tolist())
    return torch.cat([dice_table(cut, masks, batch.image_index, batch.annotated) for cut in cuts], dim=1)


def best_levels(dice: Tensor, count: int) -> list[int]:
    """The columns of `dice` `[N, levels]` with the highest mean best Dice: each in turn is picked to suit the rest."""
    chosen: list[int] = []
    for _ in range(_SWEEPS * count):
        chosen = chosen[len(chosen) == count :]
        covered = dice[:, chosen].amax(dim=1, keepdim=True) if chosen else dice.new_zeros(())
        scores = torch.maximum(dice, covered).mean(dim=0) + 1e-4 * dice.mean(dim=0)  # a tie goes to the more plausible
        scores[chosen] = -1
        chosen.append(int(scores.argmax()))
    return sorted(chosen, reverse=True)
