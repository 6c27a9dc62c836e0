"""One picture of how a folder was read: a row for each of a few images, and a column for each mask."""

import io
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from raterseg.core.crops import Crop
from raterseg.core.errors import counted, some
from raterseg.core.objects import with_gaps
from raterseg.core.progress import printable
from raterseg.data.cases import Annotation, Case
from raterseg.data.dataset import Dataset
from raterseg.report.palette import COLOURS
from raterseg.storage.output import write_bytes
from raterseg.views import background, view_of_crops

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TITLE = 6, 8, 40
_INCHES, _HEADING = 2.3, 1.1


def write_contact_sheet(path: Path, data: Dataset, unplaced: Mapping[str, str]) -> None:
    count = min(len(data), _MOST_ROWS)
    cases = [data.cases[at * len(data) // count] for at in range(count)]
    columns = max(1 + min(max(len(_by_rater(case)) for case in cases), _MOST_COLUMNS), 3)
    figure = Figure((columns * _INCHES, count * (_INCHES + 0.3) + _HEADING), layout="constrained")
    for case, row in zip(cases, figure.subplots(count, columns, squeeze=False), strict=True):
        _draw_case(data, case, list(row))
    unused = f"Not used: {counted(len(unplaced), 'file')} ({some(unplaced, 2)})" if unplaced else "Every file is used."
    heading = "\n".join(textwrap.fill(printable(line), 28 * columns) for line in (repr(data), unused))
    figure.suptitle(heading, fontsize=10, parse_math=False)
    names = data.structures.names[: 3 * len(COLOURS)]
    lines = [Line2D([], [], **_pen(index)) for index in range(len(names))]
    legend = figure.legend(lines, map(printable, names), loc="outside lower center", ncols=columns, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.savefig(content := io.BytesIO(), format="png", dpi=110)
    write_bytes(path, content.getvalue())


def _by_rater(case: Case) -> list[list[Annotation]]:
    """A rater's structures share a column. Their repeats, and unnamed masks, have one each."""
    columns, seen = defaultdict(list), defaultdict[object, int](int)
    for mask in case.annotations:
        seen[mask.rater, mask.structure] += 1
        columns[mask.rater, seen[mask.rater, mask.structure]].append(mask)
    return list(columns.values())


def _draw_case(data: Dataset, case: Case, cells: list[Axes]) -> None:
    columns = _by_rater(case)
    drawn = [
        (at, structure, crop.tight())
        for at, masks in enumerate(columns[: len(cells) - 1], start=1)
        for mask in masks
        for structure, crop in _shown(data, case, mask)
    ]
    view = view_of_crops(background(data, case), [("", crop) for _, _, crop in drawn], pictures=len(cells) ** 2)
    more = f"{len(columns) - len(cells) + 1} more masks are not shown" * (len(columns) >= len(cells))
    titles = [(case.name, more or view.caption or case.split or "")]
    titles += [(first.rater or "no rater name", first.name + " …" * bool(rest)) for first, *rest in columns]
    height, width = view.picture.shape[:2]
    for cell in cells:
        cell.set_axis_off()
    for cell, lines in zip(cells, titles, strict=False):
        cell.imshow(view.picture, extent=(0, width, height, 0))
        shown = ("…" * (len(line) > _LONGEST_TITLE) + printable(line[-_LONGEST_TITLE:]) for line in lines)
        cell.set_title("\n".join(shown), fontsize=8, parse_math=False)
    for (at, structure, _), outline in zip(drawn, view.outlines, strict=True):
        for ring in outline.paths:
            cells[at].plot(*ring.T, scalex=False, scaley=False, **_pen(structure))


def _shown(data: Dataset, case: Case, mask: Annotation) -> Iterator[tuple[int, Crop]]:
    """With a gap between touching objects, so that each gets an outline."""
    covered = list(filter(mask.covers, range(len(data.structures))))
    for structure, crop in zip(covered, data.reader.crops(mask, covered, case.shape), strict=True):
        if data.instances and crop.values.any():
            crop = replace(crop, values=with_gaps(data.reader.numbered(mask, structure, crop), case.grid.spacing))
        yield structure, crop


def _pen(structure: int) -> dict[str, Any]:
    lap, index = divmod(structure + 1, len(COLOURS))  # yellow first, which shows best on most images
    return {"color": COLOURS[index], "linestyle": ("-", "--", ":")[lap % 3], "linewidth": 1.2}
