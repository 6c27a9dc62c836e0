"""From the scores of single runs to a method's figures, paired with the reference's."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean, stdev

from raterseg.comparison.results import Figure, GroupFigures, MethodScores
from raterseg.comparison.scores import Key, RunScores, Series
from raterseg.evaluation.results import StyleGroup
from raterseg.metrics.intervals import Estimate, estimate_mean

RunsBySeed = Mapping[int, list[RunScores]]
"""A seed has one run per fold."""


def method_scores(runs: RunsBySeed, reference: RunsBySeed, structure: str) -> MethodScores:
    every_run = [run for folds in runs.values() for run in folds]
    figures = {}
    for measure in dict.fromkeys(name for run in every_run for name in run.measures.get(structure, ())):
        seeds = _by_seed(runs, structure, measure)
        merged, other = _merged(seeds), _merged(_by_seed(reference, structure, measure))
        values = tuple(_estimate(series).value for series in seeds)
        difference = _estimate({key: merged[key] - other[key] for key in merged if key in other})
        figures[measure] = Figure(_estimate(merged), values, stdev(values) if len(values) > 1 else math.nan, difference)
    groups = defaultdict(list)
    for run in every_run:
        for group in run.groups.get(structure, ()):
            groups[group.name].append(group)
    return MethodScores(figures, {name: _group_figures(found) for name, found in groups.items()})


def _by_seed(runs: RunsBySeed, structure: str, measure: str) -> list[Series]:
    merged = (_merged(run.measures.get(structure, {}).get(measure, {}) for run in folds) for folds in runs.values())
    return [series for series in merged if series]


def _merged(many: Iterable[Series]) -> Series:
    values: dict[Key, list[float]] = defaultdict(list)
    for series in many:
        for key, value in series.items():
            values[key].append(value)
    return {key: fmean(found) for key, found in values.items()}


def _estimate(series: Series) -> Estimate:
    return estimate_mean(list(series.values()), [unit for _, unit, _ in series], [rater for _, _, rater in series])


def _group_figures(groups: list[StyleGroup]) -> GroupFigures:
    def mean(name: str) -> float:
        known = [value for group in groups if not math.isnan(value := getattr(group, name))]
        return fmean(known) if known else math.nan

    styles = dict.fromkeys(style for group in groups for style in group.shares)
    shares = {style: fmean(group.shares.get(style, 0) for group in groups) for style in styles}
    return GroupFigures(
        mean("masks"), mean("dice_iass"), mean("dice_asss"), mean("dice_asss_from_validation"), mean("as2"), shares
    )
