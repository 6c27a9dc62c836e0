"""A comparison as tables, among them those of the TAB and StyleSeg papers."""

import math
from collections.abc import Iterator, Sequence

from raterseg.comparison.results import MAIN_TEST, Comparison, Figure, GroupFigures, MethodScores
from raterseg.core.errors import counted, some
from raterseg.evaluation.scoring import COUNT_ERROR, DICE, OBJECT_F1, PANOPTIC_QUALITY
from raterseg.metrics.intervals import LEVEL
from raterseg.report.comparison.measures import MEASURES, Block, blocks, distinct, tested, with_hard_masks
from raterseg.report.glossary import explained_once
from raterseg.report.table import UNDEFINED, Best, Table, number, with_interval, worth_showing

TESTS_TITLE = "Differences from"
_RATERS = "Raters with each other"
_OBJECTS = (OBJECT_F1, "consensus_object_f1", PANOPTIC_QUALITY, COUNT_ERROR)
_AGAINST_RATERS = (
    *(
        "personal_dice",
        "per_rater_dice",
        "average",
        "mean_voting",
        "consensus_dice",
        "dice_on_non_empty",
        "hd95",
        "ece",
    ),
)
_AS_SETS = (
    *("best", "mean", "median", "worst", "ged", "dice_match"),
    *("ged_of_samples", "dice_match_of_samples", "edge_of_samples"),
)
_PAIRED = (
    *(OBJECT_F1, PANOPTIC_QUALITY, COUNT_ERROR, "personal_dice", "per_rater_dice", "average"),
    *("mean_voting", "consensus_dice", "hd95", "best", "worst", "ged"),
)
_INTERVALS_ACROSS, _RATERS_ACROSS, _MOST_RATERS = 3, 8, 24
"""The first two fit on a page."""


def ranking_table(result: Comparison) -> list[Table]:
    """With no note, for the terminal."""
    if not (ranking := result.ranking):
        return []
    structures, name = result.tests[MAIN_TEST], ranking.measure
    columns = {MEASURES[name].title: _marked([mean.value for mean in ranking.means.values()], name)}
    columns["95% interval"] = [
        UNDEFINED if math.isnan(mean.low) else f"{mean.low:.3f} to {mean.high:.3f}" for mean in ranking.means.values()
    ]
    for structure, rows in structures.items() if 1 < len(structures) <= _INTERVALS_ACROSS else ():
        figures = (rows[label].measures.get(name) for label in ranking.means)
        columns[structure] = _marked([figure.mean.value if figure else math.nan for figure in figures], name)
    columns["Runs"] = [str(result.methods[label].runs) for label in ranking.means]
    cells = list(zip(ranking.means, *columns.values(), strict=True))
    return worth_showing([Table("Ranking", ["Method", *columns], cells)])


def tables(result: Comparison) -> list[Table]:
    found, wide = [], "Any wide spread of the outputs raises the best, so read it with the worst."
    for block in blocks(result):
        found += [
            _figures("Objects", block, _OBJECTS),
            _figures("Against the raters", block, _AGAINST_RATERS),
            *_by_rater(block, bool(with_hard_masks(result))),
            _figures("The outputs as a set", block, _AS_SETS, wide),
        ]
    for block in blocks(result):
        found += [*_differences(block, result.reference), _p_values(block, result), *_groups(block)]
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
    found.append(Table("Other tools' predictions", ["Method", "Given as", "Seeds"], given, note))
    return explained_once(worth_showing(found))


def _marked(values: Sequence[float], measure: str, suffixes: Sequence[str] = ()) -> list[str]:
    """A column's cells, with the best in bold. All that read the same are the best, unless that is all of them."""
    sign, texts = MEASURES[measure].sign, [number(value, MEASURES[measure].spec) for value in values]
    known = set(texts) - {UNDEFINED}
    best = max(known, key=lambda text: sign * float(text)) if sign and len(known) > 1 else None
    cells = zip(texts, suffixes or [""] * len(texts), strict=True)
    return [Best(text + suffix) if text == best else text + suffix for text, suffix in cells]


def _column(block: Block, measure: str, with_spread: bool = True) -> list[str]:
    """Each method's mean, and then the raters' own."""
    figures, spec = [row.measures.get(measure) for row in block.rows.values()], MEASURES[measure].spec
    spreads = [f" ± {each.deviation:{spec}}" if each and not math.isnan(each.deviation) else "" for each in figures]
    peers = block.raters.get(MEASURES[measure].between_raters)
    means = _marked([figure.mean.value if figure else math.nan for figure in figures], measure, spreads * with_spread)
    return [*means, number(peers.mean, spec) if peers else UNDEFINED]


def _title(block: Block, measure: str) -> str:
    return MEASURES[measure].title + f", {block.distance_unit}" * (measure == "hd95")


def _note(block: Block, columns: Sequence[Sequence[str]]) -> str:
    has_seeds = any("±" in cell for column in columns for cell in column)
    spread = ", ± their standard deviation over seeds" * has_seeds
    return f"Means over {counted(block.images, 'image')}{spread}. The best of a column is in bold."


def _figures(title: str, block: Block, measures: Sequence[str], note: str = "") -> Table:
    measures = distinct(block, measures)
    columns = [_column(block, name) for name in measures]
    cells = list(zip([*block.rows, _RATERS], *columns, strict=True))
    header = ["Method", *(_title(block, name) for name in measures)]
    return Table(title + block.where, header, cells, f"{_note(block, columns)} {note}")


def _by_rater(block: Block, has_hard_masks: bool) -> Iterator[Table]:
    """The main table of TAB's paper. Its soft Dice would be unfair to hard masks."""
    overall = ("per_rater_dice", "consensus_dice") if has_hard_masks else ("average", "mean_voting")
    scores = [row.measures[overall[0]].by_rater for row in block.rows.values()]
    peers = block.raters[DICE].by_rater if DICE in block.raters else {}
    raters = list(dict.fromkeys(rater for by_rater in scores for rater in by_rater))
    note = f"The {'Dice' if has_hard_masks else 'soft Dice'} of each rater's masks with the output for that rater, or "
    note += "with the consensus where a method has none."
    note += f" metrics.json has all {len(raters):,} raters." * (len(raters) > _MOST_RATERS)
    for start in range(0, min(len(raters), _MOST_RATERS) if len(raters) > 1 else 0, _RATERS_ACROSS):
        across = raters[start : start + _RATERS_ACROSS]
        columns = [
            [*_marked([each.get(rater, math.nan) for each in scores], overall[0]), number(peers.get(rater, math.nan))]
            for rater in across
        ]
        columns += [_column(block, name, with_spread=False) for name in overall]
        yield Table(
            f"Methods by raters{block.where}" + ", continued" * bool(start),
            ["Method", *across, *(MEASURES[name].title for name in overall)],
            list(zip([*block.rows, "Other raters"], *columns, strict=True)),
            f"{note} {_note(block, columns)}",
        )


def _p_values(block: Block, result: Comparison) -> Table:
    def cell(figure: Figure | None, name: str) -> str:
        p = getattr(figure, name) if figure else math.nan
        return "<0.001" if p < 0.001 else number(p)

    columns = [
        (measure, name, over)
        for measure in tested(result, block)
        for name, over in (("p_holm", "images"), ("p_overall", "images and seeds"))
    ]
    cells = [
        [label, *(cell(row.measures.get(measure), name) for measure, name, _ in columns)]
        for label, row in block.rows.items()
    ]
    note = (
        "Two-sided p-values, with Holm's correction for the number of methods in a column. The images of a group "
        f"count together. A difference is called clear only where the p-value over images and seeds is below {LEVEL}."
    )
    header = ["Method", *(f"{MEASURES[measure].title}, over {over}" for measure, _, over in columns)]
    return Table(f"Tests against {result.reference}{block.where}", header, cells, note)


def _differences(block: Block, reference: str) -> Iterator[Table]:
    def cell(row: MethodScores, name: str) -> str:
        return with_interval(row.measures[name].difference, f"+z{MEASURES[name].spec}")

    rows = block.rows
    seeds = {label: max((len(x.by_seed) for x in row.measures.values()), default=0) for label, row in rows.items()}
    single = [label for label, count in seeds.items() if count < 2]
    note = (
        f"Each method less {reference}, paired on {counted(block.images, 'image')}. The 95% intervals cover the images"
    )
    if len(single) == len(seeds):
        note += " only: with one seed, they leave out how much another training would differ."
    else:
        note += " and the seeds" + (f", but not those of {some(single, 6)}, with one run." if single else ".")
    measures = [name for name in distinct(block, _PAIRED) if all(name in row.measures for row in rows.values())]
    for start in range(0, len(measures), _INTERVALS_ACROSS):
        names = measures[start : start + _INTERVALS_ACROSS]
        cells = [[label, *(cell(row, name) for name in names)] for label, row in rows.items() if label != reference]
        title = f"{TESTS_TITLE} {reference}{block.where}" + ", continued" * bool(start)
        yield Table(title, ["Method", *(_title(block, name) for name in names)], cells, note)


def _groups(block: Block) -> Iterator[Table]:
    header = ["Group", "Masks", "Dice_IASS", "Dice_ASSS", "Picked on validation", "AS²", "Most wins"]
    for label, scores in block.rows.items():
        if len(scores.groups) > 1:
            cells = [_group_row(name, group) for name, group in scores.groups.items()]
            yield Table(f"Styles of {label}{block.where}", header, cells, "Means over the runs.")


def _group_row(name: str, group: GroupFigures) -> list[str]:
    style, share = max(group.shares.items(), key=lambda item: item[1])
    figures = group.dice_iass, group.dice_asss, group.dice_asss_from_validation, group.as2
    return [name, f"{group.masks:,.0f}", *map(number, figures), f"{style} ({share:.0%})"]
