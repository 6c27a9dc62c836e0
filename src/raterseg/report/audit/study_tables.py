"""The tables of an observer study: where the raters differ, who found which object, and their measurements."""

import math
from collections.abc import Iterator, Mapping, Sequence

from raterseg.audit.figures import Habits, LesionAgreement, LocalSpread, StructureAudit
from raterseg.audit.findings import worst_first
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
LEFT_OUT = "Local spread leaves out empty masks and objects that a rater missed, and so the largest disagreements."
NEGATIVE_ICC = "An ICC below 0 means that the raters differ more than the images do; with few images it says little."


def against(result: Audit, otherwise: str = "the other raters") -> str:
    return str(Reference.of(result.data, result.reference) or otherwise)


def left_out(spread: LocalSpread) -> str:
    """The images that the local spread passes over, which are those on which the raters differ most."""
    parts = [counted(spread.images_left_out, "image")] * bool(spread.images_left_out)
    partly = f"{spread.images_in_part:,}" if parts else counted(spread.images_in_part, "image")
    return ", ".join(parts + [f"{partly} in part"] * bool(spread.images_in_part)) or UNDEFINED


def measurement_label(column: str) -> str:
    name, unit = in_words(column)
    return name if name == column else name.capitalize() + f", {unit}" * bool(unit)


def main_measurements(result: Audit, structure: str) -> dict[str, MeasurementAgreement]:
    """The area or volume, any count, and the declared ratios."""
    found = enumerate(result.structures[structure].measurements.items())
    return {column: agreement for rank, (column, agreement) in found if rank == 0 or not in_words(column)[1]}


def least_agreeing(raters: Mapping[str, Habits]) -> dict[str, Habits]:
    """The raters who share an image, from the lowest Dice up."""
    return dict(sorted((row for row in raters.items() if row[1].shared_images), key=lambda row: row[1].dice.value))


def rater_rows(result: Audit) -> tuple[str, str, dict[str, Habits]]:
    """Who is compared with whom, the heading of the rows, and each rater's habits on each structure.

    One of two raters' habits mirror the other's, so with many structures only one has rows.
    """
    structures, two = worst_first(result.structures).items(), only_two(result.data)
    if two and len(structures) > MOST_IN_FULL and result.reference in (None, *two):
        first, second = two[::-1] if result.reference == two[0] else two
        rows = {name: audit.raters[first] for name, audit in structures if first in audit.raters}
        return f"{first} against {second}", "Structure", rows
    rows = {
        _row_name(result, name, rater): row
        for name, audit in structures
        for rater, row in least_agreeing(audit.raters).items()
    }
    return f"Each rater against {against(result)}", "Rater", rows


def direction_tables(result: Audit) -> list[Table]:
    unit, directions = result.data.distance_unit, DIRECTIONS[result.data.dimensions]
    compared, heading, everyone = rater_rows(result)
    spec = f".{distance_digits(typical_step(result.data))}f"
    spreads = [
        [name, f"{spread.images:,}", left_out(spread), with_interval(spread.mean, spec)]
        + [number(value, spec) for value in spread.by_direction.values()]
        for name, spread in ((name, audit.local_spread) for name, audit in worst_first(result.structures).items())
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


def object_tables(result: Audit) -> list[Table]:
    """For structures that come as many objects, and for those on which somebody missed something."""
    audits = {name: (x, x.lesions) for name, x in worst_first(result.structures).items() if x.lesions}
    countable = {name: pair for name, pair in audits.items() if pair[0].is_countable}
    disputed = {name: pair for name, pair in audits.items() if pair[1].share_found_by_all.value < 1}
    others = against(result, "the others")
    raters = {
        _row_name(result, name, rater): (habits, name in countable)
        for name, (audit, _) in (countable | disputed).items()
        for rater, habits in least_agreeing(audit.raters).items()
    }
    return worth_showing([_matching(countable), _finding(disputed), _counting(raters, others)])


def _matching(structures: Mapping[str, tuple[StructureAudit, LesionAgreement]]) -> Table:
    rows = [
        [
            name,
            f"{audit.agreement.images:,}",
            *map(with_interval, (audit.agreement.object_f1, audit.agreement.panoptic_quality)),
            *(with_interval(share, ".0%") for share in objects.mismatches.values()),
        ]
        for name, (audit, objects) in structures.items()
    ]
    header = ["Structure", "Images", "Object F1", "Panoptic quality", "Missed", "Split or merged", "Outlined otherwise"]
    note = (
        "Two objects match if they share more than half of their union. Object F1 is the share of two masks' objects "
        "that match, and panoptic quality is that times the matches' overlap. The last columns say why the rest do not."
    )
    return Table("Agreement on objects", header, rows, note)


def _finding(structures: Mapping[str, tuple[StructureAudit, LesionAgreement]]) -> Table:
    rows = [
        [
            name,
            f"{objects.lesions:,}",
            with_interval(objects.share_found_by_all, ".0%"),
            f"{objects.found_by.get(1, 0):,}",
            *map(with_interval, (objects.detection_dice, objects.outline_dice)),
            with_interval(objects.detection_share, ".0%"),
        ]
        for name, (_, objects) in structures.items()
    ]
    header = [
        "Structure",
        "Objects",
        "Found by all",
        "Found by one",
        "Detection Dice",
        "Outline Dice",
        "Due to detection",
    ]
    note = (
        "Detection Dice compares two masks' lists of objects, and Outline Dice their pixels on the objects that both "
        "found. The last column is the share of all disagreement (1 - Dice) that comes from objects which one missed. "
        "lesions.csv says who found which."
    )
    return Table("Finding and outlining", header, rows, note)


def _counting(raters: Mapping[str, tuple[Habits, bool]], others: str) -> Table:
    """Each rater comes with whether their structure is many objects."""
    rows = []
    for name, (habits, is_countable) in raters.items():
        figures = [
            f"{habits.lesions / habits.masks:,.1f}",
            with_interval(habits.count_ratio, ".2f"),
            number(habits.object_f1, ".2f"),
            *(number(mean, ".1f") for mean in (habits.splits, habits.merges)),
        ]
        found = f"{habits.lesions:,}", f"{habits.lone_lesions:,}", with_interval(habits.found_share, ".0%")
        rows.append([name, *found, *(figures if is_countable else [UNDEFINED] * len(figures))])
    header = [
        "Rater",
        "Objects",
        "Found alone",
        "Found of theirs",
        "Per mask",
        "Count ratio",
        "Object F1",
        "Splits",
        "Merges",
    ]
    note = f"Against {others} on the same images. Found of theirs is the share of their objects that this rater found."
    if any(is_countable for _, is_countable in raters.values()):
        note += " Splits are their objects that this rater divides, and Merges the reverse, both per image."
    return Table("Who found what", header, rows, note)


def measurement_tables(result: Audit) -> list[Table]:
    in_full = len(result.structures) <= MOST_IN_FULL
    shown = {
        (name, column): agreement
        for name, audit in worst_first(result.structures).items()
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
    note += " The intraclass correlation (ICC) is near 1 where the raters differ little beside the images' differences."
    note += f" {NEGATIVE_ICC}" * any(found.icc.value < 0 for found in shown.values())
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
