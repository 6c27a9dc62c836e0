"""What models of 0.2.0 need to predict: rough samples for a jagged rater, and styles moved towards thresholds."""

import torch
from torch import Tensor
from torch.nn import functional as F

from raterseg.nn.losses import per_pixel

_TEETH = 24
"""Random displacements along the longer side of an input."""
_FINEST = 3
"""The fewest pixels between two of them."""
_HALVINGS = 4
_SHARPNESS = 2.0
"""About that of a variant."""


def even_cuts(count: int) -> Tensor:
    """Logits at the middles of `count` equal ranges of probability, from tight to loose as the styles start."""
    return -((torch.arange(count) + 0.5) / count).logit()


def blended(variants: Tensor, consensus: Tensor, cuts: Tensor, shares: Tensor) -> Tensor:
    """Logits `[B, V, K, *spatial]`, with a cut and its share for each variant."""
    cuts, shares = per_pixel(cuts, consensus), per_pixel(shares, consensus)
    return variants + shares * (_SHARPNESS * (consensus[:, None] - cuts) - variants)


def roughened(logits: Tensor, grain: float, generator: torch.Generator) -> Tensor:
    """Logits `[B, K, *spatial]` under one random warp within the slices, by about `grain` times a tooth's width.

    The warp is built from small steps, so that it does not fold. A spike thinner than a pixel can still break off.
    """
    sides = logits.shape[-2:]
    tooth = max(max(sides) / _TEETH, _FINEST)
    knots = torch.randn(1, 2, *(round(side / tooth) + 1 for side in sides), generator=generator).to(logits.device)
    per_axis = logits.new_tensor([2 * grain * tooth / side for side in reversed(sides)]).view(1, 2, 1, 1)
    shift = F.interpolate(knots, sides, mode="bicubic") * per_axis / 2**_HALVINGS
    still = F.affine_grid(torch.eye(2, 3, device=logits.device)[None], [1, 1, *sides], align_corners=False)

    def warped(maps: Tensor) -> Tensor:
        return F.grid_sample(maps, still + shift.movedim(1, -1), padding_mode="border", align_corners=False)

    for _ in range(_HALVINGS):
        shift = shift + warped(shift)
    return warped(logits.reshape(1, -1, *sides)).view(logits.shape)
