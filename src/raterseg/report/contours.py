"""A picture of drawn contours above predicted ones."""

import io
from collections.abc import Sequence
from pathlib import Path

from matplotlib import patheffects
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from raterseg.evaluation.results import Example
from raterseg.io.output import write_bytes
from raterseg.report.palette import Palette

_HALO = [patheffects.withStroke(linewidth=2.8, foreground="#222222")]


def write_contours(path: Path, examples: Sequence[Example]) -> None:
    figure = Figure(figsize=(2.8 * len(examples), 6.2), layout="constrained")
    grid = figure.subplots(2, len(examples), squeeze=False)
    palette = Palette(
        outline.label for example in examples for outline in example.drawn.outlines + example.predicted.outlines
    )
    legend = {}
    for example, column in zip(examples, grid.T, strict=True):
        for view, axes in zip((example.drawn, example.predicted), column, strict=True):
            axes.imshow(view.picture, extent=(0, view.picture.shape[1], view.picture.shape[0], 0))
            axes.set(xticks=[], yticks=[])
            for outline, pen in zip(view.outlines, palette.pens([own.label for own in view.outlines]), strict=True):
                look = {"color": pen.colour, "linestyle": (0, pen.dashes), "linewidth": 1.6, "path_effects": _HALO}
                legend[outline.label] = Line2D([], [], **look)  # type: ignore[arg-type]
                for line in outline.paths:
                    axes.plot(*line.T, scalex=False, scaley=False, **look)
    grid[0, 0].set_ylabel("Masks")
    grid[1, 0].set_ylabel("Predicted")
    key = figure.legend(list(legend.values()), list(legend), loc="outside lower center", ncols=7, frameon=False)
    for text in key.get_texts():
        text.set_parse_math(False)
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=110)
    write_bytes(path, content.getvalue())
