"""From the scores of single runs to a method's figures, paired with the reference's, and to a ranking."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, stdev

from raterseg.comparison.results import Figure, GroupFigures, MethodScores, Ranking, RatersFigure, ScoredImages
from raterseg.comparison.scores import PEERS, Key, RunScores, Series
from raterseg.comparison.significance import overall_p_value, seeds_p_value, with_seeds
from raterseg.core.names import natural_order
from raterseg.evaluation.results import StyleGroup
from raterseg.evaluation.scoring import COUNT_ERROR, DICE, OBJECT_F1
from raterseg.metrics.intervals import LEVEL, SHARE, SIZE, Bounds, Jackknife, holm

RunsBySeed = Mapping[int, list[RunScores]]
"""A seed has one run per fold."""
_SIZES = ("hd95", "ece", "ged", "ged_of_samples", "edge_of_samples", COUNT_ERROR)
"""The other measures run from 0 to 1."""


def rank(runs: Mapping[str, RunsBySeed]) -> Ranking | None:
    """The first wins only if it beats each of the others by a two-sided test.

    A claim about all of them needs no correction for their number, and the second side allows for picking the first.
    """
    every_run = [run for seeds in runs.values() for folds in seeds.values() for run in folds]
    scored = [{name for folds in seeds.values() for run in folds for name in run.measures} for seeds in runs.values()]
    if not (structures := sorted(set.intersection(*scored))):
        return None
    has_objects = all(_by_seed(seeds, structures, OBJECT_F1) for seeds in runs.values()) and all(
        any(OBJECT_F1 in run.measures.get(name, ()) for run in every_run) for name in structures
    )
    measure = OBJECT_F1 if has_objects else "personal_dice"
    series = {label: _by_seed(seeds, structures, measure) for label, seeds in runs.items()}
    first, *others = order = sorted(series, key=lambda label: -fmean(_mean(each).value for each in series[label]))
    figures = {label: _figure(series[label], series[first], measure) for label in order}
    p_overall = {label: figures[label].p_overall for label in others}
    return Ranking(
        measure,
        {label: figure.mean for label, figure in figures.items()},
        _mean(_pooled(every_run, structures, PEERS + (OBJECT_F1 if has_objects else DICE))).estimate(SHARE),
        {label: figures[label].p_value for label in others},
        p_overall,
        first
        if others and all(p < LEVEL and figures[label].difference.value < 0 for label, p in p_overall.items())
        else None,
    )


def scored_images(runs: Sequence[RunScores], distance_unit: str) -> ScoredImages:
    raters: dict[str, dict[str, RatersFigure]] = defaultdict(dict)
    named = dict.fromkeys(
        (structure, name) for run in runs for structure in run.measures for name in run.measures[structure]
    )
    for structure, name in named:
        if name.startswith(PEERS) and (series := _pooled(runs, [structure], name)):
            measure = name.removeprefix(PEERS)
            raters[structure][measure] = RatersFigure(_mean(series).estimate(_bounds(measure)), _by_rater(series))
    images = {image for run in runs for found in run.measures.values() for image, _, _ in found.get("ged", ())}
    return ScoredImages(len(images), distance_unit, dict(raters))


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
        if not measure.startswith(PEERS) and (seeds := _by_seed(runs, [structure], measure)):
            theirs = seeds if runs is reference else _by_seed(reference, [structure], measure)
            figures[measure] = _figure(seeds, theirs, measure)
    groups = defaultdict(list)
    for run in every_run:
        for group in run.groups.get(structure, ()):
            groups[group.name].append(group)
    return MethodScores(figures, {name: _group_figures(found) for name, found in groups.items()})


def _figure(seeds: list[Series], reference: list[Series], measure: str) -> Figure:
    merged, other = _merged(seeds), _merged(reference)
    values, theirs = (tuple(_mean(series).value for series in runs) for runs in (seeds, reference))
    gaps = _mean({key: merged[key] - other[key] for key in merged if key in other})
    return Figure(
        with_seeds(_mean(merged), values, bounds=_bounds(measure)),
        values,
        stdev(values) if len(values) > 1 else math.nan,
        gaps.estimate() if seeds is reference else with_seeds(gaps, values, theirs),
        p_value=gaps.p_value(),
        p_overall=overall_p_value(gaps, values, theirs),
        by_rater=_by_rater(merged),
    )


def _bounds(measure: str) -> Bounds:
    return SIZE if measure in _SIZES else SHARE


def _by_rater(series: Series) -> dict[str, float]:
    values = defaultdict(list)
    for (_, _, rater), value in series.items():
        values[rater].append(value)
    return {rater: fmean(values[rater]) for rater in natural_order(values) if rater}


def _by_seed(runs: RunsBySeed, structures: Sequence[str], measure: str) -> list[Series]:
    return [series for folds in runs.values() if (series := _pooled(folds, structures, measure))]


def _pooled(runs: Iterable[RunScores], structures: Sequence[str], measure: str) -> Series:
    """With several structures, each rater of each counts as a rater of their own."""
    return _merged(
        {
            (image, unit, f"{structure}\n{rater}" if len(structures) > 1 else rater): value
            for (image, unit, rater), value in run.measures.get(structure, {}).get(measure, {}).items()
        }
        for run in runs
        for structure in structures
    )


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
