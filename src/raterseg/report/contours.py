"""A picture of contours in a grid of panels."""

import io
import textwrap
from collections.abc import Sequence
from pathlib import Path

from matplotlib import patheffects
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from raterseg.report.palette import Palette
from raterseg.storage.output import write_bytes
from raterseg.views import View

_HALO = [patheffects.withStroke(linewidth=2.6, foreground="#222222")]
_MOST_IN_LEGEND = 16


def write_contours(path: Path, panels: Sequence[tuple[str, View]], columns: int) -> None:
    """Titled views, row by row."""
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(max(2.5 * columns, 6), 2.8 * rows + 0.6), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False).ravel()
    palette = Palette(outline.label for _, view in panels for outline in view.outlines)
    legend = {}
    for axes in grid:
        axes.set_axis_off()
    for (title, view), axes in zip(panels, grid, strict=False):
        axes.imshow(view.picture, extent=(0, view.picture.shape[1], view.picture.shape[0], 0))
        axes.set_title(textwrap.fill(title, 30), fontsize=9, parse_math=False)
        for outline, pen in zip(view.outlines, palette.pens([outline.label for outline in view.outlines]), strict=True):
            look = {"color": pen.colour, "linestyle": (0, pen.dashes), "linewidth": 1.4, "path_effects": _HALO}
            legend[outline.label] = Line2D([], [], **look)  # type: ignore[arg-type]
            for line in outline.paths:
                axes.plot(*line.T, scalex=False, scaley=False, **look)
    if len(legend) < _MOST_IN_LEGEND:  # with more, a pen no longer stands for one name
        key = figure.legend(list(legend.values()), list(legend), loc="outside lower center", ncols=5, frameon=False)
        for text in key.get_texts():
            text.set_parse_math(False)
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=110)
    write_bytes(path, content.getvalue())
