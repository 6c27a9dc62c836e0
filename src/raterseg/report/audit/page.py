"""What an audit's page shows, and the same figures for files of their own."""

from collections.abc import Iterator
from typing import Any

from raterseg.audit.examples import MODEL
from raterseg.audit.results import Audit
from raterseg.report import figures
from raterseg.report.audit import paper, study_figures, study_tables
from raterseg.report.audit import tables as audit_tables
from raterseg.report.audit.study_tables import MOST_IN_FULL, main_measurements, measurement_label
from raterseg.report.palette import Palette

_MOST_STRUCTURES_DRAWN = 32


def audit_part(result: Audit) -> dict[str, Any]:
    palette = Palette([MODEL] * bool(result.model) + result.data.raters)
    unit, several = result.data.distance_unit, len(result.structures) > 1
    drawn = list(result.structures.items())[:_MOST_STRUCTURES_DRAWN]
    is_brief = len(result.structures) > MOST_IN_FULL
    size = "Volume" if result.data.dimensions == 3 else "Area"
    cards = [(example, figures.overlay(example.view, palette, True)) for example in result.examples]
    plots = {(name, column): plot for name, _ in drawn for column, plot in _bland_altman_plots(result, name)}
    return {
        "headline": audit_tables.headline(result),
        "findings": [finding.text for finding in result.findings if not finding.minor],
        "minor_findings": [finding.text for finding in result.findings if finding.minor],
        "others": study_tables.against(result),
        "several": several,
        "is_brief": is_brief,
        "overview": figures.structure_plot(result.structures) if is_brief else None,
        "matrices": {
            name: matrix
            for name, audit in drawn
            if (matrix := figures.agreement_matrix(audit)) and not (is_brief and len(matrix.cells) == 2)
        },
        "biases": {name: found for name, audit in drawn if (found := figures.bias_plots(audit, size, unit))},
        "suspects": [card for card in cards if not card[0].disagreement],
        "disagreements": [card for card in cards if card[0].disagreement],
        "suspicious": len(result.suspicious),
        "tables": audit_tables.tables(result),
        "maps": [(spread, study_figures.map_figure(spread, unit, several)) for spread in result.maps],
        "direction_tables": study_tables.direction_tables(result),
        "lesion_tables": study_tables.lesion_tables(result),
        "measurement_tables": study_tables.measurement_tables(result),
        "all_bland_altman": plots,
        "bland_altman": [plot for (name, column), plot in plots.items() if column in main_measurements(result, name)],
        "paper_tables": paper.paper_tables(result),
        "methods": paper.methods_paragraph(result),
    }


def figure_files(part: dict[str, Any]) -> Iterator[tuple[str, str, object]]:
    """Each figure's name, the macro that draws it, and what that takes."""
    if part["overview"]:
        yield "dice-by-structure", "intervals", part["overview"]
    for structure, matrix in part["matrices"].items():
        yield f"agreement-{structure}", "matrix", matrix
    for structure, plots in part["biases"].items():
        yield from ((f"{plot.name}-{structure}", "intervals", plot) for plot in plots)
    for spread, figure in part["maps"]:
        yield f"spread-{spread.structure}-{'median' if spread.is_typical else 'largest'}", "spread_map", figure
    for (structure, column), plot in part["all_bland_altman"].items():
        yield f"bland-altman-{structure}-{column}", "bland_altman", plot


def _bland_altman_plots(result: Audit, structure: str) -> Iterator[tuple[str, study_figures.BlandAltmanPlot]]:
    raters = result.data.raters
    for column, agreement in result.structures[structure].measurements.items():
        title = f"{structure}: " * (len(result.structures) > 1) + measurement_label(column)
        if plot := study_figures.bland_altman_plot(title, result.ratings[structure][column], agreement, raters):
            yield column, plot
