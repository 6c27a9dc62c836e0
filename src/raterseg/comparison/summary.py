"""From the scores of single runs to a method's figures, paired with the reference's."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from statistics import fmean, stdev

from raterseg.comparison.results import Figure, GroupFigures, MethodScores
from raterseg.comparison.scores import Key, RunScores, Series
from raterseg.comparison.significance import overall_p_value, seeds_p_value, with_seeds
from raterseg.evaluation.results import StyleGroup
from raterseg.metrics.intervals import SHARE, SIZE, Jackknife, holm

RunsBySeed = Mapping[int, list[RunScores]]
"""A seed has one run per fold."""
_SIZES = ("hd95", "ece", "ged", "ged_of_samples", "edge_of_samples")
"""The other measures are Dice."""


def paired_scores(runs: Mapping[str, RunsBySeed], reference: str, structure: str) -> dict[str, MethodScores]:
    """Each method's figures. The tests of one measure are corrected together, for the number of methods."""
    rows = {label: method_scores(seeds, runs.get(reference, {}), structure) for label, seeds in runs.items()}
    for measure in {name for row in rows.values() for name in row.measures}:
        figures = {label: row.measures[measure] for label, row in rows.items() if measure in row.measures}
        if baseline := figures.pop(reference, None):
            rows[reference].measures[measure] = replace(baseline, p_value=math.nan, p_overall=math.nan)
            over_images = holm({label: figure.p_value for label, figure in figures.items()})
            over_seeds = holm({label: seeds_p_value(each.by_seed, baseline.by_seed) for label, each in figures.items()})
            overall = holm({label: figure.p_overall for label, figure in figures.items()})
            for label, figure in figures.items():
                rows[label].measures[measure] = replace(
                    figure, p_holm=over_images[label], p_seeds=over_seeds[label], p_overall=overall[label]
                )
    return rows


def method_scores(runs: RunsBySeed, reference: RunsBySeed, structure: str) -> MethodScores:
    every_run = [run for folds in runs.values() for run in folds]
    figures = {}
    for measure in dict.fromkeys(name for run in every_run for name in run.measures.get(structure, ())):
        seeds = _by_seed(runs, structure, measure)
        if not seeds:
            continue
        other_seeds = _by_seed(reference, structure, measure)
        merged, other = _merged(seeds), _merged(other_seeds)
        values = tuple(_mean(series).value for series in seeds)
        deviation = stdev(values) if len(values) > 1 else math.nan
        gaps = _mean({key: merged[key] - other[key] for key in merged if key in other})
        theirs = [_mean(series).value for series in other_seeds]
        figures[measure] = Figure(
            with_seeds(_mean(merged), values, bounds=SIZE if measure in _SIZES else SHARE),
            values,
            deviation,
            gaps.estimate() if runs is reference else with_seeds(gaps, values, theirs),
            p_value=gaps.p_value(),
            p_overall=overall_p_value(gaps, values, theirs),
        )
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


def _mean(series: Series) -> Jackknife:
    return Jackknife.of_mean(list(series.values()), [unit for _, unit, _ in series], [rater for _, _, rater in series])


def _group_figures(groups: list[StyleGroup]) -> GroupFigures:
    def mean(name: str) -> float:
        known = [value for group in groups if not math.isnan(value := getattr(group, name))]
        return fmean(known) if known else math.nan

    styles = dict.fromkeys(style for group in groups for style in group.shares)
    shares = {style: fmean(group.shares.get(style, 0) for group in groups) for style in styles}
    return GroupFigures(
        mean("masks"), mean("dice_iass"), mean("dice_asss"), mean("dice_asss_from_validation"), mean("as2"), shares
    )
