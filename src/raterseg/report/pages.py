"""Self-contained HTML pages, with their figures as data beside them."""

import math
import os
from pathlib import Path
from typing import Any

import jinja2

from raterseg.audit.results import Audit
from raterseg.comparison.folder import RECORD_NAME
from raterseg.comparison.results import Comparison
from raterseg.evaluation.results import Evaluation
from raterseg.io.output import check_output_folder, write_text
from raterseg.report import audit_tables, comparison_tables, evaluation_tables, figures
from raterseg.report.markdown import markdown
from raterseg.report.palette import Palette

REPORT_NAME = "report.html"
_MOST_FINDINGS = 60
_PANELS_ACROSS = 5
_MOST_STRUCTURES_DRAWN = 16


def write_report(result: Audit | Evaluation | Comparison, output: str | os.PathLike[str]) -> Path:
    """Write `report.html` and its JSON and CSV files into a new or empty folder. Returns the page's path.

    A comparison may also go into the folder of its runs, where it replaces the report before it.
    """
    folder = Path(output)
    if not (isinstance(result, Comparison) and (folder / RECORD_NAME).is_file()):
        check_output_folder(folder)
    result.write_data(folder)
    if isinstance(result, Comparison):
        return _write_comparison(folder, result)
    if isinstance(result, Audit):
        return _write_page(folder, "Label audit", audit=_audit_part(result))
    return _write_page(folder, "Evaluation", evaluation=_evaluation_part(result))


def write_demo_page(folder: Path, audit: Audit, evaluation: Evaluation) -> Path:
    return _write_page(
        folder, "Demo on synthetic raters", audit=_audit_part(audit), evaluation=_evaluation_part(evaluation)
    )


def _write_comparison(folder: Path, result: Comparison) -> Path:
    from raterseg.report.contours import write_contours  # matplotlib is slow to import

    title, headline = "Comparison of methods", comparison_tables.headline(result)
    findings, tables = list(comparison_tables.findings(result)), comparison_tables.tables(result)
    write_text(folder / "report.md", markdown(title, headline, findings, tables))
    panels = list(result.examples[0].views.items())
    write_contours(folder / "contours.png", panels, min(len(panels), _PANELS_ACROSS))
    palette = Palette(outline.label for _, view in panels for outline in view.outlines)
    examples = [
        (example, [(label, figures.overlay(view, palette)) for label, view in example.views.items()])
        for example in result.examples
    ]
    part = {"headline": headline, "findings": findings, "tables": tables, "examples": examples}
    return _write_page(folder, title, comparison=part)


def _write_page(folder: Path, title: str, **parts: dict[str, Any]) -> Path:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("raterseg.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.tests["known"] = lambda value: not math.isnan(value)
    page = templates.get_template("page.html").render(title=title, most_findings=_MOST_FINDINGS, **parts)
    write_text(folder / REPORT_NAME, page)
    return folder / REPORT_NAME


def _audit_part(result: Audit) -> dict[str, Any]:
    palette, unit = Palette(result.data.raters), result.data.distance_unit
    drawn = list(result.structures.items())[:_MOST_STRUCTURES_DRAWN]
    return {
        "headline": audit_tables.headline(result),
        "findings": [finding.text for finding in result.findings],
        "others": result.reference or "the other raters",
        "several": len(result.structures) > 1,
        "matrices": {name: matrix for name, audit in drawn if (matrix := figures.agreement_matrix(audit))},
        "biases": {name: plots for name, audit in drawn if (plots := figures.bias_plots(audit, unit))},
        "examples": [(example.mask, figures.overlay(example.view, palette, True)) for example in result.examples],
        "suspicious": len(result.suspicious),
        "tables": audit_tables.tables(result),
    }


def _evaluation_part(result: Evaluation) -> dict[str, Any]:
    raters = [rater.rater for scores in result.structures.values() for rater in scores.raters if rater.rater]
    palette = Palette([*raters, *result.variants])
    kept = max((entry.step for entry in result.history if entry.kept), default=0)
    losses = [(float(entry.step), entry.loss) for entry in result.history]
    scores = [(float(entry.step), entry.validation) for entry in result.history if entry.validation is not None]
    return {
        "headline": evaluation_tables.headline(result),
        "findings": list(evaluation_tables.findings(result)),
        "several": len(result.structures) > 1,
        "tables": evaluation_tables.tables(result),
        "examples": [
            (example, figures.overlay(example.drawn, palette), figures.overlay(example.predicted, palette))
            for example in result.examples
        ],
        "curves": [
            figures.Curve(title, points, kept)
            for title, points in (("Training loss", losses), ("Validation score", scores))
            if points
        ],
    }
