"""RandAnnotID, a baseline of StyleSeg's paper: the masks are dealt at random to pseudo-raters, with a network each."""

from dataclasses import dataclass

import numpy as np

from raterseg.data.dataset import Dataset
from raterseg.methods.base import DiceOptions, TrainingSubsets
from raterseg.methods.ensemble import Ensemble


@dataclass(frozen=True)
class RandAnnotIdOptions(DiceOptions):
    members: int = 4


class RandAnnotId(Ensemble):
    options_type = RandAnnotIdOptions

    @classmethod
    def training_subsets(cls, data: Dataset, options: RandAnnotIdOptions, seed: int) -> TrainingSubsets:
        masks = data.annotations
        shares = np.array_split(np.random.default_rng(seed).permutation(len(masks)), min(options.members, len(masks)))
        return [(data.only(masks[index] for index in share),) for share in shares]
