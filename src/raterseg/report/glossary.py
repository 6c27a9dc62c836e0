"""What the measures with opaque names mean, for the notes under tables."""

from collections.abc import Iterable
from dataclasses import replace

from raterseg.report.table import Table

_MEANINGS = {
    "Dice": "the overlap of two masks, from 0 for none to 1 for the same pixels.",
    "Personal Dice": "the overlap, from 0 to 1, of each rater's masks with the output that suits that rater.",
    "Object F1": "the share of two masks' objects that have a match in the other, from 0 to 1.",
    "Panoptic quality": "object F1 times the matches' mean overlap (IoU), so outlines count too. 1 is best.",
    "Count error": "by how many objects two counts of one image differ. 0 is best.",
    "Consensus Dice": "the overlap of the consensus with each rater's masks. 1 is best.",
    "Non-empty Dice": "Dice at 0.5 on the masks that mark something. 1 is best.",
    "Median": "with Best, Mean and Worst, the Dice of a mask with the outputs when those are ranked by it.",
    "Samples' edge": "the length of the samples' outlines over the consensus's. Well above 1 is ragged.",
    "Average": "how well each rater's output matches that rater's masks, as Dice over five thresholds. 1 is best.",
    "Mean Voting": "how well the consensus map matches the share of raters who marked each pixel. 1 is best.",
    "HD95": "95% of either edge lies within this distance of the other. 0 is best.",
    "Surface Dice": "the share of both edges that lies within the tolerance of the other. 1 is best.",
    "GED": "the generalised energy distance, or how far the set of outputs is from the set of masks. 0 is best.",
    "Dice_match": "Dice when each mask is paired with an output of its own. 1 is best.",
    "Brier": "the mean squared gap between the predicted probability and the share of raters. 0 is best.",
    "Calibration error": "the mean gap between probability and share, among pixels of like probability. 0 is best.",
    "kappa": "agreement on the pixels beyond what chance would give. 1 is complete agreement.",
    "Dice_IASS": "Dice when each mask gets the style that suits it best. 1 is best.",
    "Dice_ASSS": "Dice when all of a group's masks get the one style that suits the group best. 1 is best.",
    "AS²": "how much a group's masks prefer one style, from 0 for not at all to 1 for always. Small groups inflate it.",
    "ECE": "the calibration error, or how far probabilities are from the share of raters. 0 is best.",
}


def explained(labels: Iterable[str]) -> str:
    """A line for each measure that one of the labels names."""
    text = " ".join(labels)
    return "".join(f"\n{name[0].upper()}{name[1:]}: {meaning}" for name, meaning in _MEANINGS.items() if name in text)


def explained_once(tables: Iterable[Table]) -> list[Table]:
    """With each measure explained under the first table that names it."""
    told: set[str] = set()
    found = []
    for table in tables:
        labels = [*table.header, *(row[0] for row in table.rows if table.header[0] == "Measure")]
        new = [line for line in explained(labels).splitlines() if line and line not in told]
        told.update(new)
        found.append(replace(table, note="\n".join([table.note, *new]).strip()))
    return found


def in_a_sentence(names: Iterable[str]) -> str:
    return " ".join(f"{name} is {_MEANINGS[name]}" for name in dict.fromkeys(names))
