"""A comparison as findings and tables."""

import math
from collections.abc import Iterator

from raterseg.comparison.results import CROSS_VALIDATION, MAIN_TEST, Comparison, Figure, GroupFigures, MethodScores
from raterseg.core.errors import counted, some
from raterseg.metrics.intervals import FEWEST_GROUPS, LEVEL
from raterseg.report.glossary import explained
from raterseg.report.table import UNDEFINED, Table, number, with_interval, worth_showing

_AGAINST_RATERS = {
    "average": "Average",
    "per_rater_dice": "Dice at 0.5",
    "personal_dice": "Personal Dice",
    "mean_voting": "Mean Voting",
    "consensus_dice": "Consensus Dice",
    "dice_on_non_empty": "Non-empty Dice",
    "hd95": "HD95",
    "ece": "ECE",
}
_AS_SETS = {
    "best": "Best",
    "mean": "Mean",
    "median": "Median",
    "worst": "Worst",
    "ged": "GED",
    "dice_match": "Dice_match",
    "ged_of_samples": "GED, samples",
    "dice_match_of_samples": "Dice_match, samples",
    "edge_of_samples": "Samples' edge",
}
_PAIRED = {
    "": ("average", "per_rater_dice", "personal_dice", "hd95"),
    ", continued": ("mean_voting", "consensus_dice", "best", "worst", "ged"),
}
"""In two tables, which fit on a page."""
_TITLES = _AGAINST_RATERS | _AS_SETS
_TESTED = ("personal_dice", "mean_voting", "ged")


def headline(result: Comparison) -> str:
    runs = sum(cost.runs for cost in result.methods.values() if not cost.predictions)
    given = dict(result.settings)
    folds = given.pop("folds", None) or given.pop("cross_validate", None)
    settings = ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in given.items())
    scored = f"in {folds}-fold cross-validation on" if result.split == CROSS_VALIDATION else "on the test split of"
    trained = f": {counted(runs, 'run')} with {settings}" if runs else ""
    return f"{counted(len(result.methods), 'method')} {scored} {result.data}{trained}"


def findings(result: Comparison) -> Iterator[str]:
    for run, cause in result.failures.items():
        yield f"Failed, and left out: {run}. {cause}"
    for label, cost in result.methods.items():
        if cost.caveat:
            yield f"{label} is degenerate here: {cost.caveat}."
    if hard := _hard(result):
        yield (
            f"There are only hard masks for {some(hard, 6)}. Average, Mean Voting and ECE take them as probabilities "
            "of 0 and 1, so compare those rows by the other measures."
        )
    seeds = []
    for where, rows in _blocks(result):
        for measure in _tested(result):
            figures = {label: row.measures[measure] for label, row in rows.items() if measure in row.measures}
            if len(figures) > 1:
                seeds += [label for label, figure in figures.items() if len(figure.by_seed) < 2]
                yield _verdict(f"{_TITLES[measure]}{where}", figures, result.reference, -1 if measure == "ged" else 1)
    if seeds:
        yield (
            f"There is only one seed of {some(dict.fromkeys(seeds), 6)}. Another seed could change the order, so "
            "nothing is concluded about those methods. Run three or more seeds of each."
        )


def tables(result: Comparison, in_full: bool = True) -> list[Table]:
    found = []
    for where, rows in _blocks(result):
        personal = "Personal Dice is with the rater's own output, or else with the style picked on validation masks."
        found.append(_figures(f"Against the raters{where}", rows, _AGAINST_RATERS, personal))
        wide = (
            "Best, Mean, Median and Worst are of the outputs' Dice with each mask. Any wide spread raises the best, "
            "so read it with the worst."
        )
        found.append(_figures(f"The outputs as a set{where}", rows, _AS_SETS, wide))
        if in_full:
            found += [
                *_differences(where, rows, result.reference),
                _p_values(where, rows, result),
                *_groups(where, rows),
            ]
    costs = [
        [label, str(cost.runs), f"{cost.seconds:,.0f}", f"{count / 1e6:.2f}", f"{count / 250e3:.1f}"]
        for label, cost in result.methods.items()
        if (count := cost.parameters) is not None
    ]
    header = ["Method", "Runs", "Training, s", "Parameters, M", "Size, MB"]
    found.append(Table("Time and size", header, costs, "Per run, with all members of an ensemble."))
    given = [
        [label, "hard masks" if cost.hard_masks else "probabilities", str(len(cost.predictions))]
        for label, cost in result.methods.items()
        if cost.predictions
    ]
    note = "They were scored as given. Nothing here can tell whether their tool was trained on the scored images."
    note += "".join(
        f"\n{label}: {', '.join(cost.predictions)}" for label, cost in result.methods.items() if cost.predictions
    )
    return worth_showing([*found, Table("Other tools' predictions", ["Method", "Given as", "Seeds"], given, note)])


def _hard(result: Comparison) -> list[str]:
    return [label for label, cost in result.methods.items() if cost.hard_masks]


def _tested(result: Comparison) -> list[str]:
    """The measures that get a verdict. A soft one would be unfair to hard masks."""
    return ["consensus_dice" if name == "mean_voting" and _hard(result) else name for name in _TESTED]


def _blocks(result: Comparison) -> Iterator[tuple[str, dict[str, MethodScores]]]:
    for test, structures in result.tests.items():
        is_named = len(result.tests) > 1 or result.split == CROSS_VALIDATION
        for structure, rows in structures.items():
            names = [result.split if test == MAIN_TEST else test] * is_named + [structure] * (len(structures) > 1)
            yield f" ({', '.join(names)})" if names else "", rows


def _verdict(subject: str, figures: dict[str, Figure], reference: str, sign: int) -> str:
    leader = max(figures, key=lambda label: sign * figures[label].mean.value)
    sentence = f"{subject}: {leader} leads with {figures[leader].mean.value:.3f}."
    standings: dict[str, list[str]] = {}
    for label, figure in figures.items():
        if label != reference and reference in figures:
            standings.setdefault(_standing(figure, sign, reference), []).append(label)
    return " ".join([sentence, *(f"{standing}: {some(labels, 6)}." for standing, labels in standings.items())])


def _standing(figure: Figure, sign: int, reference: str) -> str:
    """A difference is clear only if neither the choice of images nor that of seeds explains it."""
    is_ahead = sign * figure.difference.value > 0
    if math.isnan(figure.p_holm):
        return f"Not tested against {reference}, which takes {FEWEST_GROUPS} independent test images"
    if not figure.p_holm < LEVEL:
        return f"Not told apart from {reference}"
    if figure.p_overall < LEVEL:
        return f"Clearly {'better' if is_ahead else 'worse'} than {reference}"
    return f"{'Ahead of' if is_ahead else 'Behind'} {reference} in these runs, but not shown to hold across seeds"


def _p_values(where: str, rows: dict[str, MethodScores], result: Comparison) -> Table:
    def cell(figure: Figure | None, name: str) -> str:
        p = getattr(figure, name) if figure else math.nan
        return "<0.001" if p < 0.001 else number(p)

    columns = [
        (measure, name, over)
        for measure in _tested(result)
        for name, over in (("p_holm", "images"), ("p_overall", "images and seeds"))
    ]
    cells = [
        [label, *(cell(row.measures.get(measure), name) for measure, name, _ in columns)] for label, row in rows.items()
    ]
    note = (
        "Two-sided p-values, with Holm's correction for the number of methods in a column. The images of a group "
        f"count together. A difference is called clear only where the p-value over images and seeds is below {LEVEL}."
    )
    header = ["Method", *(f"{_TITLES[measure]}, over {over}" for measure, _, over in columns)]
    return Table(f"Tests against {result.reference}{where}", header, cells, note)


def _figures(title: str, rows: dict[str, MethodScores], measures: dict[str, str], note: str) -> Table:
    def cell(figure: Figure | None) -> str:
        if figure is None:
            return UNDEFINED
        return number(figure.mean) + ("" if math.isnan(figure.deviation) else f" ± {figure.deviation:.3f}")

    cells = [[label, *(cell(row.measures.get(name)) for name in measures)] for label, row in rows.items()]
    shown = (label for name, label in measures.items() if any(name in row.measures for row in rows.values()))
    spread = "Means over seeds, ± their standard deviation. " * any("±" in text for row in cells for text in row[1:])
    return Table(title, ["Method", *measures.values()], cells, spread + note + explained(shown))


def _differences(where: str, rows: dict[str, MethodScores], reference: str) -> Iterator[Table]:
    def cell(row: MethodScores, name: str) -> str:
        return with_interval(row.measures[name].difference, "+z.3f") if name in row.measures else UNDEFINED

    seeds = {label: max((len(x.by_seed) for x in row.measures.values()), default=0) for label, row in rows.items()}
    single = [label for label, count in seeds.items() if count < 2]
    note = f"Each method less {reference}, paired by image. The 95% intervals cover the images"
    if len(single) == len(seeds):
        note += " only: with one seed, they leave out how much another training would differ."
    else:
        note += " and the seeds" + (f", but not those of {some(single, 6)}, with one run." if single else ".")
    for suffix, names in _PAIRED.items():
        cells = [[label, *(cell(row, name) for name in names)] for label, row in rows.items() if label != reference]
        yield Table(
            f"Differences from {reference}{where}{suffix}", ["Method", *map(_TITLES.__getitem__, names)], cells, note
        )


def _groups(where: str, rows: dict[str, MethodScores]) -> Iterator[Table]:
    header = ["Group", "Masks", "Dice_IASS", "Dice_ASSS", "Picked on validation", "AS²", "Most wins"]
    for label, scores in rows.items():
        if len(scores.groups) > 1:
            cells = [_group_row(name, group) for name, group in scores.groups.items()]
            yield Table(f"Styles of {label}{where}", header, cells, "Means over the runs." + explained(header))


def _group_row(name: str, group: GroupFigures) -> list[str]:
    style, share = max(group.shares.items(), key=lambda item: item[1])
    figures = group.dice_iass, group.dice_asss, group.dice_asss_from_validation, group.as2
    return [name, f"{group.masks:,.0f}", *map(number, figures), f"{style} ({share:.0%})"]
