"""An evaluation's measurements, such as areas and volumes, and whether their ranges hold the raters' values."""

import math
from collections.abc import Iterator

from raterseg.core.errors import some
from raterseg.evaluation.measuring import MeasurementScores
from raterseg.evaluation.results import Evaluation
from raterseg.metrics.sizes import in_words
from raterseg.report.audit.study_tables import MOST_IN_FULL, measurement_label
from raterseg.report.table import Table, decimals, number, with_interval

_PROMISED, _LEAST_HELD = 0.9, 0.85


def range_warnings(result: Evaluation) -> Iterator[str]:
    """On the ranges that hold too few values, the worst first."""
    short = sorted(
        (entry for entry in _measurements(result, in_full=True) if entry[2].coverage.value < _LEAST_HELD),
        key=lambda entry: entry[2].coverage.value,
    )
    if short:
        held = some(f"{found.coverage.value:.0%} for {_called(result, name, column)}" for name, column, found in short)
        is_clear = short[0][2].coverage.high < _PROMISED
        advice = (
            "That is clearly too few, so do not rely on it." if is_clear else "With so few images, that may be chance."
        )
        yield f"A 90% range holds fewer of the raters' values than it should: {held}. {advice}"


def measurement_findings(result: Evaluation) -> Iterator[str]:
    """On the declared ratios, or else on a few structures' area or volume."""
    shown = list(_measurements(result, in_full=False))
    ratios = [entry for entry in shown if not in_words(entry[1])[1]]
    for structure, column, scores in ratios or (shown if len(result.structures) <= MOST_IN_FULL else ()):
        spec, peers = _precision(scores), scores.raters_absolute_error.value
        error = f"{scores.absolute_error.value:{spec}} {in_words(column)[1]}".strip()
        text = f"For {_called(result, structure, column)}, the consensus is off by {error} on average"
        text += "." if math.isnan(peers) else f", and one rater differs from another by {peers:{spec}}."
        if not math.isnan(scores.coverage.value):
            text += f" The 90% range holds {scores.coverage.told('.0%')} of the raters' values."
        yield text


def measurement_tables(result: Evaluation) -> list[Table]:
    errors, ranges = [], []
    for structure, column, scores in _measurements(result, len(result.structures) <= MOST_IN_FULL):
        label, spec = _prefix(result, structure) + measurement_label(column), _precision(scores)
        means = (number(value, spec) for value in (scores.drawn, scores.predicted))
        gaps = (number(value, spec) for value in (scores.absolute_error, scores.raters_absolute_error))
        errors.append([label, f"{scores.masks:,}", *means, with_interval(scores.bias, f"+{spec}"), *gaps])
        drawn = scores.coverage_where_drawn.value if scores.coverage_where_drawn != scores.coverage else math.nan
        widths = (number(value, spec) for value in (scores.width, scores.fixed_margin_width))
        ranges.append([label, with_interval(scores.coverage, ".0%"), number(drawn, ".0%"), *widths])
    error_note = (
        "Means over all masks, of which an empty one measures 0. Bias is the consensus less the mask, and Error the "
        "size of that difference. The last column is the same between two raters, for scale."
    )
    range_note = (
        "Coverage is the share of the raters' values within the range, and should be near 90%. A fixed margin is the "
        "same on every image; at equal coverage, the narrower of the two is more useful."
    )
    return [
        Table(
            "Measurements",
            ["Measurement", "Masks", "Drawn", "Predicted", "Bias", "Error", "Between raters"],
            errors,
            error_note,
        ),
        Table(
            "90% ranges",
            ["Measurement", "Coverage", "Of non-empty masks", "Width", "Fixed margin's width"],
            ranges,
            range_note,
        ),
    ]


def _measurements(result: Evaluation, in_full: bool) -> Iterator[tuple[str, str, MeasurementScores]]:
    for structure, scores in result.structures.items():
        for rank, (column, found) in enumerate(scores.measurements.items()):
            if in_full or rank == 0 or not in_words(column)[1]:
                yield structure, column, found


def _called(result: Evaluation, structure: str, column: str) -> str:
    name, unit = in_words(column)
    return f"the {name}" + f" of the {structure}" * (len(result.structures) > 1) if unit else name


def _precision(scores: MeasurementScores) -> str:
    """Three digits of the measurement, and at least two of its error."""
    return decimals(min(scores.drawn, 10 * scores.absolute_error.value) or scores.drawn)


def _prefix(result: Evaluation, structure: str) -> str:
    return f"{structure}: " if len(result.structures) > 1 else ""
