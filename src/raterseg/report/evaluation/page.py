"""What the page of an evaluation shows."""

from dataclasses import replace
from typing import Any

from raterseg.evaluation.results import Evaluation
from raterseg.report import figures
from raterseg.report.audit.study_tables import MOST_IN_FULL
from raterseg.report.evaluation.findings import caption, findings, headline, verdict
from raterseg.report.evaluation.tables import tables
from raterseg.report.palette import Palette


def evaluation_part(result: Evaluation) -> dict[str, Any]:
    raters = [rater.rater for scores in result.structures.values() for rater in scores.raters if rater.rater]
    palette = Palette([*raters, *result.variants])
    typical, *worst = (
        (caption(result, each), figures.overlay(each.drawn, palette), figures.overlay(each.predicted, palette))
        for each in (result.typical, *result.examples)
    )
    kept = max((entry.step for entry in result.history if entry.kept), default=0)
    curves = {
        "Training loss": [(float(entry.step), entry.loss) for entry in result.history],
        "Validation score": [
            (float(each.step), each.validation) for each in result.history if each.validation is not None
        ],
    }
    return {
        "headline": headline(result),
        "verdict": verdict(result),
        "typical": typical,
        "worst": worst,
        "findings": list(findings(result)),
        "several": len(result.structures) > 1,
        "is_brief": len(result.structures) > MOST_IN_FULL,
        "tables": tables(result),
        "curves": [figures.Curve(title, points, kept) for title, points in curves.items() if points],
    }


def evaluation_notebook(result: Evaluation) -> dict[str, Any]:
    part = evaluation_part(replace(result, examples=result.examples[:1]))
    pictures = [
        (f"{side}, in {kind} case. {text}" if side == "Drawn" else side, view)
        for kind, (text, *views) in (("a typical", part["typical"]), ("the worst", part["worst"][0]))
        for side, view in zip(("Drawn", "Predicted"), views, strict=True)
    ]
    return {
        "headline": part["headline"],
        "findings": part["verdict"],
        "tables": part["tables"][:1],
        "pictures": pictures,
    }
