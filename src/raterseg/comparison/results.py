"""The result of a comparison. Its fields are the keys of `metrics.json`."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from raterseg.data.views import View
from raterseg.io.output import write_json
from raterseg.io.tables import write_records
from raterseg.metrics.intervals import Estimate

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Figure:
    """One measure of one method."""

    mean: Estimate
    """Over the seeds, with its interval over test images."""
    by_seed: tuple[float, ...]
    deviation: float
    """The standard deviation of `by_seed`."""
    difference: Estimate
    """From the reference method, image by image."""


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
    measures: dict[str, Figure]
    groups: dict[str, GroupFigures]


@dataclass(frozen=True)
class MethodCost:
    runs: int
    seconds: float
    parameters: int
    caveat: str | None


@dataclass(frozen=True, eq=False)
class SideBySide:
    image: str
    structure: str
    views: dict[str, View]
    """The drawn masks, then each method's outputs."""


@dataclass(frozen=True, eq=False)
class Comparison:
    data: str
    settings: dict[str, Any]
    reference: str
    methods: dict[str, MethodCost]
    tests: dict[str, dict[str, dict[str, MethodScores]]]
    """By test set, structure and method."""
    failures: dict[str, str]
    masks: list[dict[str, Any]] = field(repr=False)
    examples: tuple[SideBySide, ...] = field(repr=False)

    def write_data(self, folder: Path) -> None:
        """`metrics.json`, `table.csv` with a row per figure, and `masks.csv` with a row per run and mask."""
        tests = {
            test: {name: {label: asdict(scores) for label, scores in rows.items()} for name, rows in structures.items()}
            for test, structures in self.tests.items()
        }
        plain = {name: getattr(self, name) for name in ("data", "settings", "reference", "failures")}
        methods = {label: asdict(cost) for label, cost in self.methods.items()}
        write_json(
            folder / "metrics.json", {"format_version": FORMAT_VERSION, **plain, "methods": methods, "tests": tests}
        )
        figures = [
            {"test": test, "structure": structure, "method": label, "measure": measure, **_cells(figure)}
            | {key: methods[label][key] for key in ("runs", "seconds", "parameters")}
            for test, structures in self.tests.items()
            for structure, rows in structures.items()
            for label, scores in rows.items()
            for measure, figure in scores.measures.items()
        ]
        write_records(folder / "table.csv", figures)
        write_records(folder / "masks.csv", self.masks)


def _cells(figure: Figure) -> dict[str, float]:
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
