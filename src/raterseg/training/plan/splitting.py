"""Which images a new model learns from."""

from dataclasses import replace

from raterseg.data.dataset import Dataset
from raterseg.data.splits import with_splits, with_whole_units
from raterseg.model.card import ModelCard

_FEWEST_TO_TEST, _FEWEST_TO_VALIDATE = 6, 10
"""Of fewer cases, each teaches the model much, and one or two would say little about it."""


def split_for_training(data: Dataset, seed: int, validation_share: float, begun: ModelCard | None) -> Dataset:
    """The data's own splits are kept. `begun` is the card of the run that is resumed."""
    data = with_whole_units(split_as_begun(data, seed, begun))
    free = {case.unit for case in data.cases if case.split in (None, "train")}
    drawn = with_splits(data, seed, validation_share)
    if len(free) >= _FEWEST_TO_VALIDATE or (begun and begun.known.count("val")):
        return drawn
    spared = ("val", "test") if len(free) < _FEWEST_TO_TEST else ("val",)
    return drawn.with_cases(
        replace(case, split="train") if case.unit in free and case.split in spared else case for case in drawn.cases
    )


def split_as_begun(data: Dataset, seed: int, begun: ModelCard | None) -> Dataset:
    """The way in which splits are drawn may have changed since."""
    splits = begun.known.splits(data) if begun and begun.training.asked.seed == seed else {}
    if data.cases[0].split or not all(case.unit in splits for case in data.cases):
        return data
    return data.with_cases(replace(case, split=splits[case.unit]) for case in data.cases)
