"""Which images a new model learns from."""

from dataclasses import replace

from raterseg.data.dataset import Dataset
from raterseg.data.splits import with_splits, with_whole_units
from raterseg.model.card import ModelCard

FEWEST_TO_HOLD_OUT = 10
"""Of fewer cases, each teaches the model much, and one or two would say little about it."""


def split_for_training(data: Dataset, seed: int, validation_share: float, begun: ModelCard | None) -> Dataset:
    """The data's own splits are kept. `begun` is the card of the run that is resumed."""
    data = with_whole_units(split_as_begun(data, seed, begun))
    free = {case.unit for case in data.cases if case.split in (None, "train")}
    if 0 < len(free) < FEWEST_TO_HOLD_OUT and not (begun and begun.known.count("val")):
        return data.with_cases(replace(case, split=case.split or "train") for case in data.cases)
    return with_splits(data, seed, validation_share)


def split_as_begun(data: Dataset, seed: int, begun: ModelCard | None) -> Dataset:
    """The way in which splits are drawn may have changed since."""
    splits = begun.known.splits(data) if begun and begun.training.asked.seed == seed else {}
    if data.cases[0].split or not all(case.unit in splits for case in data.cases):
        return data
    return data.with_cases(replace(case, split=splits[case.unit]) for case in data.cases)
