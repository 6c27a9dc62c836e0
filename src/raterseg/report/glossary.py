"""What the measures with opaque names mean, for the notes under tables."""

from collections.abc import Iterable

_MEANINGS = {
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
