"""The measures of a comparison, and which of them the report tests."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from raterseg.comparison.results import CROSS_VALIDATION, MAIN_TEST, Comparison, MethodScores, RatersFigure
from raterseg.evaluation.scoring import COUNT_ERROR, DICE, OBJECT_F1, PANOPTIC_QUALITY


class Measure(NamedTuple):
    title: str
    sign: int = 1
    """1 if higher is better, -1 if lower is, and 0 if neither."""
    between_raters: str = ""
    """The measure that says the same of the raters with each other."""
    spec: str = ".3f"


MEASURES = {
    "personal_dice": Measure("Personal Dice", between_raters=DICE),
    "per_rater_dice": Measure("Dice at 0.5", between_raters=DICE),
    "average": Measure("Average", between_raters=DICE),
    "mean_voting": Measure("Mean Voting"),
    "consensus_dice": Measure("Consensus Dice"),
    "dice_on_non_empty": Measure("Non-empty Dice"),
    "hd95": Measure("HD95", -1, spec=".2f"),
    "ece": Measure("ECE", -1, spec=".4f"),
    OBJECT_F1: Measure("Object F1", between_raters=OBJECT_F1),
    "consensus_object_f1": Measure("Consensus object F1"),
    PANOPTIC_QUALITY: Measure("Panoptic quality", between_raters=PANOPTIC_QUALITY),
    COUNT_ERROR: Measure("Count error", -1, COUNT_ERROR, ".1f"),
    "best": Measure("Best"),
    "mean": Measure("Mean"),
    "median": Measure("Median"),
    "worst": Measure("Worst"),
    "ged": Measure("GED", -1),
    "dice_match": Measure("Dice_match"),
    "ged_of_samples": Measure("GED, samples", -1),
    "dice_match_of_samples": Measure("Dice_match, samples"),
    "edge_of_samples": Measure("Samples' edge", 0),
}


class Block(NamedTuple):
    """One structure on one test set."""

    where: str
    """For a title, if there are several."""
    rows: dict[str, MethodScores]
    raters: dict[str, RatersFigure]
    images: int
    distance_unit: str


def blocks(result: Comparison) -> Iterator[Block]:
    """The hardest structure first."""
    is_named = len(result.tests) > 1 or result.split == CROSS_VALIDATION
    for test, structures in result.tests.items():
        scored = result.scored[test]
        for structure, rows in sorted(structures.items(), key=lambda item: _best_dice(item[1])):
            names = [result.split if test == MAIN_TEST else test] * is_named + [structure] * (len(structures) > 1)
            where = f" ({', '.join(names)})" if names else ""
            yield Block(where, rows, scored.raters.get(structure, {}), scored.images, scored.distance_unit)


def _best_dice(rows: dict[str, MethodScores]) -> float:
    return max((row.measures["personal_dice"].mean.value for row in rows.values() if row.measures), default=0)


def distinct(block: Block, measures: Iterable[str]) -> list[str]:
    """Without those that only repeat an earlier one, as the best of one output does its worst."""
    first: dict[tuple[tuple[float, ...], ...], str] = {}
    for name in measures:
        figures = (row.measures.get(name) for row in block.rows.values())
        first.setdefault(tuple(tuple(round(x, 9) for x in each.by_seed) if each else () for each in figures), name)
    return list(first.values())


def with_hard_masks(result: Comparison) -> list[str]:
    return [label for label, cost in result.methods.items() if cost.hard_masks]


def tested(result: Comparison, block: Block) -> list[str]:
    """The measures that get a finding. A soft one would be unfair to hard masks."""
    first = OBJECT_F1 if all(OBJECT_F1 in row.measures for row in block.rows.values()) else "personal_dice"
    return [first, "consensus_dice" if with_hard_masks(result) else "mean_voting", "ged"]
