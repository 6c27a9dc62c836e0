"""A comparison as findings and tables."""

import math
from collections.abc import Iterator

from raterseg.comparison.results import Comparison, Figure, GroupFigures, MethodScores
from raterseg.errors import counted, some
from raterseg.report.glossary import explained
from raterseg.report.table import UNDEFINED, Table, number, with_interval, worth_showing

_AGAINST_RATERS = {
    "average": "Average",
    "per_rater_dice": "Dice at 0.5",
    "personal_dice": "Personal Dice",
    "mean_voting": "Mean Voting",
    "consensus_dice": "Consensus Dice",
    "dice_on_non_empty": "Non-empty",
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
_PAIRED = ("average", "per_rater_dice", "personal_dice", "mean_voting", "consensus_dice", "best", "worst", "ged")
_TITLES = _AGAINST_RATERS | _AS_SETS
_SPREAD_NOTE = "Means over seeds, ± their standard deviation."


def headline(result: Comparison) -> str:
    runs = counted(sum(cost.runs for cost in result.methods.values()), "run")
    settings = ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in result.settings.items())
    return f"{counted(len(result.methods), 'method')} on {result.data}: {runs} with {settings}"


def findings(result: Comparison) -> Iterator[str]:
    for run, cause in result.failures.items():
        yield f"Failed, and left out: {run}. {cause}"
    for label, cost in result.methods.items():
        if cost.caveat:
            yield f"{label} is degenerate here: {cost.caveat}."
    for where, rows in _blocks(result):
        for measure in ("personal_dice", "mean_voting", "ged"):
            figures = {label: row.measures[measure] for label, row in rows.items() if measure in row.measures}
            if len(figures) > 1:
                yield _verdict(f"{_TITLES[measure]}{where}", figures, result.reference, -1 if measure == "ged" else 1)


def tables(result: Comparison, in_full: bool = True) -> list[Table]:
    found = []
    for where, rows in _blocks(result):
        personal = "Personal Dice is with the rater's own output, or else with the style picked on validation masks."
        found.append(_figures(f"Against the raters{where}", rows, _AGAINST_RATERS, f"{_SPREAD_NOTE} {personal}"))
        wide = "Any wide spread raises the best output, so read it with the worst. Lower GED is better."
        found.append(_figures(f"The outputs as a set{where}", rows, _AS_SETS, f"{_SPREAD_NOTE} {wide}"))
        if in_full:
            found += [_differences(where, rows, result.reference), *_groups(where, rows)]
    costs = [
        [
            label,
            str(cost.runs),
            f"{cost.seconds:,.0f}",
            f"{cost.parameters / 1e6:.2f}",
            f"{cost.parameters / 250e3:.1f}",
        ]
        for label, cost in result.methods.items()
    ]
    header = ["Method", "Runs", "Training, s", "Parameters, M", "Size, MB"]
    return worth_showing([*found, Table("Time and size", header, costs, "Per run, with all members of an ensemble.")])


def _blocks(result: Comparison) -> Iterator[tuple[str, dict[str, MethodScores]]]:
    for test, structures in result.tests.items():
        for structure, rows in structures.items():
            names = [test] * (len(result.tests) > 1) + [structure] * (len(structures) > 1)
            yield f" ({', '.join(names)})" if names else "", rows


def _verdict(subject: str, figures: dict[str, Figure], reference: str, sign: int) -> str:
    leader = max(figures, key=lambda label: sign * figures[label].mean.value)
    sentence = f"{subject}: {leader} leads with {figures[leader].mean.value:.3f}."
    clear = {
        label: sign * figure.difference.value for label, figure in figures.items() if figure.difference.excludes(0)
    }
    for word, labels in (
        ("Clearly better than", [label for label, gain in clear.items() if gain > 0]),
        ("Clearly worse than", [label for label, gain in clear.items() if gain < 0]),
        ("Not told apart from", [label for label in figures if label not in (*clear, reference)]),
    ):
        sentence += f" {word} {reference}: {some(labels, 6)}." if labels and reference in figures else ""
    return sentence


def _figures(title: str, rows: dict[str, MethodScores], measures: dict[str, str], note: str) -> Table:
    def cell(figure: Figure | None) -> str:
        if figure is None:
            return UNDEFINED
        return number(figure.mean) + ("" if math.isnan(figure.deviation) else f" ± {figure.deviation:.3f}")

    cells = [[label, *(cell(row.measures.get(name)) for name in measures)] for label, row in rows.items()]
    shown = (label for name, label in measures.items() if any(name in row.measures for row in rows.values()))
    return Table(title, ["Method", *measures.values()], cells, note + explained(shown))


def _differences(where: str, rows: dict[str, MethodScores], reference: str) -> Table:
    cells = [
        [
            label,
            *(
                with_interval(row.measures[name].difference, "+.3f") if name in row.measures else UNDEFINED
                for name in _PAIRED
            ),
        ]
        for label, row in rows.items()
        if label != reference
    ]
    note = "Paired by test image, with 95% intervals. They cover the choice of images, not that of seeds."
    return Table(f"Differences from {reference}{where}", ["Method", *map(_TITLES.__getitem__, _PAIRED)], cells, note)


def _groups(where: str, rows: dict[str, MethodScores]) -> Iterator[Table]:
    header = ["Group", "Masks", "Dice_IASS", "Dice_ASSS", "Picked on validation", "AS²", "Most wins"]
    for label, scores in rows.items():
        if len(scores.groups) > 1:
            cells = [_group_row(name, group) for name, group in scores.groups.items()]
            yield Table(f"Styles of {label}{where}", header, cells, "Means over the runs. Small groups inflate AS².")


def _group_row(name: str, group: GroupFigures) -> list[str]:
    style, share = max(group.shares.items(), key=lambda item: item[1])
    figures = group.dice_iass, group.dice_asss, group.dice_asss_from_validation, group.as2
    return [name, f"{group.masks:,.0f}", *map(number, figures), f"{style} ({share:.0%})"]
