"""A table and a methods paragraph to paste into a paper."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import chain
from typing import NamedTuple

from raterseg.audit.findings import worst_first
from raterseg.audit.results import Audit
from raterseg.core.errors import counted, some
from raterseg.metrics.intervals import FEWEST_GROUPS, MANY_GROUPS, Estimate
from raterseg.metrics.reliability import ICC_FORMS
from raterseg.metrics.sizes import in_words
from raterseg.metrics.surface import typical_step
from raterseg.report.audit.study_tables import (
    LEFT_OUT,
    MOST_IN_FULL,
    NEGATIVE_ICC,
    left_out,
    main_measurements,
    measurement_label,
)
from raterseg.report.table import UNDEFINED, Table, decimals, with_interval, worth_showing


class _Block(NamedTuple):
    """Figures of one structure that rest on the same images."""

    counted: str
    n: int
    cells: dict[str, str]


def paper_tables(result: Audit) -> list[Table]:
    """One table with a column for each structure. Many structures are rows, in tables that are narrow enough for A4."""
    topics = {name: _topics(result, name) for name, x in worst_first(result.structures).items() if x.agreement.images}
    if len(topics) <= MOST_IN_FULL:
        topics = {name: topics[name] for name in result.structures if name in topics}
        columns = [_column(chain(*blocks.values())) for blocks in topics.values()]
        labels = dict.fromkeys(label for column in columns for label in column)
        rows = [[label, *(column.get(label, UNDEFINED) for column in columns)] for label in labels]
        header = ["Measure", "Value"] if list(topics) == ["foreground"] else ["Measure", *topics]
        return [_noted(result, table) for table in worth_showing([Table("Agreement between raters", header, rows)])]
    tables = []
    for title in dict.fromkeys(title for blocks in topics.values() for title in blocks):
        cells = {name: _row(blocks[title]) for name, blocks in topics.items() if title in blocks}
        keys = dict.fromkeys(key for row in cells.values() for key in row)
        rows = [[name, *(row.get(key, UNDEFINED) for key in keys)] for name, row in cells.items()]
        tables.append(Table(title, ["Structure", *(label for _, label in keys)], rows))
    return [_noted(result, table) for table in worth_showing(tables)]


def _column(blocks: Iterable[_Block]) -> dict[str, str]:
    return {label: cell for block in blocks for label, cell in {block.counted: f"{block.n:,}", **block.cells}.items()}


def _row(blocks: Sequence[_Block]) -> dict[tuple[int, str], str]:
    cells = ({"n": f"{block.n:,}", **block.cells} for block in blocks)
    return {(place, label): cell for place, part in enumerate(cells) for label, cell in part.items()}


def _noted(result: Audit, table: Table) -> Table:
    """With a note on each measure that it has."""
    text = " ".join([*table.header, *(row[0] for row in table.rows if table.header[0] == "Measure")])
    iccs = (found.icc.value for name in result.structures for found in main_measurements(result, name).values())
    remarks = {
        "HD95": "HD95: 95th percentile Hausdorff distance." + " Empty masks are left out." * _has_empty_masks(result),
        "Left out": LEFT_OUT,
        "Object F1": "Objects match at an intersection over union above 0.5.",
        "ICC": "ICC: intraclass correlation coefficient. CV: coefficient of variation."
        + f" {NEGATIVE_ICC}" * any(icc < 0 for icc in iccs),
    }
    intervals = ", with 95% confidence intervals" * any(" (" in cell for row in table.rows for cell in row[1:])
    means = f"Means over {'n ' * ('n' in table.header)}images{intervals}."
    return replace(table, note=" ".join([means, *(remark for word, remark in remarks.items() if word in text)]))


def _topics(result: Audit, name: str) -> dict[str, list[_Block]]:
    """By the title of its own table. In the one table, a count is repeated only where it can be another."""
    audit, audits = result.structures[name], result.structures.values()
    agreement, objects, spread = audit.agreement, audit.lesions, audit.local_spread
    unit, step = result.data.distance_unit, min(typical_step(result.data), 1)

    def lengths(figures: dict[str, Estimate]) -> dict[str, str]:
        return {f"{label}, {unit}": with_interval(x, decimals(max(x.value, step))) for label, x in figures.items()}

    def block(counted: str, count: int, cells: dict[str, str], can_differ: bool) -> _Block:
        return _Block(counted if can_differ else "Images", count, cells)

    overlap = {
        "Dice": with_interval(agreement.mean_pairwise_dice),
        "Conformity index": with_interval(agreement.conformity_index),
        f"Surface Dice at {result.tolerance:g} {unit}": with_interval(agreement.surface_dice),
    }
    topics = {"Overlap between raters": [_Block("Images", agreement.images, overlap)]}
    if audit.is_countable:
        cells = {"Object F1": agreement.object_f1, "Panoptic quality": agreement.panoptic_quality}
        topics["Agreement on objects"] = [
            _Block("Images", agreement.images, {k: with_interval(x) for k, x in cells.items()})
        ]
    topics["Added path length"] = [
        _Block("Images", agreement.images, lengths({"Added path length": agreement.added_path_length}))
    ]
    if any(each.empty_pairs for each in audits):
        marked = {"Dice without pairs of empty masks": with_interval(agreement.dice_where_marked)}
        topics["Overlap where something is marked"] = [
            _Block("Images with a mark", agreement.images_where_marked, marked)
        ]
    drawn = {
        "HD95": agreement.hd95_where_drawn,
        "Mean surface distance": agreement.surface_distance_where_drawn,
        "Distance between centres": agreement.centre_distance,
    }
    topics["Distances between raters"] = [
        block("Images with two drawn masks", agreement.images_where_drawn, lengths(drawn), _has_empty_masks(result))
    ]
    local = lengths({"Local spread": spread.mean}) | {"Left out of local spread": left_out(spread)}
    can_differ = any(each.local_spread.images != each.agreement.images for each in audits)
    topics["Local spread"] = [block("Images with a local spread", spread.images, local, can_differ)]
    if objects and objects.share_found_by_all.value < 1 and len(audits) <= MOST_IN_FULL:
        outlines = {"Dice on objects that both found": with_interval(objects.outline_dice)}
        topics["Finding and outlining"] = [
            _Block(
                "Objects", objects.lesions, {"Found by all raters": with_interval(objects.share_found_by_all, ".0%")}
            ),
            _Block("Images with an object found twice", objects.outline_images, outlines),
        ]
    can_differ = any(x.images != each.agreement.images for each in audits for x in each.measurements.values())
    for column, found in main_measurements(result, name).items():
        words = in_words(column)[0]
        sizes = {
            measurement_label(column): with_interval(found.mean, decimals(found.mean.value)),
            f"{found.icc_form} of {words}": with_interval(found.icc, "z.2f"),
            f"CV of {words}": with_interval(found.coefficient_of_variation, ".1%"),
        }
        topics[f"Agreement on {words}"] = [block(f"Images for {words}", found.images, sizes, can_differ)]
    return topics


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
        "Every pair of masks of an image was compared by the Dice coefficient, surface Dice (Nikolov et "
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
        yield (
            "Two raters had found the same object if their marks shared a quarter of the smaller, or overlapped and "
            "were each most of their mask."
        )
    if is_counted := any(audit.is_countable for audit in result.structures.values()):
        yield (
            f"A mask's objects were {'those that its rater drew apart' if data.instances else 'its connected parts'}. "
            "For object F1 and panoptic quality (Kirillov et al. 2019), they matched at an intersection over union "
            "above 0.5."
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
            f"Agreement on {'volume' if is_volume else 'area'}{' and count' * is_counted}{ratios} was measured by the "
            f"intraclass correlation coefficient ({named}), the root mean square "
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
