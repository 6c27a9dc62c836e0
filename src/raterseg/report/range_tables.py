"""An evaluation's measurements with their ranges, and whether the model is within the raters' own range."""

import math
from collections.abc import Iterator

from raterseg.core.errors import counted
from raterseg.evaluation.measuring import MeasurementScores
from raterseg.evaluation.rater_range import AgainstOthers, RaterRange
from raterseg.evaluation.results import Evaluation
from raterseg.metrics.sizes import in_words
from raterseg.report.audit.study_tables import MOST_IN_FULL, measurement_label
from raterseg.report.table import Table, decimals, number, with_interval

_PROMISED = 0.9
_ANSWERS = {"above": "Yes, and above it", "within": "Yes", "unclear": "Not clearly", "below": "No"}


def range_finding(found: RaterRange, where: str) -> str:
    overall, raters = found.overall, found.raters.values()
    text = (
        f"Is the model within the raters' own range{where}? {_ANSWERS[found.verdict]}. Against the same other raters, "
        f"its consensus has a Dice of {overall.model.value:.3f} and a left-out rater {overall.rater.value:.3f}, "
        f"a difference of {overall.difference.told('+z.3f')}."
    )
    if raters:
        matched = sum(rater.difference.value >= 0 for rater in raters)
        return f"{text} It does at least as well as {matched} of the {counted(len(raters), 'rater')}."
    return f"{text} It does at least as well as one of the masks on {found.share_of_images_within:.0%} of the images."


def measurement_findings(result: Evaluation) -> Iterator[str]:
    """On the declared ratios, or else on a few structures' area or volume."""
    shown = list(_measurements(result, in_full=False))
    ratios = [entry for entry in shown if not in_words(entry[1])[1]]
    for structure, column, scores in ratios or (shown if len(result.structures) <= MOST_IN_FULL else ()):
        (name, unit), spec = in_words(column), _precision(scores)
        what = f"the {name}" + f" of the {structure}" * (len(result.structures) > 1) if unit else name
        text = (
            f"For {what}, the consensus is off by {f'{scores.absolute_error.value:{spec}} {unit}'.strip()} on average"
        )
        peers = scores.raters_absolute_error.value
        text += "." if math.isnan(peers) else f", and one rater differs from another by {peers:{spec}}."
        if not math.isnan(scores.coverage.value):
            text += (
                f" The 90% range holds {scores.coverage.told('.0%')} of the raters' values. It is "
                f"{scores.width.value:{spec}} wide on average, and one fixed margin that holds as many is "
                f"{scores.fixed_margin_width:{spec}} wide."
            )
        if scores.coverage.high < _PROMISED:
            text += " The range holds clearly fewer values than it should, so do not rely on it for such images."
        yield text


def range_table(result: Evaluation) -> Table:
    def row(name: str, found: AgainstOthers) -> list[str]:
        scores = number(found.rater), number(found.model), with_interval(found.difference, "+z.3f")
        return [name, f"{found.images:,}", *scores]

    rows = [
        row(_prefix(result, structure) + name, found)
        for structure, scores in result.structures.items()
        if (compared := scores.rater_range)
        for name, found in [("each in turn", compared.overall), *compared.raters.items()]
        if found is compared.overall or len(result.structures) <= MOST_IN_FULL
    ]
    note = (
        "The left-out rater and the model's consensus are scored against the same other raters' masks. A positive "
        "difference favours the model. A consensus has an advantage here, since it need not commit to one opinion."
    )
    header = ["Left out", "Images", "Rater's Dice", "Model's Dice", "Difference"]
    return Table("Within the raters' range?", header, rows, note)


def measurement_tables(result: Evaluation) -> list[Table]:
    errors, ranges = [], []
    for structure, column, scores in _measurements(result, len(result.structures) <= MOST_IN_FULL):
        label, spec = _prefix(result, structure) + measurement_label(column), _precision(scores)
        means = (number(value, spec) for value in (scores.drawn, scores.predicted))
        gaps = (number(value, spec) for value in (scores.absolute_error, scores.raters_absolute_error))
        errors.append([label, *means, with_interval(scores.bias, f"+{spec}"), *gaps])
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
            "Measurements", ["Measurement", "Drawn", "Predicted", "Bias", "Error", "Between raters"], errors, error_note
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


def _precision(scores: MeasurementScores) -> str:
    """Three digits of the measurement, and at least two of its error."""
    return decimals(min(scores.drawn, 10 * scores.absolute_error.value) or scores.drawn)


def _prefix(result: Evaluation, structure: str) -> str:
    return f"{structure}: " if len(result.structures) > 1 else ""
