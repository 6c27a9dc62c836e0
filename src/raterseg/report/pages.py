"""Self-contained HTML pages, with their figures as data beside them."""

import math
import os
import re
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from raterseg.audit.results import Audit, write_audit
from raterseg.comparison.folder import RECORD_NAME
from raterseg.comparison.results import Comparison
from raterseg.core.names import safe_names
from raterseg.evaluation.results import Evaluation
from raterseg.report.audit.page import audit_part, figure_files, notebook_part
from raterseg.report.comparison.page import comparison_notebook, comparison_part
from raterseg.report.evaluation.page import evaluation_notebook, evaluation_part
from raterseg.report.latex import LATEX_NAME, latex
from raterseg.report.markdown import markdown
from raterseg.report.table import Best
from raterseg.storage.output import check_output_folder, sole_writer, write_text

REPORT_NAME = "report.html"
_MOST_FINDINGS = 60
_PANELS_ACROSS = 5
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def write_report(result: Audit | Evaluation | Comparison, output: str | os.PathLike[str]) -> Path:
    """Write `report.html` and its JSON and CSV files into a new or empty folder.

    A comparison may also go into the folder of its runs, where it replaces the report before it.

    Args:
        result: An audit, an evaluation or a comparison.
        output: The folder.

    Returns:
        The path of the page.

    Example:
        >>> raterseg.write_report(raterseg.evaluate_predictions("other-tool", "study"), "scores").name
        'report.html'
    """
    folder = Path(output)
    with sole_writer(folder):
        if not (isinstance(result, Comparison) and (folder / RECORD_NAME).is_file()):
            check_output_folder(folder)
        if isinstance(result, Audit):
            return _write_audit(folder, result)
        result.write_data(folder)
        if isinstance(result, Comparison):
            return _write_comparison(folder, result)
        part = evaluation_part(result)
        write_text(folder / LATEX_NAME, latex(part["tables"]))
        return _write_page(folder, "Evaluation", evaluation=part)


def write_demo_page(folder: Path, audit: Audit, evaluation: Evaluation) -> Path:
    return _write_page(
        folder, "Demo on synthetic raters", audit=audit_part(audit), evaluation=evaluation_part(evaluation)
    )


def notebook_html(result: Audit | Evaluation | Comparison) -> str:
    """The verdict, the first table and a few pictures, as a part of a page."""
    if isinstance(result, Audit):
        part = notebook_part(result)
    else:
        part = evaluation_notebook(result) if isinstance(result, Evaluation) else comparison_notebook(result)
    return _templates().get_template("notebook.html").render(part)


def _write_audit(folder: Path, result: Audit) -> Path:
    write_audit(result, folder)
    part, macros = audit_part(result), _templates().get_template("figures.html").module
    if tables := part["paper_tables"]:
        write_text(folder / "paper.md", markdown("Observer study", part["methods"], (), tables))
        write_text(folder / LATEX_NAME, latex(tables))
    drawn = {name: getattr(macros, macro)(figure) for name, macro, figure in figure_files(result)}
    for name, file in (files := safe_names(drawn)).items():
        write_text(folder / "figures" / f"{file}.svg", _NOT_IN_XML.sub(" ", drawn[name]))
    return _write_page(folder, "Label audit", audit=part | {"files": list(files.values())})


def _write_comparison(folder: Path, result: Comparison) -> Path:
    from raterseg.report.contours import write_contours  # matplotlib is slow to import

    title, part = "Comparison of methods", comparison_part(result)
    tables = [*part["tables"], *part["further_tables"]]
    write_text(folder / "report.md", markdown(title, part["headline"], [*part["verdict"], *part["findings"]], tables))
    write_text(folder / LATEX_NAME, latex(tables))
    panels = list(result.examples[0].views.items())
    write_contours(folder / "contours.png", panels, min(len(panels), _PANELS_ACROSS))
    return _write_page(folder, title, comparison=part)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("raterseg.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.tests["known"] = lambda value: not math.isnan(value)
    templates.tests["best"] = lambda cell: isinstance(cell, Best)
    return templates


def _write_page(folder: Path, title: str, **parts: dict[str, Any]) -> Path:
    page = _templates().get_template("page.html").render(title=title, most_findings=_MOST_FINDINGS, **parts)
    write_text(folder / REPORT_NAME, page)
    return folder / REPORT_NAME
