"""The geometry of a page's figures. The templates turn it into SVG, and escape all text."""

import base64
import colorsys
import io
import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from raterseg.audit.figures import StructureAudit
from raterseg.core.arrays import Floats
from raterseg.core.digest import digest
from raterseg.metrics.intervals import Estimate
from raterseg.report.palette import STANDOUT, Palette, Pen
from raterseg.views import Outline, View

MOST_RATERS = 30
_MOST_LEVEL_NAMES, _LONGEST_NAME = 8, 14
_LEAST_REACH = 0.05
"""Of a bias plot's axis, so that trifling differences do not look stark."""


@dataclass(frozen=True)
class Overlay:
    width: int
    height: int
    picture: str
    lines: list[tuple[str, Pen, bool]]
    """Each outline's SVG path, its pen, and whether it stands out."""
    legend: dict[str, Pen]
    caption: str

    @property
    def key(self) -> str:
        """An ID for its lines, which only the same lines share."""
        return f"lines-{digest([[path, pen.colour, str(pen.dashes)] for path, pen, _ in self.lines])}"


def overlay(view: View, palette: Palette, highlight_last: bool = False) -> Overlay:
    labels = [outline.label + _whereabouts(outline) for outline in view.outlines]
    pens = palette.pens([outline.label for outline in view.outlines])
    if highlight_last:
        labels[-1], pens[-1] = "this mask" + _whereabouts(view.outlines[-1]), STANDOUT
    paths = [svg_path(outline.paths) for outline in view.outlines]
    return Overlay(
        view.picture.shape[1],
        view.picture.shape[0],
        data_url(Image.fromarray(view.picture), "jpeg"),
        sorted(((path, pen, pen is STANDOUT) for path, pen in zip(paths, pens, strict=True)), key=lambda line: line[2]),
        dict(zip(labels, pens, strict=True)),
        view.caption,
    )


def _whereabouts(outline: Outline) -> str:
    """Why a mask has no line in the picture."""
    if outline.paths:
        return ""
    if not outline.slices:
        return " (empty)"
    if outline.is_cut_off:
        return " (nothing in this part)"
    if outline.is_in_view:
        return " (too small to draw)"
    first, last = outline.slices
    return f" (not on this slice; on {first}{f' to {last}' * (last > first)})"


def data_url(picture: Image.Image, kind: str) -> str:
    content = io.BytesIO()
    picture.save(content, kind, quality=85)
    return f"data:image/{kind};base64," + base64.b64encode(content.getvalue()).decode()


def svg_path(rings: Sequence[Floats]) -> str:
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring.tolist()) + "Z" for ring in rings)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: list[float]

    @classmethod
    def spanning(cls, values: Sequence[float]) -> "Axis":
        low, high = np.nanmin(values), np.nanmax(values)
        span = (high - low) or abs(high) or 1.0
        magnitude = 10 ** math.floor(math.log10(span / 4))
        step = next(factor * magnitude for factor in (1, 2, 5, 10) if span / (factor * magnitude) <= 5)
        low, high = low - span / 12, high + span / 12
        return cls(low, high, [round(n * step, 10) for n in range(math.ceil(low / step), math.floor(high / step) + 1)])

    def position(self, value: float, start: float, end: float) -> float:
        return round(start + (end - start) * (value - self.low) / (self.high - self.low), 1)


@dataclass(frozen=True)
class IntervalPlot:
    name: str
    title: str
    neutral: float
    axis: Axis
    rows: dict[str, Estimate]
    filled: list[str]
    caption: str = ""
    """For a figure that stands alone."""


def bias_plots(audit: StructureAudit, size: str, unit: str, without: Container[str] = ()) -> list[IntervalPlot]:
    """The raters who agree least come first."""
    names = sorted((name for name in _busiest(audit) if name not in without), key=lambda x: audit.raters[x].dice.value)
    of_regions = (f"{size} ratio", "area_ratio", 1), (f"Edge further out, {unit}", "boundary_offset", 0)
    of_objects = ("Count ratio", "count_ratio", 1), (f"{size} ratio of the same objects", "size_ratio", 1)
    plots = []
    for title, key, neutral in (
        *(of_objects if audit.is_countable else of_regions),
        ("Jaggedness ratio", "jaggedness", 1),
    ):
        estimates: Mapping[str, Estimate] = {name: getattr(audit.raters[name], key) for name in names}
        if rows := {name: estimate for name, estimate in estimates.items() if not math.isnan(estimate.value)}:
            ends = [end for estimate in rows.values() for end in (estimate.low, estimate.value, estimate.high)]
            axis = Axis.spanning([neutral - _LEAST_REACH, neutral + _LEAST_REACH, *ends])
            clear = [name for name in rows if audit.raters[name].is_clear(key)]
            plots.append(IntervalPlot(key.replace("_", "-"), title, neutral, axis, rows, clear))
    return plots


def structure_plot(structures: Mapping[str, StructureAudit]) -> IntervalPlot | None:
    """Those with the lowest Dice first."""
    dice = {name: audit.agreement.mean_pairwise_dice for name, audit in structures.items() if audit.agreement.images}
    rows = dict(sorted(dice.items(), key=lambda row: row[1].value)[:MOST_RATERS])
    ends = [end for estimate in rows.values() for end in (estimate.low, estimate.value)]
    return IntervalPlot("dice", "Mean pairwise Dice", 1, Axis.spanning([1, *ends]), rows, list(rows)) if rows else None


class Cell(NamedTuple):
    dice: float
    shade: str
    ink: str

    @classmethod
    def at(cls, dice: float, level: float) -> "Cell":
        """`level` runs from the lowest Dice (0) to the highest (1)."""
        channels = colorsys.hls_to_rgb(203 / 360, 0.42 + 0.54 * level, 0.75)
        return cls(
            dice, "#" + bytes(round(255 * value) for value in channels).hex(), "#fff" if level < 0.12 else "#1c2430"
        )


@dataclass(frozen=True)
class Matrix:
    names: list[str]
    cells: dict[tuple[str, str], Cell]
    left_out: int
    caption: str = ""

    @property
    def is_crowded(self) -> bool:
        """Whether the names must stand on end."""
        return len(self.names) > _MOST_LEVEL_NAMES

    @property
    def least_width(self) -> int:
        """In letters, as that of a table."""
        columns = (5 if self.is_crowded else 2 + min(max(len(name), 5), _LONGEST_NAME) for name in self.names)
        return _LONGEST_NAME + sum(columns)


def agreement_matrix(audit: StructureAudit) -> Matrix | None:
    names = _busiest(audit)
    dice = {pair.raters: pair.dice.value for pair in audit.pairs if set(pair.raters) <= set(names)}
    if not dice:
        return None
    dice |= {(second, first): value for (first, second), value in dice.items()}
    dice |= {(name, name): same for name in names if not math.isnan(same := audit.raters[name].repeat_dice.value)}
    high = max(dice.values())
    span = max(high - min(dice.values()), 0.1)  # so that trifling differences do not look stark
    cells = {pair: Cell.at(value, 1 - (high - value) / span) for pair, value in dice.items()}
    return Matrix(names, cells, len(audit.raters) - len(names))


@dataclass(frozen=True)
class Curve:
    title: str
    points: list[tuple[float, float]]
    marked: float
    """The step of the checkpoint that was kept."""

    @property
    def axes(self) -> tuple[Axis, Axis]:
        return Axis.spanning([0, *(x for x, _ in self.points)]), Axis.spanning([y for _, y in self.points])


def _busiest(audit: StructureAudit) -> list[str]:
    chosen = set(sorted(audit.raters, key=lambda name: -audit.raters[name].masks)[:MOST_RATERS])
    return [name for name in audit.raters if name in chosen]
