"""What the masks of one structure on one image say about each other, as columns of the audit's tables."""

import math
from statistics import median

import numpy as np

from raterseg.audit.measuring.records import Columns
from raterseg.audit.measuring.stack import Stack
from raterseg.core.arrays import Array, Floats, Mask
from raterseg.metrics.objects import MISMATCHES, is_countable
from raterseg.metrics.overlap import ratio
from raterseg.metrics.pairs import PairDistances
from raterseg.metrics.shape import jaggedness
from raterseg.metrics.sizes import pixel_size
from raterseg.metrics.spread import DIRECTIONS

_SMOOTHING = 0.15
"""Of the structure's thickness, which for a disc is its radius."""
_OBJECTS_TRACED = 24


def pair_matrices(stack: Stack, distances: PairDistances) -> dict[str, Floats]:
    """Each is `[N, N]`, and NaN for a pair that it says nothing about."""
    overlaps = stack.overlaps
    areas = overlaps.areas[:, None] + overlaps.areas
    both_drawn = np.where(np.outer(overlaps.areas, overlaps.areas) > 0, 1, np.nan)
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
        **_object_matrices(stack),
    }


def _object_matrices(stack: Stack) -> dict[str, Floats]:
    """A loss is the part of 1 - Dice, or of 1 - object F1, that has one cause."""
    objects, areas = stack.objects, stack.overlaps.areas[:, None] + stack.overlaps.areas
    found, missed, counts = (
        objects.found.astype(float),
        objects.missed_areas(),
        objects.counts[:, None] + objects.counts,
    )
    causes = zip(MISMATCHES, objects.mismatches(), strict=True)
    return {
        "object_f1": objects.f1(),
        "panoptic_quality": objects.panoptic_quality(),
        "detection_dice": ratio(2 * found @ found.T, found.sum(axis=1)[:, None] + found.sum(axis=1), np.nan),
        "outline_dice": ratio(2 * objects.shared_where_found(), areas - missed - missed.T, np.nan),
        "detection_loss": np.minimum(ratio(missed + missed.T, areas, 0.0), 1 - stack.overlaps.dice()),
        **{f"{cause}_loss": ratio(marks + marks.T, counts, 0.0) for cause, marks in causes},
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
    """For each mask: its objects, those that no other rater found, and the share of the others' that it found."""
    objects = stack.objects
    by_others = stack.weights @ objects.found
    return {
        "objects": objects.counts,
        "crowding": objects.crowding,
        "lone_objects": ((objects.marks > 0) & (by_others == 0)).sum(axis=1) * stack.weights.any(axis=1),
        "found_share": ratio((by_others * objects.found).sum(axis=1), by_others.sum(axis=1), np.nan),
    }


def counting_columns(stack: Stack) -> Columns:
    """Each mask's objects against the other raters'. Their sizes are compared on those that both found."""
    objects, mean = stack.objects, stack.mean_of_others
    counts, f1, splits = objects.counts, objects.f1(), objects.splits()
    log_counts = np.log(np.where(counts > 0, counts, np.nan))
    in_both = stack.overlaps.areas[:, None] - objects.missed_areas()
    log_sizes = np.log(np.where(in_both > 0, in_both, np.nan))
    nearest = (np.max(matrix * (stack.weights > 0), axis=1) for matrix in (stack.overlaps.dice(), f1))
    return {
        "object_f1": mean(f1),
        "their_objects": mean(counts.astype(float)),
        "log_count": log_counts - mean(log_counts),
        "log_size": mean(log_sizes - log_sizes.T),
        "splits": mean(splits.T),
        "merges": mean(splits),
        "split_gap": mean(ratio(2 * (splits.T - splits), counts[:, None] + counts, np.nan)),
        "dice_over_f1": np.where(stack.weights.any(axis=1), np.subtract(*nearest), np.nan),
    }


def object_columns(stack: Stack) -> Columns:
    objects, members = stack.objects, np.unique(stack.raters)[:, None] == stack.raters
    centres, marked = stack.in_file(objects.centres).T, objects.marks > 0
    return {
        "object": np.arange(len(objects)) + 1,
        "raters": len(members),
        "found_by": (members @ objects.found).sum(axis=0),
        "marked_by": (members @ marked).sum(axis=0),
        "size": objects.areas.sum(axis=0) / marked.sum(axis=0) * pixel_size(stack.grid),
        "dice": objects.dice,
        **dict(zip(("slice", "row", "column")[-len(centres) :], centres, strict=True)),
    }


def _log_jaggedness(stack: Stack) -> Floats:
    areas = stack.overlaps.areas
    if len(stack) < 2 or not areas.any() or not any(mask.rater for mask in stack.drawn.annotations):
        return np.full(len(stack), np.nan)
    thickness = median([2 * area / len(edge) for area, edge in zip(areas, stack.surfaces, strict=True) if area])
    return np.log([jaggedness(mask, max(1.5, _SMOOTHING * thickness)) for mask in _traced(stack)])


def _traced(stack: Stack) -> Mask:
    """The masks, or of many objects a few that all of them mark, side by side."""
    objects = stack.objects
    if len(objects) <= _OBJECTS_TRACED or not is_countable(objects.crowding):
        return stack.masks
    if not len(common := np.flatnonzero(objects.marks[objects.counts > 0].all(axis=0))):
        return stack.masks
    boxes, tiles = objects.boxes, []
    for index in common[:: math.ceil(len(common) / _OBJECTS_TRACED)]:
        near = objects.numbers[:, *boxes[index]]
        tiles.append((objects.marks[:, index] == near.T).T & (near > 0))
    room = np.max([tile.shape for tile in tiles], axis=0) + np.eye(stack.masks.ndim, dtype=int)[-1]
    return np.concatenate([np.pad(tile, [(0, more) for more in room - tile.shape]) for tile in tiles], axis=-1)
