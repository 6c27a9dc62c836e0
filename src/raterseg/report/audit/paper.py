"""A table and a methods paragraph to paste into a paper."""

import math
from collections.abc import Iterator
from importlib.metadata import version

from raterseg.audit.results import Audit
from raterseg.core.errors import counted, some
from raterseg.metrics.intervals import FEWEST_GROUPS, MANY_GROUPS, Estimate
from raterseg.metrics.reliability import ICC_FORMS
from raterseg.metrics.sizes import in_words
from raterseg.metrics.surface import typical_step
from raterseg.report.audit.study_tables import LEFT_OUT, MOST_IN_FULL, left_out, main_measurements, measurement_label
from raterseg.report.table import UNDEFINED, Table, decimals, with_interval, worth_showing

Cells = dict[str, str]


def paper_tables(result: Audit) -> list[Table]:
    """One table with a column for each structure. Many structures are rows, and then need a table for each topic."""
    names = [name for name, audit in result.structures.items() if audit.agreement.images]
    note = "Means over images, with 95% confidence intervals."
    of_drawn = " Distances and measurements are of the masks that are not empty." * _has_empty_masks(result)
    hd95 = " HD95: 95th percentile Hausdorff distance."
    hd95 += f" {LEFT_OUT}" * _has_left_out(result)
    icc = " ICC: intraclass correlation coefficient. CV: coefficient of variation."
    if len(names) <= MOST_IN_FULL:
        cells = {name: _overlap(result, name) | _distances(result, name) | _sizes(result, name) for name in names}
        header, *rows = zip(*_grid("Measure", cells), strict=True)
        header = ("Measure", "Value") if names == ["foreground"] else header
        return worth_showing([Table("Agreement between raters", header, rows, note + hd95 + icc + of_drawn)])
    tables = []
    for title, topic, remark in (
        ("Overlap between raters", _overlap, ""),
        ("Distances between raters", _distances, hd95 + of_drawn),
        ("Agreement on measurements", _sizes, icc + of_drawn),
    ):
        header, *rows = _grid("Structure", {name: topic(result, name) for name in names})
        tables.append(Table(title, header, rows, note + remark))
    return worth_showing(tables)


def _grid(corner: str, cells: dict[str, Cells]) -> list[tuple[str, ...]]:
    labels = dict.fromkeys(label for row in cells.values() for label in row)
    return [(corner, *labels), *((name, *(row.get(key, UNDEFINED) for key in labels)) for name, row in cells.items())]


def _overlap(result: Audit, name: str) -> Cells:
    agreement, lesions = result.structures[name].agreement, result.structures[name].lesions
    cells = {
        "Images": f"{agreement.images:,}",
        "Dice": with_interval(agreement.mean_pairwise_dice),
        "Jaccard": with_interval(agreement.jaccard),
        "Conformity index": with_interval(agreement.conformity_index),
        f"Surface Dice at {result.tolerance:g} {result.data.distance_unit}": with_interval(agreement.surface_dice),
    }
    if any(audit.empty_pairs for audit in result.structures.values()):
        marked = f"{agreement.images_where_marked:,}"
        cells["Images with a mark"] = marked if agreement.images_where_marked < agreement.images else UNDEFINED
        cells["Dice without pairs of empty masks"] = with_interval(agreement.dice_where_marked)
    if lesions and lesions.share_found_by_all.value < 1 and len(result.structures) <= MOST_IN_FULL:
        cells["Lesions found by all raters"] = with_interval(lesions.share_found_by_all, ".0%")
        cells["Dice on lesions that both found"] = with_interval(lesions.outline_dice)
    return cells


def _distances(result: Audit, name: str) -> Cells:
    """A count of images is given before the figures that rest on fewer than all."""
    agreement, spread = result.structures[name].agreement, result.structures[name].local_spread
    unit, step = result.data.distance_unit, min(typical_step(result.data), 1)

    def lengths(figures: dict[str, Estimate]) -> Cells:
        return {f"{label}, {unit}": with_interval(x, decimals(max(x.value, step))) for label, x in figures.items()}

    drawn = {
        "HD95": agreement.hd95_where_drawn,
        "Mean surface distance": agreement.surface_distance_where_drawn,
        "Distance between centres": agreement.centre_distance,
    }
    return {
        **lengths({"Added path length": agreement.added_path_length}),
        **({"Images with two drawn masks": f"{agreement.images_where_drawn:,}"} if _has_empty_masks(result) else {}),
        **lengths(drawn),
        **({"Images with a local spread": f"{spread.images:,}"} if _has_left_out(result) else {}),
        **lengths({"Local spread": spread.mean}),
        "Left out of local spread": left_out(spread),
    }


def _sizes(result: Audit, name: str) -> Cells:
    cells, audits = {}, result.structures.values()
    are_fewer = any(x.images < audit.agreement.images for audit in audits for x in audit.measurements.values())
    for column, found in main_measurements(result, name).items():
        cells[f"Images for {in_words(column)[0]}"] = f"{found.images:,}" if are_fewer else UNDEFINED
        cells[measurement_label(column)] = with_interval(found.mean, decimals(found.mean.value))
        cells[f"{found.icc_form} of {in_words(column)[0]}"] = with_interval(found.icc, "z.2f")
        cells[f"CV of {in_words(column)[0]}"] = with_interval(found.coefficient_of_variation, ".1%")
    return cells


def methods_paragraph(result: Audit) -> str:
    return " ".join(_sentences(result))


def _sentences(result: Audit) -> Iterator[str]:
    data, unit, is_volume = result.data, result.data.distance_unit, result.data.dimensions == 3
    counts = [count for measured in result.measurements if len(measured.images) for count in measured.images["masks"]]
    each = str(min(counts)) if min(counts) == max(counts) else f"{min(counts)} to {max(counts)}"
    who = counted(len(data.raters), "rater") if data.raters else "unnamed raters"
    who += " and unnamed others" if data.raters and not all(mask.rater for mask in data.annotations) else ""
    what = counted(len(result.structures), "structure")
    what += f" ({some(result.structures, 6)})" if list(result.structures) != ["foreground"] else ""
    images = counted(len(data), "volume" if is_volume else "image")
    yield f"On {images}, {who} outlined {what}, with {each} masks per image and structure."
    yield (
        "Every pair of masks of an image was compared by the Dice and Jaccard coefficients, surface Dice (Nikolov et "
        "al. 2018) at a "
        f"tolerance of {result.tolerance:g} {unit}, the 95th percentile Hausdorff distance (the larger of the two "
        "directions), the mean surface distance, the distance between the centres of mass, and the added path length "
        f"at the same tolerance{' within slices' * is_volume} (Vaassen et al. 2020; the mean of both directions). "
        "These measures were averaged over the pairs of an image, and then over images. The generalised conformity "
        "index (Kouwenhoven et al. 2009) was computed for each image and averaged. Distances were taken between the "
        f"centres of the edge {'voxels' if is_volume else 'pixels'}, except for surface Dice, which weights the "
        f"elements of the surface by their {'area' if is_volume else 'length'}."
    )
    if any(not math.isnan(h.repeat_dice.value) for audit in result.structures.values() for h in audit.raters.values()):
        yield "The pairs include those of one rater's repeats; for measurements, repeats were averaged first."
    if _has_empty_masks(result):
        yield (
            "Two empty masks counted as full overlap, and one empty mask as none, with the other's whole outline as "
            "the added path. Distances and measurements were taken only from masks that were not empty."
        )
    yield (
        "Local spread was the standard deviation of the raters' signed distances from the surface of their "
        "consensus (the majority, with ties split by distance), as its root mean square over that surface."
    )
    if any(audit.lesions and audit.lesions.share_found_by_all.value < 1 for audit in result.structures.values()):
        yield "A lesion was a connected part of the union of the masks, and was found by a mask that marked any of it."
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
            f"coefficient ({named}), the root mean square "
            "of the coefficients of variation within images, and Bland-Altman limits of agreement."
        )
    units = "groups of images" if any(case.group for case in data.cases) else "images"
    if (count := len({case.unit for case in data.cases})) < FEWEST_GROUPS:
        yield f"There were too few independent {units} for confidence intervals."
    else:
        yield (
            f"The 95% intervals are jackknife t intervals over {count:,} independent {units}, widened on each side to "
            f"allow for skew. With fewer than {MANY_GROUPS}, those of scores from 0 to 1 also allow for the share of "
            "complete failures that the sample could have missed."
        )
    yield f"The analysis used raterseg {version('raterseg')}."


def _has_empty_masks(result: Audit) -> bool:
    return any(audit.empty_masks for audit in result.structures.values())


def _has_left_out(result: Audit) -> bool:
    return any(left_out(audit.local_spread) != UNDEFINED for audit in result.structures.values())
