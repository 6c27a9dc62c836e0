"""The cut of a map of probabilities that has the highest expected Dice (Dai and Li, "RankSEG", JMLR 2023).

It lies at half of that Dice: just under 0.5 on a clear image, and far lower on a doubtful one, where 0.5 would lose
much of the structure. That reckoning takes it for granted that something is there, so it only widens what was found.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from raterseg.methods.batch import Batch
from raterseg.nn.losses import area, per_pixel, probabilities

_OVERCONFIDENCE = 1.3
"""A network is surer than it should be on images that it has not seen."""
_HIGHEST_LEVEL = 1.5
_ROUNDS = 4
_BACKGROUND = -3.0
"""Logits below this stay far from the cut, so they need no path to an object."""
_FARTHEST = 32
_RARELY_EMPTY = 0.02


def count_masks(batch: Batch) -> Tensor:
    """`[2, K]`: how many masks have each structure, and how many of them are empty."""
    return torch.stack([batch.annotated, (area(batch.masks) == 0) * batch.annotated]).sum(dim=1).long()


def is_always_there(counts: Tensor) -> Tensor:
    """`[K]`, from `count_masks`: the structures that may be levelled."""
    return counts[1] < _RARELY_EMPTY * counts[0]


def best_level(logits: Tensor) -> Tensor:
    """What to add to logits `[B, K, *spatial]` so that their best cut is at 0. It broadcasts over them."""
    shares = probabilities(logits / _OVERCONFIDENCE).flatten(2)
    expected, cut = shares.sum(dim=2, keepdim=True), shares.amax(dim=2, keepdim=True) / 2
    for _ in range(_ROUNDS):
        inside = (shares > cut).float()
        cut = (shares * inside).sum(dim=2, keepdim=True) / (inside.sum(dim=2, keepdim=True) + expected)
    return per_pixel((-_OVERCONFIDENCE * cut[..., 0].logit(eps=1e-6)).clamp(max=_HIGHEST_LEVEL), logits)


def levelled(logits: Tensor, is_wanted: Tensor) -> Tensor:
    """Logits `[B, K, *spatial]`, with the objects above 0 grown to the best cut, for the structures `is_wanted` `[K]`.

    What is raised is a pixel's lowest logit on the best path to an object (a reconstruction by dilation). On an
    object's slope that is its own logit. For a faint blob elsewhere it is the background's, so the blob stays as it is.
    """
    is_found = logits > 0
    reached = logits.where(is_found, logits.clamp(max=_BACKGROUND))
    for _ in range(_FARTHEST):
        before, reached = reached, torch.minimum(_dilated(reached), logits)
        if not torch.compiler.is_exporting() and torch.equal(before, reached):
            break
    has_object = logits.flatten(2).amax(dim=2) > 0
    return torch.maximum(logits, reached + best_level(logits) * per_pixel(has_object & is_wanted, logits))


def _dilated(maps: Tensor) -> Tensor:
    """Each pixel's highest neighbour. Pooling makes a far smaller export, but is ten times slower on a CPU."""
    if torch.compiler.is_exporting():
        return (F.max_pool2d if maps.ndim == 4 else F.max_pool3d)(maps, 3, 1, 1)
    for axis, side in enumerate(maps.shape[2:], start=2):
        padded = torch.cat([maps.narrow(axis, 0, 1), maps, maps.narrow(axis, side - 1, 1)], dim=axis)
        maps = padded.narrow(axis, 0, side).maximum(padded.narrow(axis, 2, side)).maximum(maps)
    return maps
