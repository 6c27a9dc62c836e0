"""The tables of an observer study: where the raters differ, who found which lesion, and their measurements."""

import math
from collections.abc import Iterator, Sequence

from raterseg.audit.figures import Habits, LocalSpread
from raterseg.audit.habits import only_two
from raterseg.audit.measuring.ratings import MeasurementAgreement
from raterseg.audit.reference import Reference
from raterseg.audit.results import Audit
from raterseg.core.errors import counted
from raterseg.metrics.intervals import Estimate
from raterseg.metrics.reliability import ICC_FORMS, TWO_WAY, Limits
from raterseg.metrics.sizes import in_words
from raterseg.metrics.spread import DIRECTIONS
from raterseg.metrics.surface import distance_digits, typical_step
from raterseg.report.table import UNDEFINED, Table, decimals, number, with_interval, worth_showing

MOST_IN_FULL = 3
"""With more structures, their diameters and each rater's limits are left to the files."""
LEFT_OUT = "Local spread leaves out empty masks and lesions that a rater missed, and so the largest disagreements."


def against(result: Audit, otherwise: str = "the other raters") -> str:
    return str(Reference.of(result.data, result.reference) or otherwise)


def left_out(spread: LocalSpread) -> str:
    """The images that the local spread passes over, which are those on which the raters differ most."""
    parts = [counted(spread.images_left_out, "image")] * bool(spread.images_left_out)
    return ", ".join(parts + [f"{spread.images_in_part:,} in part"] * bool(spread.images_in_part)) or UNDEFINED


def measurement_label(column: str) -> str:
    name, unit = in_words(column)
    return f"{name.capitalize()}, {unit}" if unit else name


def main_measurements(result: Audit, structure: str) -> dict[str, MeasurementAgreement]:
    """The area or volume, and the declared ratios."""
    found = enumerate(result.structures[structure].measurements.items())
    return {column: agreement for rank, (column, agreement) in found if rank == 0 or not in_words(column)[1]}


def rater_rows(result: Audit) -> tuple[str, str, dict[str, Habits]]:
    """Who is compared with whom, the heading of the rows, and each rater's habits on each structure.

    One of two raters' habits mirror the other's, so with many structures only one has rows.
    """
    structures, two = result.structures.items(), only_two(result.data)
    if two and len(structures) > MOST_IN_FULL and result.reference in (None, *two):
        first, second = two[::-1] if result.reference == two[0] else two
        rows = {name: audit.raters[first] for name, audit in structures if first in audit.raters}
        return f"{first} against {second}", "Structure", rows
    rows = {_row_name(result, name, rater): row for name, audit in structures for rater, row in audit.raters.items()}
    return f"Each rater against {against(result)}", "Rater", rows


def direction_tables(result: Audit) -> list[Table]:
    unit, directions = result.data.distance_unit, DIRECTIONS[result.data.dimensions]
    compared, heading, everyone = rater_rows(result)
    spec = f".{distance_digits(typical_step(result.data))}f"
    spreads = [
        [name, f"{spread.images:,}", left_out(spread), with_interval(spread.mean, spec)]
        + [number(value, spec) for value in spread.by_direction.values()]
        for name, spread in ((name, audit.local_spread) for name, audit in result.structures.items())
        if spread.images or spread.images_left_out
    ]
    offsets = [[name, *(_starred(habits, way, spec) for way in directions)] for name, habits in everyone.items()]
    sides = "the patient's" if result.data.dimensions == 3 else "the picture's"
    headings = [direction.capitalize() for direction in directions]
    spread_note = f"The standard deviation of the raters' edges, where the consensus faces that way. Sides are {sides}."
    if any(row[2] != UNDEFINED for row in spreads):
        spread_note += f" {LEFT_OUT}"
    offset_note = (
        f"{compared}: how much further out the edge lies on that side. A minus is further in. "
        "A star marks a clear difference, allowing for the number of tests in this audit."
    )
    return worth_showing(
        [
            Table(
                f"Local spread, {unit}",
                ["Structure", "Images", "Left out", "All round", *headings],
                spreads,
                spread_note,
            ),
            Table(f"Offset by direction, {unit}", [heading, *headings], offsets, offset_note),
        ]
    )


def lesion_tables(result: Audit) -> list[Table]:
    """Only for structures on which somebody missed something."""
    disputed = {
        name: audit.lesions
        for name, audit in result.structures.items()
        if audit.lesions and audit.lesions.share_found_by_all.value < 1
    }
    rows = [
        [
            name,
            f"{lesions.lesions:,}",
            with_interval(lesions.share_found_by_all, ".0%"),
            f"{lesions.found_by.get(1, 0):,}",
            with_interval(lesions.detection_dice),
            with_interval(lesions.outline_dice),
            with_interval(lesions.detection_share, ".0%"),
        ]
        for name, lesions in disputed.items()
    ]
    header = [
        "Structure",
        "Lesions",
        "Found by all",
        "Found by one",
        "Detection Dice",
        "Outline Dice",
        "Due to detection",
    ]
    note = (
        "Detection Dice compares two masks' lists of lesions, and Outline Dice their pixels on the lesions that both "
        "found. The last column is the share of all disagreement (1 - Dice) that comes from lesions which one missed."
    )
    raters = [
        [
            _row_name(result, name, rater),
            *(f"{count:,}" for count in (habits.lesions, habits.lone_lesions)),
            with_interval(habits.found_share, ".0%"),
        ]
        for name in disputed
        for rater, habits in result.structures[name].raters.items()
        if habits.shared_images
    ]
    others = against(result, "the others")
    by_rater = ["Rater", "Lesions", f"Not found by {others}", f"Share of those found by {others}"]
    return worth_showing(
        [Table("Finding and outlining", header, rows, note), Table("Who found what", by_rater, raters)]
    )


def measurement_tables(result: Audit) -> list[Table]:
    in_full = len(result.structures) <= MOST_IN_FULL
    shown = {
        (name, column): agreement
        for name, audit in result.structures.items()
        for column, agreement in (audit.measurements if in_full else main_measurements(result, name)).items()
    }
    rows = [
        [
            _row_name(result, name, measurement_label(column)),
            f"{found.images:,}",
            number(found.mean, decimals(found.mean.value)),
            with_interval(found.icc, "z.2f"),
            found.icc_form,
            with_interval(found.coefficient_of_variation, ".1%"),
            _range(found.bland_altman),
        ]
        for (name, column), found in shown.items()
    ]
    forms = " ".join(f"{form} is {text}." for form, text in ICC_FORMS.items() if any(form in row for row in rows))
    differences = " or ".join(dict.fromkeys(found.difference for found in shown.values()))
    note = f"{forms} CV is the coefficient of variation within an image."
    note += f" The limits lie 1.96 standard deviations from the mean of {differences}."
    note += " An ICC is high where the raters differ little beside the differences between images"
    note += "; 0 or less means that their values do not tell the images apart."
    note += " The two-way interval is for any such raters, so it is wide if there are few." * (TWO_WAY in forms)
    header = ["Measurement", "Images", "Mean", "ICC", "Form", "CV", "Limits of agreement"]
    return worth_showing([Table("Agreement on each measurement", header, rows, note), *_rater_limits(result, in_full)])


def _rater_limits(result: Audit, in_full: bool) -> Iterator[Table]:
    for name in result.structures if in_full else ():
        for column, found in main_measurements(result, name).items():
            spec = decimals(found.mean.value)
            rows = [
                [rater, f"{limits.images:,}", *(with_interval(end, spec) for end in _ends(limits))]
                for rater, limits in found.raters.items()
            ]
            title = f"Each rater minus {against(result, 'the mean of the others')}: "
            title += _row_name(result, name, measurement_label(column))
            yield Table(title, ["Rater", "Images", "Bias", "Lower limit", "Upper limit"], rows)


def _ends(limits: Limits) -> Sequence[Estimate]:
    return limits.bias, limits.lower, limits.upper


def _range(limits: Limits) -> str:
    low, high = limits.lower.value, limits.upper.value
    spec = decimals(high - low)
    return UNDEFINED if math.isnan(low) else f"{low:{spec}} to {high:{spec}}"


def _starred(habits: Habits, direction: str, spec: str) -> str:
    offset = number(habits.offset_by_direction[direction], f"+z{spec}")
    return offset + "*" * (habits.is_clear(direction) and float(offset) != 0)


def _row_name(result: Audit, structure: str, name: str) -> str:
    return f"{structure}: {name}" if len(result.structures) > 1 else name
