"""A table and a methods paragraph to paste into a paper."""

import math
from collections.abc import Iterator
from importlib.metadata import version

from raterseg.audit.results import Audit
from raterseg.errors import counted, some
from raterseg.metrics.reliability import ICC_FORMS
from raterseg.metrics.sizes import in_words
from raterseg.report.study_tables import MOST_IN_FULL, main_measurements, measurement_label
from raterseg.report.table import UNDEFINED, Table, decimals, with_interval


def paper_table(result: Audit) -> Table | None:
    """A column for each structure, or with many structures a row and fewer measures."""
    in_full = len(result.structures) <= MOST_IN_FULL
    cells = {
        name: dict(_cells(result, name, in_full)) for name, audit in result.structures.items() if audit.agreement.images
    }
    if not cells:
        return None
    measures = list(dict.fromkeys(label for column in cells.values() for label in column))
    grid = [
        ["Structure", *measures],
        *([name, *(cells[name].get(key, UNDEFINED) for key in measures)] for name in cells),
    ]
    header, *rows = [["Measure", *cells], *list(map(list, zip(*grid, strict=True)))[1:]] if in_full else grid
    note = "Means over images, with 95% confidence intervals. HD95: 95th percentile Hausdorff distance. "
    note += "ICC: intraclass correlation coefficient. CV: coefficient of variation."
    if _has_empty_masks(result):
        note += " Distances and measurements are of the masks that are not empty."
    return Table("Agreement between raters", header, rows, note).trimmed()


def _cells(result: Audit, name: str, in_full: bool) -> Iterator[tuple[str, str]]:
    audit, unit = result.structures[name], result.data.distance_unit
    agreement = audit.agreement
    yield "Images", f"{agreement.images:,}"
    measures = [
        ("Dice", agreement.mean_pairwise_dice, ".2f", True),
        ("Jaccard", agreement.jaccard, ".2f", False),
        ("Conformity index", agreement.conformity_index, ".2f", True),
        (f"Surface Dice at {result.tolerance:g} {unit}", agreement.surface_dice, ".2f", True),
        (f"HD95, {unit}", agreement.hd95_where_drawn, ".1f", True),
        (f"Mean surface distance, {unit}", agreement.surface_distance_where_drawn, ".2f", True),
        (f"Distance between centres, {unit}", agreement.centre_distance, ".2f", False),
        (f"Added path length, {unit}", agreement.added_path_length, decimals(agreement.added_path_length.value), False),
        (f"Local spread, {unit}", audit.local_spread.mean, ".2f", False),
    ]
    if audit.lesions and audit.lesions.share_found_by_all.value < 1:
        measures.append(("Lesions found by all raters", audit.lesions.share_found_by_all, ".0%", False))
        measures.append(("Dice on lesions that both found", audit.lesions.outline_dice, ".2f", False))
    yield from ((label, with_interval(value, spec)) for label, value, spec, is_main in measures if in_full or is_main)
    for column, found in main_measurements(result, name).items():
        yield measurement_label(column), with_interval(found.mean, decimals(found.mean.value))
        yield f"{found.icc_form} of {in_words(column)[0]}", with_interval(found.icc, ".2f")
        yield f"CV of {in_words(column)[0]}", with_interval(found.coefficient_of_variation, ".1%")


def methods_paragraph(result: Audit) -> str:
    return " ".join(_sentences(result))


def _sentences(result: Audit) -> Iterator[str]:
    data, unit, is_volume = result.data, result.data.distance_unit, result.data.dimensions == 3
    counts = [
        int(count) for measured in result.measurements if len(measured.images) for count in measured.images["masks"]
    ]
    each = str(min(counts)) if min(counts) == max(counts) else f"{min(counts)} to {max(counts)}"
    who = counted(len(data.raters), "rater") if data.raters else "Unnamed raters"
    who += " and unnamed others" if data.raters and not all(mask.rater for mask in data.annotations) else ""
    what = counted(len(result.structures), "structure")
    what += f" ({some(result.structures, 6)})" if list(result.structures) != ["foreground"] else ""
    images = counted(len(data), "volume" if is_volume else "image")
    yield f"{who} outlined {what} on {images}, with {each} masks per image and structure."
    yield (
        "Every pair of masks of an image was compared by the Dice and Jaccard coefficients, surface Dice at a "
        f"tolerance of {result.tolerance:g} {unit}, the 95th percentile Hausdorff distance (the larger of the two "
        "directions), the mean surface distance, the distance between the centres of mass, and the added path length "
        f"at the same tolerance{' within slices' * is_volume} (Vaassen et al. 2020; the mean of both directions). "
        "Distances were taken between the centres of the edge " + ("voxels." if is_volume else "pixels.")
    )
    yield (
        "These were averaged over the pairs of an image and then over images, as was the generalised conformity index "
        "over images (Kouwenhoven et al. 2009)."
    )
    if any(not math.isnan(h.repeat_dice.value) for audit in result.structures.values() for h in audit.raters.values()):
        yield "The pairs include those of one rater's repeats; for measurements, repeats were averaged first."
    if _has_empty_masks(result):
        yield (
            "Two empty masks counted as full overlap and one empty mask as none; distances and measurements were "
            "taken only from masks that were not empty."
        )
    yield (
        "Local spread was the standard deviation of the raters' signed distances from the surface of their majority. "
        "A lesion was a connected part of the union of the masks, and counted as found by a mask that marked any of it."
    )
    forms = {found.icc_form for audit in result.structures.values() for found in audit.measurements.values()}
    if forms:
        named = " or ".join(f"{form}, {text}" for form, text in ICC_FORMS.items() if form in forms)
        ratios = "".join(
            f" and {ratio.name} (the {ratio.measure.replace('_', ' ')} of the {ratio.numerator} over that of the "
            f"{ratio.denominator})"
            for ratio in data.ratios
        )
        yield (
            f"Agreement on {'volume' if is_volume else 'area'}{ratios} was measured by the intraclass correlation "
            f"coefficient ({named}; with an F-based interval that takes images as independent), the root mean square "
            "of the coefficients of variation within images, and Bland-Altman limits of agreement."
        )
    units = "groups of images" if any(case.group for case in data.cases) else "images"
    yield f"The table's other 95% intervals are percentile bootstraps over {units}, from 1,000 resamples."
    yield f"The analysis used raterseg {version('raterseg')}."


def _has_empty_masks(result: Audit) -> bool:
    return any(audit.empty_masks for audit in result.structures.values())
