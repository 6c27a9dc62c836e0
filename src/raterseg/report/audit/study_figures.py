"""The geometry of an observer study's figures: Bland-Altman plots, and maps of the local spread."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from raterseg.audit.measuring.maps import SpreadMap
from raterseg.audit.measuring.ratings import MeasurementAgreement, Ratings
from raterseg.audit.measuring.records import UNNAMED
from raterseg.core.arrays import Floats
from raterseg.report.figures import Axis, data_url
from raterseg.report.palette import COLOURS
from raterseg.report.table import decimals

_MOST_POINTS = 800
_PLAIN = "#0072B2"
_ON_WHITE = tuple("#000000" if colour == "#F0E442" else colour for colour in COLOURS)
_RAMP = np.array([(253, 219, 120), (243, 128, 66), (183, 52, 121), (52, 16, 104)])
"""Darker is more spread, also in grey and to a colour-blind reader."""
_WIDTH, _GAP = 360, 8


@dataclass(frozen=True)
class BlandAltmanPlot:
    title: str
    difference: str
    across: Axis
    up: Axis
    points: list[tuple[float, float, str]]
    lines: dict[str, float]
    legend: dict[str, str]
    caption: str = ""


def bland_altman_plot(
    title: str, ratings: Ratings, agreement: MeasurementAgreement, raters: Sequence[str]
) -> BlandAltmanPlot | None:
    rows, limits = ratings.plotted, agreement.bland_altman
    if math.isnan(limits.lower.value):
        return None
    rows = np.random.default_rng(0).permutation(rows)  # so that no rater's dots lie on top of all others
    rows = np.union1d(rows[:_MOST_POINTS], rows[np.argsort(-np.abs(ratings.differences[rows]))[:20]])
    present = np.unique(ratings.raters[rows]).tolist()
    is_told_apart = 1 < len(present) <= len(_ON_WHITE) and UNNAMED not in present
    colours = {rater: _ON_WHITE[index] for index, rater in enumerate(present) if is_told_apart}
    means, differences = ratings.means[rows].tolist(), ratings.differences[rows].tolist()
    span = limits.upper.value - limits.lower.value
    spec = "+" + decimals(span)
    ends = {"lower limit": limits.lower.value, "upper limit": limits.upper.value, "bias": limits.bias.value}
    sampled = f" ({len(rows):,} of {len(ratings.plotted):,} shown)" if len(rows) < len(ratings.plotted) else ""
    return BlandAltmanPlot(
        title,
        agreement.difference + sampled,
        Axis.spanning(means),
        Axis.spanning([0, *differences, *ends.values()]),
        list(zip(means, differences, (colours.get(rater, _PLAIN) for rater in ratings.raters[rows]), strict=True)),
        # Differences from the mean of the others add up to 0, which is no finding.
        {f"{name} {value:{spec}}" if abs(value) > 1e-9 * span else "": value for name, value in ends.items()},
        {raters[rater]: colour for rater, colour in colours.items()},
    )


@dataclass(frozen=True)
class MapPanel:
    label: str
    picture: str
    x: float
    y: float
    width: float
    height: float
    label_y: float


@dataclass(frozen=True)
class MapFigure:
    title: str
    subtitle: str
    panels: list[MapPanel]
    bottom: float
    ramp: str
    largest: str
    caption: str = ""


def map_figure(spread: SpreadMap, unit: str, has_several: bool) -> MapFigure:
    """All panels are at one scale, three to a row."""
    values = np.concatenate([panel.values[~np.isnan(panel.values)] for panel in spread.panels])
    largest = float(f"{max(np.percentile(values, 99) if len(values) else 0, spread.spread):.2g}")
    cell, tallest = (_WIDTH / 3, 104) if len(spread.panels) > 1 else (_WIDTH, 200)
    scale = min(min((cell - _GAP) / panel.width, tallest / panel.height) for panel in spread.panels)
    panels, top = [], 40.0
    for start in range(0, len(spread.panels), 3):
        row = spread.panels[start : start + 3]
        height = max(panel.height for panel in row) * scale
        for column, panel in enumerate(row):
            size = round(panel.width * scale, 1), round(panel.height * scale, 1)
            corner = round(cell * (column + 0.5) - size[0] / 2, 1), round(top + (height - size[1]) / 2, 1)
            panels.append(MapPanel(panel.label, _coloured(panel.values / largest), *corner, *size, top + height + 12))
        top += height + (22 if len(spread.panels) > 1 else 8)
    which = "median" if spread.is_typical else "largest"
    title = f"{spread.structure}: the {which} spread" if has_several else f"The {which} spread"
    subtitle = f"{spread.spread:.1f} {unit}, on image {spread.image}"
    return MapFigure(title, subtitle, panels, round(top), _coloured(np.linspace(0, 1, 64)[None]), f"{largest:g} {unit}")


def _coloured(levels: Floats) -> str:
    """Levels from 0 to 1 as a PNG, which is clear where they are NaN."""
    anchors = np.linspace(0, 1, len(_RAMP))
    channels = [np.interp(np.nan_to_num(levels), anchors, channel) for channel in _RAMP.T]
    picture = Image.fromarray(np.stack([*channels, 255 * ~np.isnan(levels)], axis=-1).astype(np.uint8))
    times = max(128 // max(levels.shape), 1)  # many viewers would blur a few pixels
    return data_url(picture.resize((picture.width * times, picture.height * times), Image.Resampling.NEAREST), "png")
