"""An evaluation as findings and as the tables of the TAB and StyleSeg papers."""

import math
from collections.abc import Iterator

from raterseg.core.errors import counted
from raterseg.data.cases import UNKNOWN
from raterseg.evaluation.results import Evaluation, StructureScores, StyleScores
from raterseg.report import range_tables
from raterseg.report.glossary import explained
from raterseg.report.table import UNDEFINED, Table, number, with_interval, worth_showing

_ALIKE = 0.01
_STRUCTURES_ACROSS = 5
_LOWER_IS_BETTER = ("hd95", "ged", "brier", "ece")


def headline(result: Evaluation) -> str:
    which = "all images" if result.split == "all" else f"the {result.split} split"
    size = f"{counted(result.images, 'image')}, {counted(result.masks, 'mask')}"
    model = f"The {result.source} model in {result.model_folder}" if result.model_folder else result.source
    return f"{model} on {which} of {result.data}: {size}"


def findings(result: Evaluation) -> Iterator[str]:
    if result.trained_on:
        yield f"The model was trained on {result.trained_on:,} of these images, so the scores flatter it."
    if result.seen_left_out:
        yield f"Left out {counted(result.seen_left_out, 'image')} that the model had seen, or whose patient it had."
    if result.own_left_out:
        yield f"Left out {counted(result.own_left_out, 'mask')} that a model drew and nobody edited."
    if result.hard_masks:
        yield (
            "The predictions are hard masks, without probabilities. So Average, Mean Voting, the Brier score and the "
            "calibration error take them as 0 and 1, and cannot be compared with a model's. The other measures can."
        )
    if result.range_caveat:
        yield result.range_caveat
    for name, scores in result.structures.items():
        where = f" on the {name}" if len(result.structures) > 1 else ""
        personal = [rater for rater in scores.raters if rater.own_output]
        subject = "Each rater's output matches their masks" if personal else "The consensus matches the masks"
        peers = scores.mean_pairwise_dice
        scale = "" if math.isnan(peers.value) else f" Two drawn masks match each other with {peers.told('.3f')}."
        yield f"{subject}{where} with a Dice of {scores.per_rater_dice.told('.3f')}.{scale}"
        if scores.rater_range:
            yield range_tables.range_finding(scores.rater_range, where)
        if personal:
            most = max(personal, key=lambda rater: rater.dice.value - rater.consensus_dice.value)
            if most.dice.value - most.consensus_dice.value > _ALIKE:
                yield (
                    f"A personal output helps {most.rater} most{where}: Dice {most.dice.value:.3f}, "
                    f"against {most.consensus_dice.value:.3f} with the consensus."
                )
        if (styles := scores.styles) and styles.best.value - styles.worst.value < _ALIKE:
            yield f"The variants are nearly identical{where}: best and worst differ by less than {_ALIKE} in Dice."
        elif styles and not personal:
            yield (
                f"The best style for each mask{where} reaches {styles.best.value:.3f}, the mean style "
                f"{styles.mean.value:.3f} and the worst {styles.worst.value:.3f}."
            )
        if empty := [shape.style for shape in (styles.consistency if styles else ()) if shape.empty_share == 1]:
            yield f"Always empty{where}: {', '.join(empty)}. That lifts the best style on empty masks."
        mismatches = [f"empty for {counted(scores.missed, 'drawn mask')}"] * bool(scores.missed)
        mismatches += [f"not empty for {counted(scores.spurious, 'empty mask')}"] * bool(scores.spurious)
        if mismatches:
            yield (
                f"The output{where} is {', and '.join(mismatches)}. Each counts as a Dice of 0, and as an HD95 of the "
                "image's diagonal."
            )
    yield from range_tables.measurement_findings(result)


def tables(result: Evaluation) -> list[Table]:
    found = [*_overall(result), range_tables.range_table(result), *range_tables.measurement_tables(result)]
    for name, scores in result.structures.items():
        suffix = f": {name}" if len(result.structures) > 1 else ""
        found.append(_per_rater(scores, suffix, result.distance_unit))
        if scores.styles and (result.by or not all(rater.own_output for rater in scores.raters)):
            found += _styles(scores.styles, suffix, " + ".join(result.by) or "rater")
    return worth_showing(found)


def _overall(result: Evaluation) -> Iterator[Table]:
    unit, outputs = result.distance_unit, counted(len(result.variants) or 1, "output")
    has_empty = any(scores.both_empty or scores.spurious for scores in result.structures.values())
    measures = [
        ("Average (soft Dice)", "average", ".3f"),
        ("Per-rater Dice at 0.5", "per_rater_dice", ".3f"),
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
        ("Raters: pairwise Dice", "mean_pairwise_dice", ".3f"),
        ("Raters: Fleiss' kappa", "fleiss_kappa", ".3f"),
        ("Raters: Cohen's kappa", "cohen_kappa", ".3f"),
    ]
    note = "With 95% intervals. Rows marked 'Raters' compare the drawn masks with each other, for scale."
    names = list(result.structures)
    for start in range(0, len(names), _STRUCTURES_ACROSS):
        across, rows = names[start : start + _STRUCTURES_ACROSS], []
        for label, key, spec in measures:
            cells = [with_interval(getattr(result.structures[name], key), spec) for name in across]
            better = "" if label.startswith("Raters") else "lower" if key.startswith(_LOWER_IS_BETTER) else "higher"
            rows += [[label, *cells, better]] if set(cells) != {UNDEFINED} else []
        glossary = explained(row[0] for row in rows) if across[-1] == names[-1] else ""
        yield Table("Overall" + ", continued" * (start > 0), ["Measure", *across, "Better"], rows, note + glossary)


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
        for rater in scores.raters
    ]
    header = ["Rater", "Masks", "Soft Dice", "Dice", "Consensus", "Peers", f"HD95, {unit}", "Area"]
    note = (
        "Soft Dice, Dice, HD95 and Area (predicted over drawn) are of the rater's own output, or of the consensus "
        "where there is none. Consensus and Peers are the Dice of the consensus and of the other raters' masks."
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
    yield Table(f"Style by group{suffix}", header, rows, note + explained(header))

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
