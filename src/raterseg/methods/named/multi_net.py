"""Multi-Net: one network per rater."""

from raterseg.data.dataset import Dataset
from raterseg.methods.base import DiceOptions, TrainingSubsets
from raterseg.methods.ensemble import Ensemble


class MultiNet(Ensemble):
    outputs = "raters"

    @classmethod
    def training_subsets(cls, data: Dataset, options: DiceOptions, seed: int) -> TrainingSubsets:
        return [(data.only(mask for mask in data.annotations if mask.rater == rater),) for rater in data.raters]
