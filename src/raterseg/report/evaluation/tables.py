"""An evaluation as tables, among them those of the TAB and StyleSeg papers."""

import math
from collections.abc import Iterator

from raterseg.core.errors import counted
from raterseg.data.cases import UNKNOWN
from raterseg.evaluation.rater_range import AgainstOthers
from raterseg.evaluation.results import Evaluation, StructureScores, StyleScores
from raterseg.evaluation.scoring import COUNT_ERROR, OBJECT_F1, PANOPTIC_QUALITY
from raterseg.report.audit.study_tables import MOST_IN_FULL
from raterseg.report.evaluation.findings import TITLES, main_score, raters_score, standing, worst_first
from raterseg.report.evaluation.measurements import measurement_tables
from raterseg.report.glossary import explained_once
from raterseg.report.table import UNDEFINED, Table, number, with_interval, worth_showing

_STRUCTURES_ACROSS = 3
_LOWER_IS_BETTER = ("hd95", "ged", "brier", "ece")


def tables(result: Evaluation) -> list[Table]:
    ranked = worst_first(result)
    suffixes = {name: f": {name}" if len(ranked) > 1 else "" for name in ranked}
    found = [_by_structure(result)] if len(ranked) > 1 else []
    for name, scores in ranked.items():
        if scores.main_measure == OBJECT_F1:
            found += _objects(scores, suffixes[name], len(result.details[name]))
    found += [*_overall(result), _range(result), *measurement_tables(result)]
    for name, scores in ranked.items():
        found.append(_per_rater(scores, suffixes[name], result.distance_unit))
        if scores.styles and (result.by or not all(rater.own_output for rater in scores.raters)):
            found += _styles(scores.styles, suffixes[name], " + ".join(result.by) or "rater")
    return explained_once(worth_showing(found))


def _by_structure(result: Evaluation) -> Table:
    rows = [
        [
            name,
            f"{len(result.details[name]):,}",
            with_interval(main_score(scores)),
            number(raters_score(scores)),
            standing(scores.rater_range) if scores.rater_range else UNDEFINED,
            number(scores.hd95, ".2f"),
        ]
        for name, scores in worst_first(result).items()
    ]
    title = " or ".join(sorted({TITLES[scores.main_measure] for scores in result.structures.values()}))
    header = ["Structure", "Images", title, "Raters with each other", "Raters' range", f"HD95, {result.distance_unit}"]
    return Table("By structure", header, rows, "The worst first, with 95% intervals.")


def _objects(scores: StructureScores, suffix: str, images: int) -> Iterator[Table]:
    has_own = any(rater.own_output for rater in scores.raters)
    sides = {"": "Each rater's output"} if has_own else {}
    sides |= {"consensus_": "The consensus", "raters_": "Raters with each other"}
    measures = {OBJECT_F1: ".3f", PANOPTIC_QUALITY: ".3f", COUNT_ERROR: ".1f"}
    rows = [
        [label, *(with_interval(getattr(scores, prefix + name), spec) for name, spec in measures.items())]
        for prefix, label in sides.items()
    ]
    header = ["Against the raters' masks", "Object F1", "Panoptic quality", "Count error"]
    yield Table(f"Objects{suffix}", header, rows, f"Means over {counted(images, 'image')}, with 95% intervals.")

    rows = [
        [
            rater.rater or UNKNOWN,
            f"{rater.masks:,}",
            number(rater.object_f1),
            number(rater.consensus_object_f1) if has_own else UNDEFINED,
            *map(number, (rater.peer_object_f1, rater.panoptic_quality.value, rater.peer_panoptic_quality)),
            *(number(count, ",.1f") for count in (rater.count, rater.predicted_count)),
        ]
        for rater in sorted(scores.raters, key=lambda rater: rater.object_f1.value)
    ]
    header = ["Rater", "Masks", "Object F1", "Consensus's F1", "Peers' F1", "Panoptic quality", "Peers' quality"]
    note = "The worst first. Each rater is scored against their own output, if any. Peers are the other raters."
    yield Table(f"Objects per rater{suffix}", [*header, "Drawn count", "Predicted count"], rows, note)


def _range(result: Evaluation) -> Table:
    def row(name: str, found: AgainstOthers) -> list[str]:
        scores = number(found.rater), number(found.model), with_interval(found.difference, "+z.3f")
        return [name, f"{found.images:,}", *scores]

    rows = [
        row(f"{structure}: " * (len(result.structures) > 1) + name, found)
        for structure, scores in worst_first(result).items()
        if (compared := scores.rater_range)
        for name, found in [("each in turn", compared.overall), *compared.raters.items()]
        if found is compared.overall or len(result.structures) <= MOST_IN_FULL
    ]
    title = " or ".join(sorted({TITLES[scores.main_measure] for scores in result.structures.values()}))
    note = (
        f"{title} of the left-out rater and of the predicted consensus, with the same other raters' masks. A positive "
        "difference favours the consensus. That has an advantage here, since it need not commit to one opinion."
    )
    return Table("Within the raters' range?", ["Left out", "Images", "Rater", "Consensus", "Difference"], rows, note)


def _overall(result: Evaluation) -> Iterator[Table]:
    unit, outputs = result.distance_unit, counted(len(result.variants) or 1, "output")
    has_empty = any(scores.both_empty or scores.spurious for scores in result.structures.values())
    measures = [
        ("Per-rater Dice at 0.5", "per_rater_dice", ".3f"),
        ("Raters: pairwise Dice", "mean_pairwise_dice", ".3f"),
        ("Average (soft Dice)", "average", ".3f"),
        ("Mean Voting (soft Dice)", "mean_voting", ".3f"),
        *([("Dice on non-empty masks", "dice_on_non_empty", ".3f")] if has_empty else []),
        (f"HD95, {unit}", "hd95", ".2f"),
        (f"Surface Dice within {result.tolerance:g} {unit}", "surface_dice", ".3f"),
        (f"GED of {outputs}", "ged", ".3f"),
        (f"GED of {counted(result.samples, 'sample')}", "ged_of_samples", ".3f"),
        *([("GED of empty outputs", "ged_of_empty_outputs", ".3f")] if has_empty else []),
        ("Dice_match", "dice_match", ".3f"),
        ("Brier score", "brier", ".4f"),
        ("Calibration error", "ece", ".4f"),
        ("Raters: Fleiss' kappa", "fleiss_kappa", ".3f"),
        ("Raters: Cohen's kappa", "cohen_kappa", ".3f"),
    ]
    note = "With 95% intervals. Rows marked 'Raters' compare the drawn masks with each other, for scale."
    names = list(worst_first(result))
    for start in range(0, len(names), _STRUCTURES_ACROSS):
        across = names[start : start + _STRUCTURES_ACROSS]
        rows = [["Images", *(f"{len(result.details[name]):,}" for name in across), ""]]
        for label, key, spec in measures:
            cells = [with_interval(getattr(result.structures[name], key), spec) for name in across]
            better = "" if label.startswith("Raters") else "lower" if key.startswith(_LOWER_IS_BETTER) else "higher"
            rows += [[label, *cells, better]] if set(cells) != {UNDEFINED} else []
        yield Table("Overall" + ", continued" * (start > 0), ["Measure", *across, "Better"], rows, note)


def _per_rater(scores: StructureScores, suffix: str, unit: str) -> Table:
    rows = [
        [
            rater.rater or UNKNOWN,
            f"{rater.masks:,}",
            *map(number, (rater.soft_dice, rater.dice, rater.consensus_dice)),
            number(rater.peer_dice),
            number(rater.hd95, ".2f"),
            number(rater.predicted_area / rater.area if rater.area else math.nan, ".2f"),
        ]
        for rater in sorted(scores.raters, key=lambda rater: rater.dice.value)
    ]
    header = ["Rater", "Masks", "Soft Dice", "Dice", "Consensus", "Peers", f"HD95, {unit}", "Area"]
    note = (
        "The worst first. Soft Dice, Dice, HD95 and Area (predicted over drawn) are of the rater's own output, or of "
        "the consensus where there is none. Consensus and Peers are the Dice of the consensus and of the other raters."
    )
    return Table(f"Per rater{suffix}", header, rows, note)


def _styles(styles: StyleScores, suffix: str, grouping: str) -> Iterator[Table]:
    ranks = {
        "Best style": styles.best,
        "Mean style": styles.mean,
        "Median style": styles.median,
        "Worst style": styles.worst,
    }
    rows = [[label, with_interval(estimate)] for label, estimate in ranks.items()]
    note = "The best style is picked by looking at the mask, so any wide spread raises it. Read it with the worst."
    if not math.isnan(styles.classifier_accuracy):
        note += f" The classifier names the best style for {styles.classifier_accuracy:.0%} of the masks."
    yield Table(f"Styles{suffix}", ["Against each mask", "Dice"], rows, note)

    rows = [
        [
            group.name,
            f"{group.masks:,}",
            number(group.dice_iass),
            number(group.dice_asss),
            group.style,
            number(group.dice_asss_from_validation),
            group.style_from_validation or UNDEFINED,
            number(group.as2),
        ]
        for group in styles.groups
    ]
    header = [grouping, "Masks", "Dice_IASS", "Dice_ASSS", "J", "ASSS (val)", "J (val)", "AS²"]
    note = "J is the one style that suits a group best; J (val) is picked on validation masks."
    yield Table(f"Style by group{suffix}", header, rows, note)

    for column, groups in styles.by_attribute.items():
        rows = [
            [group.name, f"{group.masks:,}", *(f"{share:.0%}" for share in group.shares.values()), group.most_frequent]
            for group in groups
        ]
        header = [column, "Masks", *groups[0].shares, "Most frequent"]
        yield Table(f"Style by {column}{suffix}", header, rows, "The share of the masks that each style wins.")

    rows = [
        [
            shape.style,
            *(number(ratio, ".2f") for ratio in (shape.area, shape.perimeter, shape.compactness)),
            f"{shape.empty_share:.0%}",
        ]
        for shape in styles.consistency
    ]
    note = f"Relative to the consensus. The styles keep their order by area on {styles.order_kept:.0%} of the images."
    yield Table(f"Style consistency{suffix}", ["Style", "Area", "Perimeter", "Compactness", "Empty"], rows, note)
