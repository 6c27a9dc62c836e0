"""The cut of a map of probabilities that has the highest expected Dice (Dai and Li, "RankSEG", JMLR 2023).

It lies at half of that Dice: just under 0.5 on a clear image, and far lower on a doubtful one, where 0.5 would lose
much of the structure.
"""

from torch import Tensor

from raterseg.nn.losses import per_pixel, probabilities

_OVERCONFIDENCE = 1.3
"""A network is surer than it should be on images that it has not seen."""
_HIGHEST_LEVEL = 1.5
"""So that nothing is made of an image on which nothing is suspected."""
_ROUNDS = 4


def best_level(logits: Tensor) -> Tensor:
    """What to add to logits `[B, K, *spatial]` so that their best cut is at 0. It broadcasts over them."""
    shares = probabilities(logits / _OVERCONFIDENCE).flatten(2)
    expected, cut = shares.sum(dim=2, keepdim=True), shares.amax(dim=2, keepdim=True) / 2
    for _ in range(_ROUNDS):
        inside = (shares > cut).float()
        cut = (shares * inside).sum(dim=2, keepdim=True) / (inside.sum(dim=2, keepdim=True) + expected)
    return per_pixel((-_OVERCONFIDENCE * cut[..., 0].logit(eps=1e-6)).clamp(max=_HIGHEST_LEVEL), logits)
