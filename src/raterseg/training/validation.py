"""The score that picks the checkpoint to keep. It is the same for every method."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from raterseg.methods.base import Method, VariantKind
from raterseg.methods.batch import UNNAMED, Batch
from raterseg.metrics.overlap import SOFT_THRESHOLDS
from raterseg.nn.losses import covered_mean, soft_dice


class Validation(NamedTuple):
    score: float
    """The mean of Mean Voting and the Dice of each mask with its rater's output, or with its best style."""
    areas: Tensor
    """`[V]`: each variant's total area, in the network's own order."""


@torch.no_grad()
def validate(network: Method, kind: VariantKind, batches: Iterable[Batch]) -> Validation:
    network.eval()
    everyone = network.order.sort().values
    voting, matching, areas = [], [], torch.zeros(len(everyone), device=everyone.device)
    for batch in batches:
        consensus, variants = network(batch.images, everyone)
        if not consensus.isfinite().all():
            return Validation(torch.nan, areas)
        votes, covers = batch.mean_masks()
        cuts = [_dice(consensus.sigmoid() > cut, votes > cut) for cut in SOFT_THRESHOLDS]
        voting.append(covered_mean(torch.stack(cuts).mean(dim=0), covers))
        areas += (variants > 0).sum(dim=(0, 2, 3, 4))
        if kind == "styles":
            dice = _dice((variants > 0)[batch.image_index], batch.masks[:, None] > 0.5)
            matching.append(covered_mean(dice, batch.covers[:, None]).amax(dim=1))
        elif kind == "raters":
            named = batch.select(batch.rater_index != UNNAMED)
            dice = _dice(variants[named.image_index, named.rater_index] > 0, named.masks > 0.5)
            matching.append(covered_mean(dice, named.covers))
    parts = [torch.cat(scores).mean() for scores in (voting, matching) if sum(map(len, scores))]
    return Validation(float(torch.stack(parts).mean()), areas)


def _dice(first: Tensor, second: Tensor) -> Tensor:
    return soft_dice(first.float(), second.float())
