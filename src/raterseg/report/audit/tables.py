"""An audit as tables."""

import math
from collections.abc import Mapping
from dataclasses import replace

from raterseg.audit.figures import Finding, Habits, MeanAgreement, ModelCheck
from raterseg.audit.findings import worst_first
from raterseg.audit.habits import BIASES
from raterseg.audit.results import Audit
from raterseg.metrics.intervals import Estimate
from raterseg.metrics.surface import distance_digits, typical_step
from raterseg.report.audit.study_tables import MOST_IN_FULL, against, least_agreeing, object_tables, rater_rows
from raterseg.report.table import UNDEFINED, Table, number, with_interval, worth_showing

_IN_VERDICT = (
    *("no-model", "agreement", "detection", "differs-most", "split-leak", "duplicate-raters", "proposals"),
    *("suspicious", "barely-checked", "few-images"),
)
_BIASES_IN_VERDICT, _DOUBTS_IN_VERDICT = 2, 3


def headline(result: Audit) -> str:
    return f"{result.data.title}: {result.data!r}"


def verdict(result: Audit) -> list[str]:
    """The answer in a few sentences: any doubt about the masks, their agreement, who differs how, and what to redo."""
    return [finding.text for finding in _verdict(result)]


def further_findings(result: Audit) -> list[str]:
    told = _verdict(result)
    return [finding.text for finding in result.findings if not finding.minor and finding not in told]


def key(result: Audit) -> str:
    """What the verdict's figures mean."""
    of_objects = ", and object F1 the share of their objects that match" * has_objects(result)
    return f"Dice is the overlap of two masks from 0 to 1{of_objects}. Brackets hold 95% intervals."


def _verdict(result: Audit) -> list[Finding]:
    main = [finding for finding in result.findings if not finding.minor]
    biases = [finding for finding in main if finding.kind in (*BIASES, "possible-habit")][:_BIASES_IN_VERDICT]
    doubts = [finding for finding in main if finding.kind == "reading"][:_DOUBTS_IN_VERDICT]
    return [finding for finding in main if finding.kind in _IN_VERDICT or finding in biases or finding in doubts]


def has_objects(result: Audit) -> bool:
    return any(audit.is_countable and audit.agreement.images for audit in result.structures.values())


def tables(result: Audit) -> list[Table]:
    unit, others = result.data.distance_unit, against(result)
    spec, structures = f".{distance_digits(typical_step(result.data)) + 1}f", worst_first(result.structures)
    found = [
        _agreement(
            "Agreement", "Structure", {name: structure.agreement for name, structure in structures.items()}, unit, spec
        )
    ]
    found += object_tables(result) if has_objects(result) else []
    size = "Volume" if result.data.dimensions == 3 else "Area"
    if is_brief := len(result.structures) > MOST_IN_FULL:
        title, heading, everyone = rater_rows(result)
        found.append(_habits(title, heading, everyone, size, unit, spec))
    for name, structure in structures.items():
        suffix = f": {name}" if len(result.structures) > 1 else ""
        if not is_brief:
            raters = least_agreeing(structure.raters)
            if structure.is_countable:  # it would measure the way to the nearest other object
                raters = {rater: replace(row, boundary_offset=Estimate(math.nan)) for rater, row in raters.items()}
            found.append(_habits(f"Each rater against {others}{suffix}", "Rater", raters, size, unit, spec))
        grouping = " + ".join(result.by)
        within = {value: audit.among_themselves for value, audit in structure.by.items()}
        found.append(_agreement(f"Agreement within each {grouping}{suffix}", grouping, within, unit, spec))
        outwards = {value: audit.against_others for value, audit in structure.by.items()}
        found.append(_habits(f"Each {grouping} against {others}{suffix}", grouping, outwards, size, unit, spec))
    if result.model:
        found.append(_against_model(result.model, size, len(result.structures) > 1))
    shown = worth_showing(found)
    notes = [table.note for table in shown]
    return [table if notes.index(table.note) == place else replace(table, note="") for place, table in enumerate(shown)]


def _against_model(check: ModelCheck, size: str, several: bool) -> Table:
    rows = [
        [
            f"{name}: " * several + rater,
            f"{found.images:,}",
            with_interval(found.dice),
            with_interval(found.area_ratio, ".2f"),
        ]
        for name, raters in check.raters.items()
        for rater, found in raters.items()
    ]
    note = (
        f"This needs no shared images. {size} is the ratio to the model's, relative to that of all masks. A rater who "
        "was given harder images has a lower Dice through no fault of theirs."
    )
    return Table("Each rater against the model", ["Rater", "Images", "Dice", size], rows, note)


def _agreement(title: str, heading: str, agreements: dict[str, MeanAgreement], unit: str, spec: str) -> Table:
    has_empty_pairs = any(each.dice_where_marked.value < each.mean_pairwise_dice.value for each in agreements.values())
    rows = [
        [
            name,
            f"{agreement.images:,}",
            with_interval(agreement.mean_pairwise_dice),
            f"{number(agreement.dice_where_marked)} (n = {agreement.images_where_marked:,})"
            if has_empty_pairs
            else UNDEFINED,
            number(agreement.conformity_index),
            number(agreement.fleiss_kappa),
            number(agreement.cohen_kappa),
            number(agreement.surface_distance, spec),
            number(agreement.hd95, spec),
        ]
        for name, agreement in agreements.items()
        if agreement.images
    ]
    header = [heading, "Images", "Pairwise Dice", "Where marked", "Conformity", "Fleiss", "Cohen"]
    header += [f"Distance, {unit}", f"HD95, {unit}"]
    note = (
        "Means over images, of each pair of masks. Dice is their overlap from 0 to 1, and Conformity their "
        "intersection over their union. Fleiss' and Cohen's kappa are agreement on the pixels beyond chance, and rise "
        "with the background. Distance is the mean gap between two edges, and 95% of an edge lies within HD95."
    )
    note += " Where marked is Dice without the pairs of two empty masks." * has_empty_pairs
    if any(each.images and each.hd95.value != each.hd95_where_drawn.value for each in agreements.values()):
        note += " In the distances, an empty mask beside a drawn one counts at the image's diagonal."
    return Table(title, header, rows, note)


def _habits(title: str, heading: str, everyone: Mapping[str, Habits], size: str, unit: str, spec: str) -> Table:
    rows = [
        [
            name,
            f"{habits.shared_images:,}",
            number(habits.dice),
            number(habits.area_ratio, ".2f"),
            number(habits.boundary_offset, f"+z{spec}"),
            number(habits.jaggedness, ".2f"),
            *map(number, (habits.sensitivity, habits.specificity, habits.repeat_dice)),
        ]
        for name, habits in everyone.items()
        if habits.shared_images
    ]
    header = [heading, "Images", "Dice", size, f"Edge, {unit}", "Jagged", "Sensitivity", "Specificity", "Repeats"]
    note = f"{size} and Jagged are ratios to the others on the same images."
    note += " Edge is how far outside theirs it lies." * any(row[4] != UNDEFINED for row in rows)
    note += " Sensitivity is the share of what they marked that this rater marks too, and Specificity the share of the"
    note += " rest that this rater leaves out."
    if any(row[-1] != UNDEFINED for row in rows):
        note += " Repeats is the Dice between a rater's own masks of one image."
    return Table(title, header, rows, note)
