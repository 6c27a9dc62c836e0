"""Each mask against its peers: the other raters' masks of its image that are not empty. Near copies are one.

Medians keep one bad peer from counting. Habits are taken out on both sides, or else a steady rater would stand out
whenever the others happened to agree.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from raterseg.audit.measuring.records import UNNAMED, Measurements
from raterseg.audit.reference import Reference
from raterseg.core.arrays import Array, Floats

DICE_NOISE = 0.05
_HABIT_PRIOR = 2
"""A habit is drawn towards everyone's as if by this many masks, so that one mask is no habit."""
_HABIT_ROUNDS = 4
_PAIRS_AT_ONCE = 1 << 18


class Peers(NamedTuple):
    """Each has a value per mask, which is NaN where there are too few peers."""

    number: Floats
    dice: Floats
    nearest_dice: Floats
    inverse_dice: Floats
    """If the mask were inverted."""
    mutual_dice: Floats
    """Of the peers with each other."""
    surprise: Floats
    """The logarithm of the mask's disagreement with them, less what is usual between those raters."""
    mutual_surprise: Floats
    log_area_ratio: Floats
    area_surprise: Floats
    """That ratio without anyone's habit."""
    area_spread: Floats
    """How much the peers' log areas differ from each other, beyond their habits."""


def against_peers(measured: Measurements, reference: Reference) -> Peers:
    """The reference's masks are the only peers, and against them a habit is no excuse."""
    masks, pairs = measured.masks, measured.pairs
    if reference.is_consensus:
        return _against_consensus(masks)
    log_areas = np.log(np.where(masks["area"] > 0, masks["area"], np.nan))
    corrected = log_areas if reference else log_areas - _area_habits(log_areas, masks)
    surprises = _pair_surprises(measured, not reference)
    found = np.full((len(Peers._fields), len(masks)), np.nan)
    found[0] = 0
    for rows, pair_rows in _alike_images(masks, pairs):
        raters, areas, count = masks["rater"][rows], masks["area"][rows], rows.shape[1]
        first, second = np.triu_indices(count, 1)
        dice, surprise = np.full((2, len(rows), count, count), np.nan)
        for matrix, values in ((dice, pairs["dice"]), (surprise, surprises)):
            matrix[:, first, second] = matrix[:, second, first] = values[pair_rows]
        can_be_peer = (areas > 0) & (np.isin(raters, reference.numbers) if reference else True)
        is_copy_of = np.zeros(dice.shape, bool)
        is_copy_of[:, second, first] = pairs["copy"][pair_rows]
        for index in range(count):
            is_other = (np.arange(count) != index) & ((raters != raters[:, [index]]) | (raters == UNNAMED))
            is_peer = can_be_peer & is_other
            peer, row = np.where(is_peer > (is_copy_of & is_peer[:, None]).any(axis=2), 1, np.nan), rows[:, index]
            both, with_peers = peer[:, first] * peer[:, second], dice[:, index] * peer
            typical = _medians(corrected[rows] * peer)
            # Peers whose small masks are the same do not show that the image is easy.
            mutual_surprise = _medians(np.where(pairs["dice"][pair_rows] < 1, surprises[pair_rows], np.nan) * both)
            spread = _medians(np.abs(corrected[rows] - typical[:, None]) * peer)
            left_out = 2 * areas - with_peers * (areas + areas[:, [index]])
            found[:, row] = Peers(
                np.count_nonzero(peer == 1, axis=1),
                _medians(with_peers),
                np.fmax.reduce(with_peers, axis=1),
                _medians(left_out / ((masks["pixels"] - masks["area"])[row, None] + areas * peer)),
                _medians(pairs["dice"][pair_rows] * both),
                _medians(surprise[:, index] * peer),
                mutual_surprise,
                log_areas[row] - _medians(log_areas[rows] * peer),
                corrected[row] - typical,
                np.where(np.isnan(mutual_surprise), np.nan, spread),
            )
    return Peers(*found)


def _against_consensus(masks: Array) -> Peers:
    """The masks' own columns have it all, as the consensus is their only peer."""
    areas, theirs, none = masks["area"], masks["their_area"], np.full(len(masks), np.nan)
    dice = np.where(theirs > 0, masks["dice"], np.nan)
    inverse = (2 * theirs - dice * (areas + theirs)) / (masks["pixels"] - areas + np.where(theirs > 0, theirs, np.nan))
    surprise = np.where(areas > 0, np.log(1 - dice + DICE_NOISE), np.nan)
    ratios = masks["log_area"]
    return Peers(1.0 * (theirs > 0), dice, dice, inverse, none, surprise - median(surprise), none, ratios, ratios, none)


def usual_values(values: Floats, groups: Array, overall: float, prior: int = _HABIT_PRIOR) -> Floats:
    """For each value, the median of its group, drawn towards `overall`. UNNAMED is no group."""
    names, group = np.unique(groups, return_inverse=True)
    known, each = ~np.isnan(values), np.arange(len(names))
    padded = np.append(values[known], np.full(prior * len(names), overall))
    medians = ndimage.median(padded, np.append(group[known], np.repeat(each, prior)), each)
    return np.where(groups == UNNAMED, overall, np.asarray(medians)[group])


def median(values: Floats) -> float:
    """Of those that are not NaN, or else 0."""
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else 0.0


def _area_habits(log_areas: Floats, masks: Array) -> Floats:
    """The effect of each mask's rater on the log area, fitted in turn with the effect of each image."""
    cases, is_drawn = masks["case"], ~np.isnan(log_areas)
    habits: Floats = np.zeros(len(masks))
    drawn = np.bincount(cases, is_drawn)
    for _ in range(_HABIT_ROUNDS):
        sizes = np.bincount(cases, np.where(is_drawn, log_areas - habits, 0)) / np.where(drawn > 1, drawn, np.nan)
        habits = usual_values(log_areas - sizes[cases], masks["rater"], 0)
    return habits


def _pair_surprises(measured: Measurements, by_raters: bool) -> Floats:
    masks, pairs = measured.masks, measured.pairs
    if not len(pairs):
        return np.zeros(0)
    first, second = (masks["area"][masks["mask"].searchsorted(pairs[side])] for side in ("first", "second"))
    disagreement = np.where(first * second > 0, np.log(1 - pairs["dice"] + DICE_NOISE), np.nan)
    is_named = by_raters & (pairs["first_rater"] != UNNAMED)
    raters = np.where(is_named, pairs["first_rater"] * (masks["rater"].max() + 1) + pairs["second_rater"], UNNAMED)
    return disagreement - usual_values(disagreement, raters, median(disagreement))


def _alike_images(masks: Array, pairs: Array) -> Iterator[tuple[Array, Array]]:
    """Blocks of images with equally many masks, as their rows `[images, masks]` and `[images, pairs]`."""
    cases, starts, counts = np.unique(masks["case"], return_index=True, return_counts=True)
    for count in np.unique(counts[counts > 1]).tolist():
        images, step = np.flatnonzero(counts == count), _PAIRS_AT_ONCE // count**2 + 1
        for block in np.split(images, range(step, len(images), step)):
            first_pairs = pairs["case"].searchsorted(cases[block])
            yield starts[block, None] + np.arange(count), first_pairs[:, None] + np.arange(count * (count - 1) // 2)


def _medians(values: Floats) -> Floats:
    """As `np.nanmedian` of each row, which is slow, and warns of a row without numbers."""
    ordered, last = np.sort(values, axis=1), np.count_nonzero(~np.isnan(values), axis=1) - 1
    return np.take_along_axis(ordered, np.stack([last // 2, (last + 1) // 2], axis=1), axis=1).mean(axis=1)
