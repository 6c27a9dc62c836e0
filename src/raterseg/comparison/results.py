"""The result of a comparison. Its fields are the keys of `metrics.json`."""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from raterseg.core.errors import counted, some
from raterseg.metrics.intervals import Estimate
from raterseg.storage.frames import data_frame
from raterseg.storage.output import write_json
from raterseg.storage.tables import write_records
from raterseg.views import View

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT_VERSION = 1
MAIN_TEST = "test"
"""The key of the scores on the comparison's own data set, with folds too."""
CROSS_VALIDATION = "cross-validation"
GIVEN_TEST = "test images alone"
"""The key of their part of a cross-validation on all images."""


@dataclass(frozen=True)
class Figure:
    """One measure of one method."""

    mean: Estimate
    """Over the seeds. Its interval is over the test images and, where there are several, the seeds."""
    by_seed: tuple[float, ...]
    deviation: float
    """The standard deviation of `by_seed`."""
    difference: Estimate
    """From the reference method, image by image."""
    p_value: float = math.nan
    """Of that difference, over images or their groups."""
    p_holm: float = math.nan
    """`p_value` after Holm's correction for the number of methods that are tested against the reference."""
    p_seeds: float = math.nan
    """Of Welch's t-test between the two methods' `by_seed`, corrected alike. NaN unless both have several seeds."""
    p_overall: float = math.nan
    """Over images and seeds together, corrected alike. It decides whether the difference is clear."""
    by_rater: dict[str, float] = field(default_factory=dict)
    """For a measure that is a mean over raters."""


@dataclass(frozen=True)
class GroupFigures:
    """A group of masks, such as a rater's, under one method's styles: means over the runs."""

    masks: float
    dice_iass: float
    dice_asss: float
    dice_asss_from_validation: float
    as2: float
    shares: dict[str, float]


@dataclass(frozen=True)
class MethodScores:
    """One method on one structure of one test set."""

    measures: dict[str, Figure]
    groups: dict[str, GroupFigures]


@dataclass(frozen=True)
class MethodCost:
    """What one method took to train, or where its masks came from."""

    runs: int
    seconds: float
    parameters: int | None
    """None for predictions that were given, whose `seconds` are NaN."""
    caveat: str | None
    predictions: tuple[str, ...] = ()
    """Where each run's predictions came from, if it was not trained here."""
    hard_masks: bool = False
    model: str | None = None
    """Where its first run's model is, within the comparison's folder."""


@dataclass(frozen=True)
class RatersFigure:
    """One measure between each rater's masks and the other raters'."""

    mean: Estimate
    by_rater: dict[str, float]


@dataclass(frozen=True)
class ScoredImages:
    """One test set."""

    images: int
    distance_unit: str
    raters: dict[str, dict[str, RatersFigure]]
    """By structure and measure, to hold the methods against."""


@dataclass(frozen=True)
class Ranking:
    """The methods by one measure on the comparison's own data, as the mean over all structures and raters."""

    measure: str
    means: dict[str, Estimate]
    """The best first."""
    raters: Estimate
    """The raters with each other."""
    p_value: dict[str, float]
    """Of each other method's difference from the first, over images or their groups."""
    p_overall: dict[str, float]
    """The same over images and seeds together. NaN unless both have several seeds."""
    winner: str | None
    """The first, if it is clearly better than every other."""


@dataclass(frozen=True, eq=False)
class SideBySide:
    image: str
    structure: str
    views: dict[str, View]
    """The drawn masks, then each method's outputs."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` measured."""

    data: str
    settings: dict[str, Any]
    reference: str
    methods: dict[str, MethodCost]
    tests: dict[str, dict[str, dict[str, MethodScores]]]
    """By test set, structure and method."""
    failures: dict[str, str]
    ranking: Ranking | None
    """None if the methods have no structure in common."""
    scored: dict[str, ScoredImages]
    """By test set."""
    masks: list[dict[str, Any]] = field(repr=False)
    examples: tuple[SideBySide, ...] = field(repr=False)
    split: str = "test"
    """What `tests["test"]` was scored on: `test`, or `cross-validation` for the images that the folds held out."""

    def __repr__(self) -> str:
        failed = f"; {counted(len(self.failures), 'run')} failed" * bool(self.failures)
        winner = f"winner: {self.ranking.winner}" if self.ranking and self.ranking.winner else "no clear winner"
        return f"<Comparison of {some(self.methods, 6)} on {self.data} ({self.split}); {winner}{failed}>"

    def _repr_html_(self) -> str:
        from raterseg.report.pages import notebook_html

        return notebook_html(self)

    def to_frame(self, table: str = "masks") -> "DataFrame":
        """One of the report's CSV files as a pandas data frame.

        Args:
            table: `masks` for a row per run and mask, or `table` for a row per method and measure.

        Returns:
            The rows and columns of the file of that name, without its rounding.

        Example:
            >>> import raterseg
            >>> result = raterseg.compare("study", "comparison", predictions={"other": "other-tool"}, verbose=False)
            >>> result.to_frame("table")["method"].unique().tolist()
            ['other']
        """
        return data_frame({"masks": self.masks, "table": self._figure_rows()}, table)

    def _figure_rows(self) -> list[dict[str, object]]:
        return [
            {"test": self.split if test == MAIN_TEST else test, "structure": structure, "method": label}
            | {"measure": measure, **_cells(figure)}
            | {key: getattr(self.methods[label], key) for key in ("runs", "seconds", "parameters")}
            | {key: getattr(figure, key) for key in ("p_value", "p_holm", "p_seeds", "p_overall")}
            for test, structures in self.tests.items()
            for structure, rows in structures.items()
            for label, scores in rows.items()
            for measure, figure in scores.measures.items()
        ]

    def write_data(self, folder: Path) -> None:
        """`metrics.json`, `table.csv` with a row per figure, and `masks.csv` with a row per run and mask."""
        tests = {
            test: {name: {label: asdict(scores) for label, scores in rows.items()} for name, rows in structures.items()}
            for test, structures in self.tests.items()
        }
        plain = {name: getattr(self, name) for name in ("data", "split", "settings", "reference", "failures")}
        methods = {label: asdict(cost) for label, cost in self.methods.items()}
        plain |= {"ranking": self.ranking and asdict(self.ranking), "methods": methods, "tests": tests}
        plain["scored"] = {test: asdict(images) for test, images in self.scored.items()}
        write_json(folder / "metrics.json", {"format_version": FORMAT_VERSION, **plain})
        write_records(folder / "table.csv", self._figure_rows())
        write_records(folder / "masks.csv", self.masks)


def _cells(figure: Figure) -> dict[str, object]:
    mean, difference = figure.mean, figure.difference
    return {
        "mean": mean.value,
        "low": mean.low,
        "high": mean.high,
        "deviation_over_seeds": figure.deviation,
        "difference": difference.value,
        "difference_low": difference.low,
        "difference_high": difference.high,
    }
