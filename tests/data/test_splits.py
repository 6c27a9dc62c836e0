from collections import Counter

import numpy as np
import pytest

import raterseg
from raterseg.data.splits import with_splits
from tests.helpers import disc, noise


def data_set(seeds, **columns):
    return raterseg.dataset_from_arrays(
        [noise(seed, (8, 8)) for seed in seeds], [disc(3, shape=(8, 8))] * len(seeds), **columns
    )


def splits(data, seed=0):
    return {case.digest: case.split for case in with_splits(data, seed, 0.125).cases}


def test_the_split_is_70_10_20_and_depends_on_the_seed_alone():
    made = splits(data_set(range(100)))
    assert Counter(made.values()) == {"train": 70, "val": 10, "test": 20}
    assert made == splits(data_set(range(99, -1, -1)))
    assert made != splits(data_set(range(100)), seed=1)


@pytest.mark.parametrize("seed", range(5))
def test_a_group_is_never_divided(seed):
    groups = np.random.default_rng(seed).integers(12, size=60).tolist()
    cases = with_splits(data_set(range(60), groups=groups), seed, 0.125).cases
    assert len({(case.group, case.split) for case in cases}) == len(set(groups))
    assert {case.split for case in cases} == {"train", "val", "test"}


def test_copies_of_an_image_stay_together():
    cases = with_splits(data_set(list(range(20)) * 2), 0, 0.125).cases
    assert len({(case.digest, case.split) for case in cases}) == 20


def test_a_missing_validation_split_comes_out_of_train():
    made = list(splits(data_set(range(20), splits=["train"] * 16 + ["test"] * 4)).values())
    assert made[16:] == ["test"] * 4
    assert Counter(made[:16]) == {"train": 14, "val": 2}
