"""How far out of line each mask of one structure is, and why."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from raterseg.arrays import Array, Floats, Mask
from raterseg.audit.records import UNNAMED

SUSPICIOUS = 3.5
"""The usual limit for a score in robust standard deviations (Iglewicz and Hoaglin)."""
_LARGEST_DISTANCE = 20.0
_RARE = 0.1
_NEARLY_ALL = 0.99
_DICE_NOISE = 0.05
_AREA_NOISE = 0.08
_HABIT_PRIOR = 2
"""A rater's habit is drawn towards everyone's as if by this many masks, so that one mask is no habit."""
_SMALLEST_SPREAD = {"overlap": 0.15, "area": 0.5, "size": 0.25}
_FEWEST_FOR_SIZE = 20
_CONFLICT_DICE, _ORDINARY_DICE, _BELOW_USUAL = 0.5, 0.8, 0.2
_NEXT_IN_LINE = 0.99 * SUSPICIOUS
"""The score of a Dice of 0 that is not suspicious: a common disagreement, but as large as there is."""


@dataclass(frozen=True)
class Suspicion:
    score: float
    kind: str
    reason: str


class _Check(NamedTuple):
    kind: str
    scores: Floats
    """Per mask; NaN where the check does not apply."""
    reason: Callable[[int], str]


def rate_masks(masks: Array, reference: str | None) -> tuple[Floats, dict[int, Suspicion]]:
    """A score for each row of `masks`, and the reason for those that are suspicious.

    Against a reference, a rater's habit is no excuse.
    """
    checks = [*_plain_faults(masks, reference), _overlap(masks, reference), _area(masks, reference), _size(masks)]
    checks += [_conflict(masks, reference), _Check("", _NEXT_IN_LINE * (1 - masks["dice"]) ** 2, str)]
    scores = np.nan_to_num(np.stack([check.scores for check in checks])).clip(0)
    worst, top = scores.argmax(axis=0), scores.max(axis=0)
    flagged = ((row, checks[worst[row]]) for row in np.flatnonzero(top >= SUSPICIOUS).tolist())
    return top, {row: Suspicion(top[row], check.kind, check.reason(row)) for row, check in flagged}


def _plain_faults(masks: Array, reference: str | None) -> Iterator[_Check]:
    """Faults with a name. They score above any distance, because the name says more."""
    others = reference or "the others"
    empty, full, framed = masks["area"] == 0, masks["area"] >= _NEARLY_ALL * masks["pixels"], masks["border"] >= 0.9
    left_out = empty & _rare(empty) & ~(masks["empty_gap"] < 0.5)
    flooded = full & _rare(full) & ~(masks["peer_dice"] > 0.9)
    opposite = (masks["inverse_dice"] > 0.5) & (masks["peer_dice"] < 0.5)
    inverted = ~empty & framed & np.where(masks["peers"] > 0, opposite, _rare(framed) & ~full)
    apart = ~empty & (masks["nearest_dice"] < 0.05) & ((masks["among_peers"] > 0.5) | (masks["peers"] == 1))
    lone = (masks["empty_gap"] == -1) & (_on_same_image(masks) > 2)
    on_few_images = _rare(np.bincount(masks["case"], lone)[np.unique(masks["case"])] > 0)
    invented = masks["empty_gap"] == -1 if reference else lone & (_rare(empty) or on_few_images)
    faults = (
        ("empty", left_out, "empty, where few masks are"),
        ("full", flooded, "covers the whole image"),
        ("inverted", inverted, "looks inverted: it covers the background, not the object"),
        ("other-object", apart, f"on another object: it hardly touches what {others} drew"),
        ("other-object", invented, f"marks something where {others} marked nothing"),
    )
    for rank, (kind, found, reason) in enumerate(faults):
        yield _Check(kind, found * (_LARGEST_DISTANCE + len(faults) - rank), partial(_constant, reason))


def _constant(reason: str, row: int) -> str:
    return reason


def _overlap(masks: Array, reference: str | None) -> _Check:
    """Disagreement with the peers, relative to theirs with each other."""
    disagreement = np.where(masks["area"] > 0, np.log(1 - masks["peer_dice"] + _DICE_NOISE), np.nan)
    theirs = np.log(1 - masks["among_peers"] + _DICE_NOISE)
    theirs = np.where(np.isnan(theirs), _median(disagreement), theirs)
    usual = _usual(disagreement - theirs, masks, per_rater=reference is None)
    gaps = disagreement - theirs - usual

    def reason(row: int) -> str:
        expected = np.clip(1 + _DICE_NOISE - np.exp(theirs[row] + usual[row]), 0, 1)
        unsure = "; of two masks, either may be the wrong one" if masks["peers"][row] == 1 and not reference else ""
        figures = f"Dice {masks['peer_dice'][row]:.2f}, where {expected:.2f} would be usual"
        return f"far from {reference or 'the others'}: {figures}{unsure}"

    return _Check("far", _in_deviations(gaps, gaps, "overlap"), reason)


def _conflict(masks: Array, reference: str | None) -> _Check:
    """Two masks that overlap by less than half. Few or widely spread pairs would give no yardstick to flag them."""
    dice = np.where(masks["area"] > 0, masks["peer_dice"], np.nan)
    usual = np.ones(len(masks))
    for rater in () if reference else np.unique(masks["rater"]):
        is_theirs = masks["rater"] == rater
        usual[is_theirs] = _median(np.append(dice[is_theirs], [_ORDINARY_DICE] * (_HABIT_PRIOR + 1)))
    found = (masks["peers"] == 1) & (dice < np.minimum(_CONFLICT_DICE, usual - _BELOW_USUAL))

    def reason(row: int) -> str:
        unsure = "" if reference else "; either may be the wrong one"
        return (
            f"in conflict with {reference or 'the only other mask that marks something'}: Dice {dice[row]:.2f}{unsure}"
        )

    return _Check("conflict", found * (SUSPICIOUS + _CONFLICT_DICE - dice), reason)


def _area(masks: Array, reference: str | None) -> _Check:
    """The area relative to the peers', beyond the rater's habit, in units of how much the peers' areas differ."""
    log_ratio = masks["peer_log_area"]
    usual = np.zeros(len(log_ratio)) if reference else _usual(log_ratio, masks, per_rater=True)
    leeway = _AREA_NOISE + np.where(np.isnan(masks["peer_spread"]), _median(masks["peer_spread"]), masks["peer_spread"])
    # Anything between one's habit and the others' area is no fault.
    beyond = np.abs(log_ratio - log_ratio.clip(np.minimum(usual, 0), np.maximum(usual, 0)))

    def reason(row: int) -> str:
        figures = f"{np.exp(log_ratio[row]):.2f} times the area, where {np.exp(usual[row]):.2f} would be usual"
        return f"far from {reference or 'the others'}: {figures}"

    return _Check("far", _in_deviations(beyond / leeway, (log_ratio - usual) / leeway, "area"), reason)


def _size(masks: Array) -> _Check:
    """For the only mask of an image: its share of the image, against all masks'."""
    shares = np.where(masks["area"] > 0, masks["area"] / masks["pixels"], np.nan)
    gaps = np.log(shares) - _median(np.log(shares))
    is_judged = (_on_same_image(masks) == 1) & (len(masks) >= _FEWEST_FOR_SIZE)
    return _Check(
        "size",
        is_judged * _in_deviations(np.abs(gaps), gaps, "size"),
        lambda row: f"an unusual size: {shares[row]:.2%} of the image, where {_median(shares):.2%} is usual",
    )


def _in_deviations(values: Floats, gaps: Floats, measure: str) -> Floats:
    """`values` in robust standard deviations of `gaps`."""
    spread = max(1.4826 * _median(np.abs(gaps)), _SMALLEST_SPREAD[measure])
    return np.minimum(values / spread, _LARGEST_DISTANCE)


def _rare(found: Mask) -> bool:
    count = int(np.count_nonzero(found))
    return count <= _RARE * len(found) or (count == 1 and len(found) > 2)


def _on_same_image(masks: Array) -> Array:
    return np.bincount(masks["case"])[masks["case"]]


def _usual(values: Floats, masks: Array, per_rater: bool) -> Floats:
    """What each value would usually be."""
    overall = _median(values)
    usual = np.full(len(values), overall)
    for rater in set(masks["rater"].tolist()) - {UNNAMED} if per_rater else ():
        is_theirs = masks["rater"] == rater
        usual[is_theirs] = _median(np.concatenate([values[is_theirs], [overall] * _HABIT_PRIOR]))
    return usual


def _median(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else 0.0
