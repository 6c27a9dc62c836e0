"""How far out of line each mask of one structure is, and why."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from raterseg.audit.measuring.records import UNNAMED
from raterseg.audit.reference import Reference
from raterseg.audit.suspects.peers import DICE_NOISE, Peers, median, usual_values
from raterseg.core.arrays import Array, Floats, Mask
from raterseg.data.dataset import Dataset
from raterseg.metrics.objects import is_countable

SUSPICIOUS = 3.5
"""The usual limit for a score in robust standard deviations (Iglewicz and Hoaglin)."""
_LARGEST_DISTANCE = 20.0
_RARE = 0.1
_NEARLY_ALL = 0.99
_AREA_NOISE = 0.08
_FAR_BEYOND_HABIT = np.log(1.7)
_SMALLEST_SPREAD = {"overlap": 0.15, "area": 0.5, "size": 0.25, "objects": 0.07}
_FEWEST_FOR_SIZE, _FEWEST_OBJECTS = 20, 5
_CONFLICT_DICE, _ORDINARY_DICE, _BELOW_USUAL = 0.5, 0.8, 0.2
_FEWEST_FOR_LOW_DICE = 3
"""Fewer conflicts than this are no habit."""
NEXT_IN_LINE = 0.99 * SUSPICIOUS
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


def rate_masks(data: Dataset, masks: Array, peers: Peers, reference: Reference) -> tuple[Floats, dict[int, Suspicion]]:
    """A score for each row of `masks`, and the reason for those that are suspicious.

    Against a reference, a rater's habit is no excuse.
    """
    checks = [
        *_plain_faults(masks, peers, reference),
        _overlap(masks, peers, reference),
        _area(peers, reference, "volume" if data.dimensions == 3 else "area"),
        _size(masks),
        _division(masks, reference),
        _conflict(masks, peers, reference),
        _Check("", NEXT_IN_LINE * (1 - masks["dice"]) ** 2, str),
    ]
    scores = np.nan_to_num(np.stack([check.scores for check in checks])).clip(0)
    worst, top = scores.argmax(axis=0), scores.max(axis=0)
    flagged = ((row, checks[worst[row]]) for row in np.flatnonzero(top >= SUSPICIOUS).tolist())
    return top, {row: Suspicion(top[row], check.kind, check.reason(row)) for row, check in flagged}


def _plain_faults(masks: Array, peers: Peers, reference: Reference) -> Iterator[_Check]:
    """Faults with a name. They score above any distance, because the name says more."""
    others = reference or "the others"
    empty, full, framed = masks["area"] == 0, masks["area"] >= _NEARLY_ALL * masks["pixels"], masks["border"] >= 0.9
    left_out = empty & _rare(empty) & ~(masks["empty_gap"] < 0.5)
    flooded = full & _rare(full) & ~(peers.dice > 0.9)
    opposite = (peers.inverse_dice > 0.5) & (peers.dice < 0.5)
    inverted = ~empty & framed & np.where(peers.number > 0, opposite, _rare(framed) & ~full)
    apart = ~empty & (peers.nearest_dice < 0.05) & ((peers.mutual_dice > 0.5) | (peers.number == 1))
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


def _overlap(masks: Array, peers: Peers, reference: Reference) -> _Check:
    """Disagreement with the peers, relative to theirs with each other."""
    gaps = peers.surprise - np.where(np.isnan(peers.mutual_surprise), median(peers.surprise), peers.mutual_surprise)
    gaps -= median(gaps) if reference else usual_values(gaps, masks["rater"], median(gaps))

    def reason(row: int) -> str:
        expected = np.clip(1 + DICE_NOISE - (1 + DICE_NOISE - peers.dice[row]) / np.exp(gaps[row]), 0, 1)
        unsure = "; of two masks, either may be the wrong one" if peers.number[row] == 1 and not reference else ""
        figures = f"Dice {peers.dice[row]:.2f}, where {expected:.2f} would be usual"
        return f"far from {reference or 'the others'}: {figures}{unsure}"

    return _Check("far", _in_deviations(gaps, gaps, "overlap"), reason)


def _conflict(masks: Array, peers: Peers, reference: Reference) -> _Check:
    """Two masks that overlap by less than half. Few or widely spread pairs would give no yardstick to flag them."""
    dice = np.where(masks["area"] > 0, peers.dice, np.nan)
    raters = masks["rater"] - UNNAMED  # so that the unnamed count as one
    usual = 1 if reference else usual_values(dice, raters, _ORDINARY_DICE, _FEWEST_FOR_LOW_DICE)
    found = (peers.number == 1) & (dice < np.minimum(_CONFLICT_DICE, usual - _BELOW_USUAL))

    def reason(row: int) -> str:
        unsure = "" if reference else "; either may be the wrong one"
        return (
            f"in conflict with {reference or 'the only other mask that marks something'}: Dice {dice[row]:.2f}{unsure}"
        )

    return _Check("conflict", found * (SUSPICIOUS + _CONFLICT_DICE - dice), reason)


def _area(peers: Peers, reference: Reference, noun: str) -> _Check:
    """The area relative to the peers', beyond the raters' habits, in units of how much the peers' areas differ."""
    log_ratio, gaps = peers.log_area_ratio, peers.area_surprise
    usual = log_ratio - gaps
    leeway = _AREA_NOISE + np.where(np.isnan(peers.area_spread), median(peers.area_spread), peers.area_spread)
    # Anything between one's habit and the others' area is no fault.
    beyond = np.abs(log_ratio - log_ratio.clip(np.minimum(usual, 0), np.maximum(usual, 0)))

    def reason(row: int) -> str:
        habit = f", where {np.exp(usual[row]):.2f} would be usual" if abs(usual[row]) > _AREA_NOISE / 2 else ""
        return f"far from {reference or 'the others'}: {np.exp(log_ratio[row]):.2f} times the {noun}{habit}"

    # Peers who differ widely keep a mask from being suspicious, but twice the usual area is still worth a look.
    regardless = NEXT_IN_LINE * np.tanh((beyond / _FAR_BEYOND_HABIT) ** 2)
    return _Check("far", np.maximum(_in_deviations(beyond / leeway, gaps / leeway, "area"), regardless), reason)


def _division(masks: Array, reference: Reference) -> _Check:
    """The right pixels in the wrong objects, as where touching cells are left as one. Dice cannot see that."""
    gaps = np.where(masks["their_objects"] >= _FEWEST_OBJECTS, masks["dice_over_f1"], np.nan)
    gaps -= median(gaps) if reference else usual_values(gaps, masks["rater"], median(gaps))
    is_divided = (masks["splits"] + masks["merges"] > 0) & is_countable(masks["crowding"])

    def reason(row: int) -> str:
        counts = f"{masks['objects'][row]:,} objects against {masks['their_objects'][row]:,.0f}"
        counts += f", object F1 {masks['object_f1'][row]:.2f}"
        return f"splits or merges objects unlike {reference or 'the others'}: {counts}"

    return _Check("split", is_divided * _in_deviations(gaps, gaps, "objects"), reason)


def _size(masks: Array) -> _Check:
    """For the only mask of an image: its share of the image, against all masks'."""
    shares = np.where(masks["area"] > 0, masks["area"] / masks["pixels"], np.nan)
    gaps = np.log(shares) - median(np.log(shares))
    is_judged = (_on_same_image(masks) == 1) & (len(masks) >= _FEWEST_FOR_SIZE)
    return _Check(
        "size",
        is_judged * _in_deviations(np.abs(gaps), gaps, "size"),
        lambda row: f"an unusual size: {shares[row]:.2%} of the image, where {median(shares):.2%} is usual",
    )


def _in_deviations(values: Floats, gaps: Floats, measure: str) -> Floats:
    """`values` in robust standard deviations of `gaps`."""
    spread = max(1.4826 * median(np.abs(gaps)), _SMALLEST_SPREAD[measure])
    return np.minimum(values / spread, _LARGEST_DISTANCE)


def _rare(found: Mask) -> bool:
    count = int(np.count_nonzero(found))
    return count <= _RARE * len(found) or (count == 1 and len(found) > 2)


def _on_same_image(masks: Array) -> Array:
    return np.bincount(masks["case"])[masks["case"]]
