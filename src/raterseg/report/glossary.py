"""What the measures with opaque names mean, for the notes under tables."""

from collections.abc import Iterable

_MEANINGS = {
    "Average": "how well each rater's output matches that rater's masks, as Dice over five thresholds. 1 is best.",
    "Mean Voting": "how well the consensus map matches the share of raters who marked each pixel. 1 is best.",
    "HD95": "95% of either edge lies within this distance of the other. 0 is best.",
    "GED": "the generalised energy distance, or how far the set of outputs is from the set of masks. 0 is best.",
    "Dice_match": "Dice when each mask is paired with an output of its own. 1 is best.",
    "Brier": "the mean squared gap between the predicted probability and the share of raters. 0 is best.",
    "Calibration error": "their mean gap among pixels of like probability. 0 is best.",
    "ECE": "the calibration error, or how far probabilities are from the share of raters. 0 is best.",
}


def explained(labels: Iterable[str]) -> str:
    """A line for each measure that one of the labels names."""
    text = " ".join(labels)
    return "".join(f"\n{name}: {meaning}" for name, meaning in _MEANINGS.items() if name in text)
