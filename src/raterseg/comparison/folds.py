"""The splits that all methods of a comparison share."""

from dataclasses import replace

import numpy as np

from raterseg.data.dataset import Dataset
from raterseg.data.splits import check_splits, with_splits
from raterseg.errors import RatersegError, argument, counted
from raterseg.methods.base import Recipe


def shared_splits(data: Dataset, folds: int | None) -> list[Dataset]:
    """One data set, or one per fold. Folds leave a given test split alone, so that it stays unseen."""
    if folds is None:
        split = with_splits(data, 0, Recipe.validation_share)
        if not split.subset("test").cases:
            fix = f"Put some there, or give {argument('folds')}."
            raise RatersegError(f"{data.origin}: no image is in the test split. {fix}")
        return [split]
    check_splits(data)
    cases = [case for case in data.cases if case.split != "test"]
    units = sorted({case.unit for case in cases})
    if not 2 <= folds <= len(units):
        raise RatersegError(
            f"{argument('folds')} is {folds}, and {data.origin} has {counted(len(units), 'image')} or groups outside "
            "the test split. Give a number from 2 to that."
        )
    fold_of = dict(zip(units, np.random.default_rng(0).permutation(len(units)) % folds, strict=True))
    divided = (
        data.with_cases(replace(case, split="test" if fold_of[case.unit] == fold else "train") for case in cases)
        for fold in range(folds)
    )
    return [with_splits(fold, 0, Recipe.validation_share) for fold in divided]
