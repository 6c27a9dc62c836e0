"""What the masks of one structure on one image say about each other, as columns of the audit's tables."""

import math
from statistics import median

import numpy as np

from raterseg.audit.measuring.records import Columns
from raterseg.audit.measuring.stack import Stack
from raterseg.core.arrays import Array, Floats
from raterseg.metrics.overlap import ratio
from raterseg.metrics.pairs import PairDistances
from raterseg.metrics.shape import jaggedness
from raterseg.metrics.sizes import pixel_size
from raterseg.metrics.spread import DIRECTIONS

_SMOOTHING = 0.15
"""Of the structure's thickness, which for a disc is its radius."""


def pair_matrices(stack: Stack, distances: PairDistances) -> dict[str, Floats]:
    """Each is `[N, N]`, and NaN for a pair that it says nothing about."""
    overlaps, lesions = stack.overlaps, stack.lesions
    areas, unmatched = overlaps.areas[:, None] + overlaps.areas, lesions.unmatched()
    both_drawn = np.where(np.outer(overlaps.areas, overlaps.areas) > 0, 1, np.nan)
    found = lesions.found.astype(float)
    return {
        "dice": (dice := overlaps.dice()),
        "marked_dice": np.where(areas > 0, dice, np.nan),
        "independent_dice": np.where(stack.copies, np.nan, dice),
        "cohen_kappa": overlaps.cohen_kappa(),
        "distance": distances.mean_distance,
        "hd95": distances.hd95,
        "jaccard": overlaps.jaccard(),
        "surface_dice": distances.surface_dice,
        "centre_distance": distances.centre_distance,
        "added_path_length": (distances.added_path_length + distances.added_path_length.T) / 2,
        "drawn_distance": distances.mean_distance * both_drawn,
        "drawn_hd95": distances.hd95 * both_drawn,
        "detection_dice": ratio(2 * found @ found.T, found.sum(axis=1)[:, None] + found.sum(axis=1), np.nan),
        "outline_dice": ratio(2 * overlaps.shared, areas - unmatched, np.nan),
        "detection_loss": ratio(unmatched, areas, 0.0),
    }


def agreement_columns(stack: Stack, matrices: dict[str, Floats], chosen: Array) -> Columns:
    """One row: the means over the pairs of the chosen masks."""
    values = np.array(list(matrices.values()))[:, chosen[:, None], chosen]
    known = ~np.isnan(values) & (chosen[:, None] < chosen)
    means = dict(zip(matrices, ratio(values.sum((1, 2), where=known), known.sum((1, 2)), np.nan), strict=True))
    overlaps = stack.overlaps.among(chosen)
    first = {"dice": means.pop("dice"), "fleiss_kappa": overlaps.fleiss_kappa()}
    return {**first, **means, "conformity_index": overlaps.conformity_index()}


def spread_columns(stack: Stack) -> Columns:
    """One row: the local standard deviation as its root mean square, all round and in each direction."""
    names = ["spread", *(f"spread_{direction}" for direction in DIRECTIONS[stack.grid.dimensions])]
    if stack.local is None or (spread := stack.local_spread()) is None:
        return dict.fromkeys(names, math.nan)
    variance = np.square(spread)
    return dict(zip(names, np.sqrt([variance.mean(), *stack.local[1].by_direction(variance)]), strict=True))


def mask_columns(stack: Stack) -> Columns:
    areas = stack.overlaps.areas
    return {
        "opinion": stack.opinions,
        "area": areas,
        "pixels": stack.overlaps.pixels,
        "edge": [len(surface) for surface in stack.surfaces],
        "border": stack.border_shares(),
        "fingerprint": [stack.fingerprint(index) for index in range(len(stack))],
        "relative_area": areas / (areas.mean() or math.nan),
    }


def habit_columns(stack: Stack, dice: Floats, offset: Floats) -> Columns:
    """Each mask against the other raters'. Sizes and outlines are compared only where both drew something."""
    areas, pixels, mean = stack.overlaps.areas, stack.overlaps.pixels, stack.mean_of_others
    plain = np.array([np.log(np.where(areas > 0, areas, np.nan)), _log_jaggedness(stack), areas == 0])
    log_area, log_jaggedness, empty_gap = plain - mean(plain[:, None])
    (mean_dice, mean_offset, shared), their_area = mean(np.array([dice, offset, stack.overlaps.shared])), mean(areas)
    return {
        "dice": mean_dice,
        "their_area": their_area,
        "log_area": log_area,
        "offset": mean_offset,
        "log_jaggedness": log_jaggedness,
        "sensitivity": ratio(shared, their_area, np.nan),
        "specificity": 1 - ratio(areas - shared, pixels - their_area, np.nan),
        "empty_gap": empty_gap,
    }


def direction_columns(stack: Stack) -> Columns:
    directions = DIRECTIONS[stack.grid.dimensions]
    offsets = np.full((len(directions), len(stack)), np.nan)
    if stack.local is not None:
        drawn, local = stack.local
        offsets[:, drawn] = local.by_direction(local.offsets).T
    offsets -= stack.mean_of_others(offsets[:, None])
    return {f"offset_{name}": row for name, row in zip(directions, offsets, strict=True)}


def detection_columns(stack: Stack) -> Columns:
    """For each mask: its lesions, those that no other rater found, and the share of the others' that it found."""
    found = stack.lesions.found
    by_others = stack.weights @ found
    return {
        "lesions": found.sum(axis=1),
        "lone_lesions": (found & (by_others == 0)).sum(axis=1) * stack.weights.any(axis=1),
        "found_share": ratio((by_others * found).sum(axis=1), by_others.sum(axis=1), np.nan),
    }


def lesion_columns(stack: Stack) -> Columns:
    lesions, members = stack.lesions, np.unique(stack.raters)[:, None] == stack.raters
    centres = stack.in_file(lesions.centres).T
    return {
        "lesion": np.arange(len(lesions)) + 1,
        "raters": len(members),
        "found_by": (members @ lesions.found).sum(axis=0),
        "size": lesions.areas.sum(axis=0) / lesions.found.sum(axis=0) * pixel_size(stack.grid),
        "dice": lesions.dice,
        **dict(zip(("slice", "row", "column")[-len(centres) :], centres, strict=True)),
    }


def _log_jaggedness(stack: Stack) -> Floats:
    areas = stack.overlaps.areas
    if len(stack) < 2 or not areas.any() or not any(mask.rater for mask in stack.drawn.annotations):
        return np.full(len(stack), np.nan)
    thickness = median([2 * area / len(edge) for area, edge in zip(areas, stack.surfaces, strict=True) if area])
    return np.log([jaggedness(mask, max(1.5, _SMOOTHING * thickness)) for mask in stack.masks])
