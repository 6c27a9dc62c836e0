"""The range in which raters' measurements of an image would lie, by conformal calibration on held-out masks.

A range is wider where the model's tightest and loosest outputs lie further from its consensus.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from raterseg.core.arrays import Array, Floats
from raterseg.core.errors import argument, counted, some
from raterseg.core.grids import Grid
from raterseg.data.ratios import Ratio
from raterseg.metrics.intervals import Estimate
from raterseg.metrics.sizes import Sizes, pixel_size, size_columns

COVERAGE = 0.9
FEWEST_MASKS, FEWEST_GROUPS = 80, 20
"""With fewer, the share that a range holds would often be more than five points from what it promises."""
UNFINISHED = "Measurements have no range, as that is calibrated when the training is finished."
_POWER = 0.4
"""0 would be a fixed margin. At 1, the few most doubtful images make the mean width larger than that."""
_MOST_BELOW = 1.5
"""Times the doubt above. An output that finds nothing would otherwise take every range down to 0."""


@dataclass(frozen=True)
class Margin:
    scale: float
    least_doubt: float

    def around(self, values: Floats, tightest: Floats, loosest: Floats) -> tuple[Floats, Floats]:
        below, above = self.reaches(values, tightest, loosest)
        return np.maximum(values - below, 0), values + above

    def reaches(self, values: Floats, tightest: Floats, loosest: Floats) -> tuple[Floats, Floats]:
        above = abs(loosest - values)
        below = np.minimum(abs(values - tightest), _MOST_BELOW * above)
        return self.scale * (below + self.least_doubt) ** _POWER, self.scale * (above + self.least_doubt) ** _POWER


@dataclass(frozen=True)
class Ranges:
    ratios: tuple[Ratio, ...] = ()
    margins: Mapping[str, Mapping[str, Margin]] = field(default_factory=dict)
    """By structure and measurement."""
    caveat: str | None = (
        "Measurements have no range, as the model is from an earlier release. Fine-tuning it for a few steps "
        "calibrates one."
    )
    """Why some or all measurements have no range."""

    def apply(self, sizes: Mapping[str, Sizes], areas: Array, grid: Grid) -> dict[str, dict[str, Estimate]]:
        """`areas` `[K, 2]` are the tightest and loosest outputs', in pixels."""
        estimates: dict[str, dict[str, Estimate]] = defaultdict(dict)
        for (structure, columns), ends in zip(sizes.items(), areas, strict=True):
            for column, spans in _spans(columns, ends, grid, self.ratios).items():
                margin = self.margins.get(structure, {}).get(column)
                estimates[structure][column] = Estimate(
                    spans[0], *map(float, margin.around(*np.array(spans)) if margin else ())
                )
        return dict(estimates)


class RangeFit:
    """Collects raters' measurements beside the model's."""

    def __init__(self, ratios: tuple[Ratio, ...]) -> None:
        self._ratios = ratios
        self._rows: dict[tuple[str, str], list[tuple[float, ...]]] = defaultdict(list)
        self._seen: dict[tuple[str, str], list[tuple[float, ...]]] = defaultdict(list)
        self._groups: dict[tuple[str, str], set[str]] = defaultdict(set)

    def add(
        self, group: str | None, structure: str, drawn: Mapping[str, Floats], predicted: Sizes, areas: Array, grid: Grid
    ) -> None:
        """`group` is None for a training image."""
        for column, spans in _spans(predicted, areas, grid, self._ratios).items():
            rows = [(value, *spans) for value in drawn.get(column, ()) if not math.isnan(value - spans[0])]
            if group is None:
                self._seen[structure, column] += rows
            elif rows:
                self._rows[structure, column] += rows
                self._groups[structure, column].add(group)

    def fit(self, structures: tuple[str, ...], ran_out_of_time: bool) -> Ranges:
        margins: dict[str, dict[str, Margin]] = defaultdict(dict)
        for (structure, column), rows in self._rows.items():
            if len(rows) >= FEWEST_MASKS and len(self._groups[structure, column]) >= FEWEST_GROUPS:
                margins[structure][column] = _fitted(
                    rows, self._seen[structure, column], len(self._groups[structure, column])
                )
        lacking = [name for name in structures if name not in margins]
        lacking += [ratio.name for ratio in self._ratios if ratio.name not in margins.get(ratio.numerator, ())]
        if not lacking:
            return Ranges(self._ratios, dict(margins), None)
        found = max((len(rows) for key, rows in self._rows.items() if set(key) & set(lacking)), default=0)
        fix = f"The time ran out, so raise {argument('minutes')}." if ran_out_of_time else "Put more in the val split."
        caveat = (
            f"Measurements {f'of {some(lacking)} ' if margins else ''}have no range: there are too few held-out masks "
            f"to calibrate one ({counted(found, 'mask')}, where it takes {FEWEST_MASKS} on {FEWEST_GROUPS} or more "
            f"images of different groups). {fix}"
        )
        return Ranges(self._ratios, dict(margins), caveat)


def _spans(sizes: Sizes, areas: Array, grid: Grid, ratios: tuple[Ratio, ...]) -> dict[str, tuple[float, float, float]]:
    """Each measurement of the consensus, and of it shrunk and grown to these areas."""
    size_column, root = size_columns(grid)[0], 1 / grid.dimensions
    size, ends = sizes[size_column], areas * pixel_size(grid)
    of_size = {size_column, *(ratio.name for ratio in ratios if ratio.measure in ("area", "volume"))}
    spans = {}
    for column, value in sizes.items():
        if size:
            tightest, loosest = value * (ends / size) ** (1 if column in of_size else root)
        elif column == size_column:
            tightest, loosest = ends
        elif column in size_columns(grid):  # the side of a square or cube stands in for a diameter
            tightest, loosest = (areas * math.prod(grid.spacing)) ** root
        else:
            tightest = loosest = value
        spans[column] = value, float(tightest), float(loosest)
    return spans


def _fitted(held_out: Sequence[tuple[float, ...]], seen: Sequence[tuple[float, ...]], groups: int) -> Margin:
    """The smallest scale at which the ranges hold enough of these masks for a new one to be held nine times in ten."""
    drawn, values, tightest, loosest = np.array([*held_out, *seen]).T
    least_doubt = float(0.1 * np.median(loosest - tightest) + 0.01 * np.mean(drawn + values)) or 1.0
    below, above = Margin(1, least_doubt).reaches(values, tightest, loosest)
    needed = np.maximum((values - drawn) / below, (drawn - values) / above)
    # The masks of one group share the model's error, so a few groups widen the range as they would a t interval.
    widening = special.stdtrit(groups - 1, (1 + COVERAGE) / 2) / special.ndtri((1 + COVERAGE) / 2)
    # Training masks lie closer than new ones will. If they need more all the same, the held-out ones were too easy.
    return Margin(max(float(widening) * _conformal(needed[: len(held_out)]), _conformal(needed)), least_doubt)


def _conformal(scores: Floats) -> float:
    return float(np.sort(scores)[math.ceil(COVERAGE * (len(scores) + 1)) - 1])
