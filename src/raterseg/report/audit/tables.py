"""An audit as tables."""

from collections.abc import Mapping

from raterseg.audit.figures import Habits, MeanAgreement, ModelCheck
from raterseg.audit.results import Audit
from raterseg.metrics.surface import distance_digits, typical_step
from raterseg.report.audit.study_tables import MOST_IN_FULL, against, rater_rows
from raterseg.report.table import UNDEFINED, Table, number, with_interval, worth_showing


def headline(result: Audit) -> str:
    return f"{result.data.title}: {result.data!r}"


def main_findings(result: Audit) -> list[str]:
    main = [finding.text for finding in result.findings if not finding.minor]
    more = len(result.findings) - len(main)
    return [*main, f"... and {more:,} more in the report."] if more else main


def tables(result: Audit) -> list[Table]:
    unit, others = result.data.distance_unit, against(result)
    spec = f".{distance_digits(typical_step(result.data)) + 1}f"
    found = [
        _agreement(
            "Agreement",
            "Structure",
            {name: structure.agreement for name, structure in result.structures.items()},
            unit,
            spec,
        )
    ]
    size = "Volume" if result.data.dimensions == 3 else "Area"
    if is_brief := len(result.structures) > MOST_IN_FULL:
        title, heading, everyone = rater_rows(result)
        found.append(_habits(title, heading, everyone, size, unit, spec))
    for name, structure in result.structures.items():
        suffix = f": {name}" if len(result.structures) > 1 else ""
        if not is_brief:
            found.append(_habits(f"Each rater against {others}{suffix}", "Rater", structure.raters, size, unit, spec))
        grouping = " + ".join(result.by)
        within = {value: audit.among_themselves for value, audit in structure.by.items()}
        found.append(_agreement(f"Agreement within each {grouping}{suffix}", grouping, within, unit, spec))
        outwards = {value: audit.against_others for value, audit in structure.by.items()}
        found.append(_habits(f"Each {grouping} against {others}{suffix}", grouping, outwards, size, unit, spec))
    if result.model:
        found.append(_against_model(result.model, size, len(result.structures) > 1))
    return worth_showing(found)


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
            number(agreement.dice_where_marked) if has_empty_pairs else UNDEFINED,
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
        "Means over images, with a 95% interval. Conformity is the pairs' intersections over their unions. "
        "Fleiss' and Cohen's kappa rise with the amount of background."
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
    header = [heading, "Images", "Dice", size, f"Edge, {unit}", "Jagged", "Sens.", "Spec.", "Repeats"]
    note = f"{size} and Jagged are ratios to the others on the same images. Edge is how far outside theirs it lies."
    if any(row[-1] != UNDEFINED for row in rows):
        note += " Repeats is the Dice between a rater's own masks of one image."
    return Table(title, header, rows, note)
