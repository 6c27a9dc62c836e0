"""The score that picks the checkpoint to keep. It is the same for every method."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from raterseg.methods.base import Method
from raterseg.methods.batch import UNNAMED, Batch
from raterseg.metrics.overlap import SOFT_THRESHOLDS
from raterseg.nn.losses import above, annotated_mean, dice_table, judged, smooth_dice


class Validation(NamedTuple):
    score: float
    """The mean of Mean Voting and the Dice of each mask with its rater's output, or else with its best style."""
    areas: Tensor
    """Each style's total area, in the network's order."""
    inputs: int


@torch.no_grad()
def validate(network: Method, batches: Iterable[Batch], are_patches: bool) -> Validation:
    """A patch counts only if something is drawn or found on it, or finding nothing anywhere would score highly."""
    task = network.task
    styles = torch.arange(task.raters, task.variants, device=network.order.device)
    voting, matching, inputs, areas = [], [], 0, torch.zeros(task.styles, device=styles.device)
    for batch in batches:
        has_output = (batch.rater_index != UNNAMED) & (task.raters > 0)
        raters, index = batch.rater_index[has_output].unique(return_inverse=True)
        consensus, variants = network(batch.images, torch.cat([styles, raters]))
        if not consensus.isfinite().all():
            return Validation(torch.nan, areas.cpu(), 0)
        votes, annotated = batch.mean_masks()
        cuts = [smooth_dice((consensus.sigmoid() > cut).float(), above(votes, cut)) for cut in SOFT_THRESHOLDS]
        counts = ((votes > 0) | (judged(consensus, votes) > 0)).flatten(1).any(dim=1) | (not are_patches)
        counts &= annotated.any(dim=1)
        voting.append(annotated_mean(torch.stack(cuts).mean(dim=0), annotated)[counts])
        inputs += len(votes)
        drawn = (variants > 0).float()
        areas += drawn[:, : task.styles].flatten(2).sum(dim=(0, 2))
        dice = dice_table(drawn, above(batch.masks, 0.5), batch.image_index, batch.annotated)
        counts = counts[batch.image_index] & batch.annotated.any(dim=1)
        matching.append(dice[has_output].gather(1, task.styles + index[:, None])[:, 0][counts[has_output]])
        if task.styles:
            matching.append(dice[~has_output & counts, : task.styles].amax(dim=1))
    parts = [torch.cat(scores).mean() for scores in (voting, matching) if sum(map(len, scores))]
    return Validation(float(torch.stack(parts).mean()) if parts else 1.0, areas.cpu(), inputs)
