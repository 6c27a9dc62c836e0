"""Measurements in physical units: the raters', the outputs', and whether the predicted range holds the raters'."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from raterseg.core.crops import Crop
from raterseg.data.cases import Annotation, Case, rater_indices
from raterseg.data.dataset import Dataset
from raterseg.data.masks.structure_masks import StructureMasks
from raterseg.evaluation.sources.outputs import Outputs, OutputSource, output_of
from raterseg.metrics.intervals import SHARE, SIZE, Estimate, estimate_mean
from raterseg.metrics.sizes import measure_drawings, measure_structures


@dataclass(frozen=True, eq=False, slots=True)
class Measured:
    """One measurement of one mask."""

    case: Case
    annotation: Annotation
    drawn: float
    predicted: float
    """By the rater's output, or by the consensus if the rater has none."""
    consensus: Estimate
    """With the range that raters would give, where the model has one."""
    peer_error: float
    """The mean absolute difference from the other raters' values."""
    is_empty: bool

    @property
    def is_covered(self) -> float:
        """1 or 0, or NaN without a range."""
        return math.nan if math.isnan(self.consensus.low) else float(not self.consensus.excludes(self.drawn))


@dataclass(frozen=True)
class MeasurementScores:
    """Of the consensus, over all masks. An empty mask measures 0."""

    masks: int
    drawn: float
    predicted: float
    bias: Estimate
    absolute_error: Estimate
    raters_absolute_error: Estimate
    coverage: Estimate
    """The share of the masks' values that lie within the predicted range."""
    coverage_where_drawn: Estimate
    width: Estimate
    fixed_margin_width: float
    """The mean width with the smallest margin, the same around every prediction, that has that coverage."""


def measure_case(
    data: Dataset, case: Case, drawn: Sequence[StructureMasks], source: OutputSource, outputs: Outputs
) -> Iterator[tuple[str, str, Measured]]:
    """Each with its structure and column."""
    names = [data.structures.names[structure] for structure in source.structures]
    needed = {0, *(output_of(mask, source) for mask in case.annotations)}
    by_structure = {each.structure: each for each in drawn}

    def crops(number: int) -> Iterator[Crop]:
        for structure, channel in zip(source.structures, outputs.channels, strict=True):
            crop = outputs.masks[number].crop(channel)
            yield by_structure[structure].judged(crop) if structure in by_structure else crop

    predicted = {number: measure_structures(crops(number), names, case.grid, data.ratios) for number in needed}
    for structure, sizes in zip(drawn, measure_drawings(data, case, drawn), strict=True):
        name, raters = data.structures.names[structure.structure], np.array(rater_indices(structure.annotations))
        ranges = outputs.ranges[names.index(name)] if outputs.ranges else {}
        is_empty = (next(iter(sizes.values())) == 0).tolist()
        for column, values in sizes.items():
            given = ranges.get(column, Estimate(math.nan))
            value = predicted[0][name][column]
            # A ratio of the same name, but declared otherwise, has another value and so another range.
            consensus = given if math.isclose(given.value, value, rel_tol=1e-6) else Estimate(value)
            for row, mask in enumerate(structure.annotations):
                gaps = np.abs(values - values[row])[(raters != raters[row]) & ~np.isnan(values)]
                output = predicted[output_of(mask, source)][name][column]
                peer_error = float(gaps.mean()) if len(gaps) else math.nan
                yield (
                    name,
                    column,
                    Measured(case, mask, float(values[row]), output, consensus, peer_error, is_empty[row]),
                )


def measurement_scores(rows: Sequence[Measured]) -> MeasurementScores | None:
    known = [row for row in rows if not math.isnan(row.drawn - row.consensus.value)]
    if not known:
        return None
    units = [row.case.unit for row in known]
    errors = np.array([row.consensus.value - row.drawn for row in known])
    covered = np.array([row.is_covered for row in known])
    has_range = ~np.isnan(covered)
    margin = np.append(0, np.sort(np.abs(errors[has_range])))[int(np.nansum(covered))]
    # No size is negative. The model's range ends at 0, so it is only fair that the margin does too.
    fixed = margin + np.minimum(margin, np.array([row.consensus.value for row in known])[has_range])
    return MeasurementScores(
        len(known),
        fmean(row.drawn for row in known),
        fmean(row.consensus.value for row in known),
        bias=estimate_mean(errors, units),
        absolute_error=estimate_mean(np.abs(errors), units, bounds=SIZE),
        raters_absolute_error=estimate_mean([row.peer_error for row in known], units, bounds=SIZE),
        coverage=estimate_mean(covered, units, bounds=SHARE),
        coverage_where_drawn=estimate_mean(covered, units, weights=[not row.is_empty for row in known], bounds=SHARE),
        width=estimate_mean([row.consensus.high - row.consensus.low for row in known], units, bounds=SIZE),
        fixed_margin_width=float(fixed.mean()) if has_range.any() else math.nan,
    )


def measurement_rows(measured: Mapping[str, Mapping[str, Sequence[Measured]]]) -> list[dict[str, object]]:
    """A row per mask and structure."""
    rows: dict[tuple[str, Annotation], dict[str, object]] = defaultdict(dict)
    for structure, columns in measured.items():
        for column, values in columns.items():
            has_ranges = any(not math.isnan(value.consensus.low) for value in values)
            for value in values:
                mask, row = value.annotation, rows[structure, value.annotation]
                row |= {"mask": mask.name, "image": value.case.name, "rater": mask.rater or "", "structure": structure}
                row |= {column: value.drawn, f"predicted_{column}": value.predicted}
                row[f"consensus_{column}"] = value.consensus.value
                if has_ranges:
                    row |= {f"{column}_low": value.consensus.low, f"{column}_high": value.consensus.high}
    return list(rows.values())
