"""What the page of a comparison shows."""

import math
from dataclasses import replace
from typing import Any

from raterseg.comparison.results import MAIN_TEST, Comparison, Ranking
from raterseg.core.errors import counted
from raterseg.report import figures
from raterseg.report.comparison.findings import findings, headline, verdict
from raterseg.report.comparison.measures import MEASURES
from raterseg.report.comparison.tables import TESTS_TITLE, tables
from raterseg.report.palette import Palette


def comparison_part(result: Comparison) -> dict[str, Any]:
    palette = Palette(
        outline.label for each in result.examples for view in each.views.values() for outline in view.outlines
    )
    found = tables(result)
    first = next((index for index, table in enumerate(found) if table.title.startswith(TESTS_TITLE)), len(found))
    has_raters = result.ranking and not math.isnan(result.ranking.raters.value)
    return {
        "headline": headline(result),
        "verdict": verdict(result),
        "plot": result.ranking and _plot(result.ranking),
        "plot_caption": f"Means over {counted(result.scored[MAIN_TEST].images, 'image')}, with 95% intervals. "
        + f"The dark line marks {'the raters with each other' if has_raters else 'the best'}.",
        "examples": [
            (example, [(label, figures.overlay(view, palette)) for label, view in example.views.items()])
            for example in result.examples
        ],
        "findings": list(findings(result)),
        "tables": found[:first],
        "further_tables": found[first:],
    }


def comparison_notebook(result: Comparison) -> dict[str, Any]:
    part = comparison_part(replace(result, examples=result.examples[:1]))
    return {
        "headline": part["headline"],
        "findings": part["verdict"],
        "tables": part["tables"][:1],
        "plots": [part["plot"]] if part["plot"] else [],
        "pictures": [(f"{each.image}: {label}", view) for each, panels in part["examples"] for label, view in panels],
    }


def _plot(ranking: Ranking) -> figures.IntervalPlot:
    best = next(iter(ranking.means.values()))
    mark = best.value if math.isnan(ranking.raters.value) else ranking.raters.value
    axis = figures.Axis.spanning([mark, *(end for mean in ranking.means.values() for end in vars(mean).values())])
    return figures.IntervalPlot("ranking", MEASURES[ranking.measure].title, mark, axis, ranking.means, [*ranking.means])
