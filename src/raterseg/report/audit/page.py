"""What an audit's page shows, and the same figures for files of their own."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from raterseg.audit.examples import MODEL, MOST_SUSPECTS
from raterseg.audit.figures import Example
from raterseg.audit.findings import KINDS, worst_first
from raterseg.audit.habits import only_two
from raterseg.audit.results import Audit
from raterseg.core.errors import counted
from raterseg.report import figures
from raterseg.report.audit import paper, study_figures, study_tables
from raterseg.report.audit import tables as audit_tables
from raterseg.report.audit.study_tables import MOST_IN_FULL, main_measurements, measurement_label
from raterseg.report.palette import Palette

_MOST_STRUCTURES_DRAWN = 32
_NOTEBOOK_PICTURES, _IN_A_GALLERY = 3, 8
_Card = tuple[Example, figures.Overlay]
_BARS = "Bars are 95% confidence intervals."


def audit_part(result: Audit) -> dict[str, Any]:
    """Of many structures, the page has the figures of the worst few."""
    palette = Palette([MODEL] * bool(result.model) + result.data.raters)
    unit, several = result.data.distance_unit, len(result.structures) > 1
    shown = dict(list(worst_first(result.structures).items())[:MOST_IN_FULL])
    is_brief = len(result.structures) > MOST_IN_FULL
    is_tabled = is_brief and bool(only_two(result.data))  # one table has all that the bias plots would
    suspects: dict[str, list[_Card]] = defaultdict(list)
    disagreements: list[_Card] = []
    for example in result.examples:
        card = example, figures.overlay(example.view, palette, True)
        (disagreements if example.disagreement else suspects[example.mask.kind]).append(card)
    counts = {kind: sum(mask.kind == kind for mask in result.suspicious) for kind in suspects}
    galleries = {f"{counted(counts[kind], 'mask')} {KINDS[kind]}": cards for kind, cards in suspects.items()}
    if 0 < len(pictured := [card for cards in suspects.values() for card in cards]) <= _IN_A_GALLERY:
        galleries = {"Suspicious masks": sorted(pictured, key=lambda card: -card[0].mask.score)}
    matrices = {name: figures.agreement_matrix(audit) for name, audit in shown.items()}
    return {
        "headline": audit_tables.headline(result),
        "verdict": audit_tables.verdict(result),
        "key": audit_tables.key(result),
        "typical": result.typical and (result.typical, figures.overlay(result.typical.view, palette)),
        "findings": audit_tables.further_findings(result),
        "minor_findings": [finding.text for finding in result.findings if finding.minor],
        "others": study_tables.against(result),
        "several": several,
        "is_brief": is_brief,
        "overview": figures.structure_plot(result.structures) if is_brief else None,
        "matrices": {name: matrix for name, matrix in matrices.items() if matrix and len(matrix.cells) > 2},
        "biases": {} if is_tabled else {name: plots for name in shown if (plots := _bias_plots(result, name))},
        "suspects": galleries,
        "in_a_gallery": _IN_A_GALLERY,
        "disagreements": disagreements,
        "disputed": [(picture, figures.overlay(picture.view, palette)) for picture in result.disputed],
        "suspicious": len(result.suspicious),
        "pictured": len(pictured),
        "are_all_pictured": len(pictured) < MOST_SUSPECTS,
        "data": shlex.quote(result.data.title) if result.data.location else "DATA",
        "tables": audit_tables.tables(result),
        "maps": [
            study_figures.map_figure(x, unit, several) for name in shown for x in result.maps if x.structure == name
        ],
        "direction_tables": study_tables.direction_tables(result),
        "object_tables": [] if audit_tables.has_objects(result) else study_tables.object_tables(result),
        "measurement_tables": study_tables.measurement_tables(result),
        "bland_altman": [
            plot for name in shown for _, plot in _bland_altman_plots(result, name, main_measurements(result, name))
        ],
        "paper_tables": paper.paper_tables(result),
        "methods": paper.methods_paragraph(result),
    }


def notebook_part(result: Audit) -> dict[str, Any]:
    palette, examples = Palette([MODEL] * bool(result.model) + result.data.raters), result.examples[:_NOTEBOOK_PICTURES]
    pictures = [(each.caption, figures.overlay(each.view, palette)) for each in [result.typical] if each]
    pictures += [
        (
            f"{each.mask.annotation.name}: {each.disagreement or each.mask.reason}",
            figures.overlay(each.view, palette, True),
        )
        for each in examples
    ]
    names = list(worst_first(result.structures))[:MOST_IN_FULL]
    return {
        "headline": audit_tables.headline(result),
        "findings": audit_tables.verdict(result),
        "tables": audit_tables.tables(result)[:1],
        "plots": [
            replace(plot, title=f"{name}: " * (len(result.structures) > 1) + plot.title)
            for name in names
            for plot in _bias_plots(result, name)[:1]
        ],
        "pictures": pictures,
    }


def figure_files(result: Audit) -> Iterator[tuple[str, str, object]]:
    """Each figure's name, the macro that draws it, and what that takes, with a caption that lets it stand alone."""
    structures, unit = worst_first(result.structures), result.data.distance_unit
    if len(structures) > MOST_IN_FULL and (overview := figures.structure_plot(structures)):
        images = _images(structures[name].agreement.images for name in overview.rows)
        yield "dice-by-structure", "intervals", replace(overview, caption=f"{images} {_BARS}")
    for name, audit in list(structures.items())[:_MOST_STRUCTURES_DRAWN]:
        what = f"{name}. " * (name != "foreground")
        if matrix := figures.agreement_matrix(audit):
            caption = f"{what}Mean Dice of each pair of raters. {_images(pair.images for pair in audit.pairs)}"
            yield f"agreement-{name}", "matrix", replace(matrix, caption=caption)
        for plot in _bias_plots(result, name):
            caption = (
                f"{what}Each rater against {study_tables.against(result)}. "
                f"{_images(audit.raters[rater].shared_images for rater in plot.rows)} {_BARS} "
                "A filled dot has p < 0.05 after Holm's correction."
            )
            yield f"{plot.name}-{name}", "intervals", replace(plot, caption=caption)
        for column, points in _bland_altman_plots(result, name, audit.measurements):
            caption = f"{what}{_images([audit.measurements[column].bland_altman.images])} "
            caption += "The solid line is the mean difference, and the dashed lines are the 95% limits of agreement."
            yield f"bland-altman-{name}-{column}", "bland_altman", replace(points, caption=caption)
    for spread in result.maps:
        caption = f"The standard deviation of the raters' edges, on their consensus. {spread.structure}: one image of "
        caption += f"{structures[spread.structure].local_spread.images:,}."
        figure = replace(study_figures.map_figure(spread, unit, len(structures) > 1), caption=caption)
        yield f"spread-{spread.structure}-{'median' if spread.is_typical else 'largest'}", "spread_map", figure


def _images(counts: Iterable[int]) -> str:
    least, *_, most = sorted([*counts] * 2)
    return f"n = {f'{least:,} to ' * (least < most)}{counted(most, 'image')}."


def _bias_plots(result: Audit, structure: str) -> list[figures.IntervalPlot]:
    """The second of two raters would only mirror the first."""
    mirrored = () if result.reference else only_two(result.data)[1:]
    size = "Volume" if result.data.dimensions == 3 else "Area"
    return figures.bias_plots(result.structures[structure], size, result.data.distance_unit, mirrored)


def _bland_altman_plots(
    result: Audit, structure: str, columns: Iterable[str]
) -> Iterator[tuple[str, study_figures.BlandAltmanPlot]]:
    raters, agreements = result.data.raters, result.structures[structure].measurements
    for column in columns:
        title = f"{structure}: " * (len(result.structures) > 1) + measurement_label(column)
        if plot := study_figures.bland_altman_plot(
            title, result.ratings[structure][column], agreements[column], raters
        ):
            yield column, plot
