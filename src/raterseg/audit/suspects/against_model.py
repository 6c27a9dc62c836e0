"""How far each mask of one structure is from a model, in what way, and how that weighs against its peers' word."""

import numpy as np

from raterseg.audit.reference import Reference
from raterseg.audit.suspects.among_raters import NEXT_IN_LINE, SUSPICIOUS, Suspicion
from raterseg.audit.suspects.evidence import dice_with_model
from raterseg.audit.suspects.peers import median, usual_values
from raterseg.core.arrays import Array, Floats, Mask
from raterseg.data.dataset import Dataset

FEWEST_FOR_YARDSTICK = 10
_WEIGHTS = (2, 2, 1)
_SMALLEST_SPREADS = (0.6, 0.6, 0.3)
_ONE_DEVIATION = 0.84
"""The quantile. Only the upper side of a sign's distribution matters, and it is the longer one."""
_CLOSE_DICE, _CONFLICT_DICE, _APART_DICE = 0.9, 0.5, 0.15
_COMMON = 0.1
_BOTH_SIDES = 0.4
_LEFT_OF_A_SHIFT = 0.6
"""The share of the difference that may remain once the centres coincide."""
_OFF_CENTRE = 0.2
"""In radii. Half of a disc has its centre 0.42 from the whole's."""


def model_scores(evidence: Array, raters: Array) -> Floats:
    """How unusual each mask's conflict with the model is, roughly in standard deviations.

    What is usual comes from the masks that are not empty. The model fits the images that it trained on better, so
    they have a yardstick of their own.
    """
    dice, is_drawn = dice_with_model(evidence), evidence["area"] > 0
    if np.count_nonzero(is_drawn) < FEWEST_FOR_YARDSTICK:
        return SUSPICIOUS * (1 - dice) / (1 - _CONFLICT_DICE)
    squares = np.zeros(len(evidence))
    for rows in (evidence["seen"] == 0, evidence["seen"] == 1):
        sample = is_drawn & rows if np.count_nonzero(is_drawn & rows) >= FEWEST_FOR_YARDSTICK else is_drawn
        for sign, weight, least in zip(_signs(evidence), _WEIGHTS, _SMALLEST_SPREADS, strict=True):
            squares += rows * weight * _excess(sign, sample, raters, least) ** 2
    scores = np.sqrt(squares)
    # Where raters often see nothing in what the model finds, that is a difference of opinion and no slip.
    left_out = ~is_drawn & (evidence["model_area"] > 0)
    is_harmless = (dice > _CLOSE_DICE) | (left_out & (left_out.mean() > _COMMON))
    return np.where(is_harmless, NEXT_IN_LINE * np.tanh(scores / NEXT_IN_LINE), scores)


def _signs(evidence: Array) -> list[Floats]:
    """Three signs of a fault, each on a logarithmic scale with a floor below which differences mean nothing."""
    size, doubt = evidence["area"] + evidence["expected_area"] + 1, evidence["doubt"] + 1
    missed, extra = evidence["surely_missed"], evidence["surely_extra"]
    return [
        np.log(missed / size + 0.001),  # raters often draw generously, and seldom leave out what is plain
        np.log((missed + extra) / doubt + 0.01),
        np.log((1.02 - evidence["best_cut_dice"]) / (doubt / size + 0.01)),  # no cut gives this shape, tight or loose
    ]


def _excess(values: Floats, sample: Mask, raters: Array, least_spread: float) -> Floats:
    """How many deviations each value lies above what is usual, for everyone and for its rater."""
    usual, high = np.quantile(values[sample], [0.5, _ONE_DEVIATION])
    habits = np.maximum(usual_values(np.where(sample, values, np.nan), raters, usual), usual)
    return (values - habits).clip(0) / max(high - usual, least_spread)


def described(row: np.void, unit: str, size: str) -> tuple[str, str]:
    """The kind of one mask's difference from the model, and that in words."""
    area, model_area, shared = row["area"], row["model_area"], row["shared"]
    if not area:
        return "missed", "empty, where the model finds something"
    if not model_area:
        return "other-object", "marks something where the model finds nothing"
    missed, extra, is_off_centre = model_area - shared, area - shared, row["shift"] > _OFF_CENTRE * row["radius"]
    dice, is_mixed = 2 * shared / (area + model_area), min(missed, extra) > _BOTH_SIDES * max(missed, extra)
    left_if_centred = (area + model_area - 2 * row["shared_if_centred"]) / max(missed + extra, 1)
    if is_mixed and is_off_centre and dice > _APART_DICE and left_if_centred < _LEFT_OF_A_SHIFT:
        return "shifted", f"shifted by about {row['shift']:.{int(row['shift'] < 10)}f} {unit} from the model's outline"
    if (is_mixed and dice < _CONFLICT_DICE) or shared < min(area, model_area) / 2:
        return "other-object", f"on another object, or made for another image: Dice {dice:.2f} with the model"
    if is_mixed:
        told = f"another shape: it leaves out {missed / model_area:.0%} of what the model finds"
        return "other-shape", f"{told}, and adds {extra / model_area:.0%} elsewhere"
    ratio = f"{area / model_area:.{1 if area > 2 * model_area else 2}f} times the model's {size}"
    if missed > extra:
        part = f"a part is missed: {missed / model_area:.0%} of what the model finds"
        return ("missed", part) if is_off_centre else ("too-small", f"too small: {ratio}")
    return "too-large", f"too large{' on one side' * int(is_off_centre)}: {ratio}"


def weighed(
    data: Dataset, masks: Array, evidence: Array, scores: Floats, by_peers: list[Suspicion], reference: Reference
) -> list[Suspicion]:
    """One verdict per mask, from the model's `scores` and what the audit found without it.

    A lone mask is the model's to judge. Between two raters it casts the deciding vote. Three or more know better than
    it does, as does a reference, unless they are all far from it, as when the masks belong to another image.
    """
    verdicts, dice = list(by_peers), dice_with_model(evidence)
    unit, size = data.distance_unit, "volume" if data.dimensions == 3 else "area"
    is_reference = np.isin(masks["rater"], reference.numbers)
    for rows in np.split(np.arange(len(masks)), np.flatnonzero(np.diff(masks["case"])) + 1):
        raters = masks["opinion"][rows]
        count, lowest = len(set(raters.tolist())), scores[rows].min()
        is_tied = count == 2 and not is_reference[rows].any()
        for row, rater in zip(rows.tolist(), raters, strict=True):
            found, score, may_vouch = by_peers[row], scores[row], not evidence["seen"][row]
            if count == 1:
                is_overruled = found.kind in ("", "size") or dice[row] > _CONFLICT_DICE
            else:
                lead = score - median(scores[rows][raters != rater])
                is_overruled = is_tied and score < SUSPICIOUS <= -lead
                score = max(lead if is_tied else min(lead, NEXT_IN_LINE), lowest / 2)
            if is_overruled and may_vouch:
                found = Suspicion(0, "", "")
            kind, reason = described(evidence[row], unit, size) if scores[row] >= SUSPICIOUS else ("", "")
            if found.kind:
                adds = kind and found.kind not in ("empty", "full", "inverted")
                kind, reason = found.kind, found.reason + f"; {reason}" * bool(adds)
            elif score < SUSPICIOUS:
                kind = reason = ""
            verdicts[row] = Suspicion(max(found.score, score), kind, reason)
    return verdicts
