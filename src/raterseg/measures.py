"""The measures of `audit` and `evaluate`, on arrays or tensors. Importing this does not import torch.

Each function takes one structure on one image. A mask is `[H, W]` or `[D, H, W]`, and is boolean or holds only 0 and 1.
Several masks are a list of them, or are stacked along a first axis. Two empty masks agree fully.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from raterseg.core.arrays import Floats, Mask
from raterseg.core.checked_arrays import as_mask, as_masks, as_objects, as_shares, as_spacing, check_same_size
from raterseg.core.errors import RatersegError
from raterseg.metrics import calibration, distribution, overlap
from raterseg.metrics.agreement import Overlaps, mean_over_pairs
from raterseg.metrics.objects import Objects
from raterseg.metrics.surface import Surface, compare_surfaces

__all__ = [
    "Agreement",
    "ObjectMatches",
    "SurfaceDistances",
    "agreement",
    "brier_score",
    "calibration_error",
    "dice",
    "dice_match",
    "generalised_energy_distance",
    "iou",
    "match_objects",
    "soft_dice",
    "surface_distances",
]


@dataclass(frozen=True)
class SurfaceDistances:
    """How far apart the edges of two masks are, in the unit of the spacing."""

    hd95: float
    """The larger of the two directions' 95th percentiles of the distance to the other edge."""
    mean_distance: float
    """The mean of those distances, both directions together."""
    surface_dice: float
    """The share of both surfaces' area, or both outlines' length, that lies within the tolerance of the other."""


@dataclass(frozen=True, eq=False)
class Agreement:
    """How well N masks agree. The kappas count pixels, so they rise with the amount of background."""

    mean_pairwise_dice: float
    """The mean Dice over all pairs of masks."""
    conformity_index: float
    """The sum of all pairs' intersections over the sum of their unions."""
    fleiss_kappa: float
    """Fleiss' kappa of all masks; 1 if all are empty or all full."""
    dice: Floats
    """`[N, N]`: the Dice of each pair."""
    cohen_kappa: Floats
    """`[N, N]`: Cohen's kappa of each pair."""


@dataclass(frozen=True)
class ObjectMatches:
    """How well the objects of two masks agree. Two objects match if their IoU is above 0.5."""

    object_f1: float
    """2 × matches / (objects in both masks); 1 if both are empty."""
    panoptic_quality: float
    """As `object_f1`, with each match counting its IoU (Kirillov et al. 2019)."""
    counts: tuple[int, int]
    """The objects in the first mask and in the second."""
    splits: int
    """How many objects of the first mask hold the larger part of two or more of the second's."""
    merges: int
    """The same, of the second mask's objects."""


def dice(first: ArrayLike, second: ArrayLike) -> float:
    """Measure the overlap of two masks as twice their intersection over the sum of their sizes.

    Args:
        first: A mask.
        second: A mask of the same size.

    Returns:
        A number from 0 to 1.

    Example:
        >>> raterseg.measures.dice([[1, 1, 1, 0]], [[0, 0, 1, 0]])
        0.5
    """
    return overlap.dice(*_two_masks(first, second))


def iou(first: ArrayLike, second: ArrayLike) -> float:
    """Measure the overlap of two masks as their intersection over their union, also called the Jaccard index.

    Args:
        first: A mask.
        second: A mask of the same size.

    Returns:
        A number from 0 to 1.

    Example:
        >>> raterseg.measures.iou([[1, 1, 1, 1]], [[0, 0, 1, 0]])
        0.25
    """
    return float(overlap.iou_matrix(*(mask[None] for mask in _two_masks(first, second)))[0, 0])


def soft_dice(probabilities: ArrayLike, share: ArrayLike) -> float:
    """Cut two maps at 0.1, 0.3, 0.5, 0.7 and 0.9, and average the Dice of the five pairs of masks.

    Args:
        probabilities: A map with values from 0 to 1.
        share: The raters' share of votes, as from `consensus.vote_share`, or one rater's mask.

    Returns:
        A number from 0 to 1. Against the share of votes, reports call it Mean Voting.

    Example:
        >>> raterseg.measures.soft_dice([[0.8, 0.0]], [[1.0, 0.0]])
        0.8
    """
    return overlap.soft_dice(*_two_maps(probabilities, share))


def surface_distances(
    first: ArrayLike, second: ArrayLike, *, spacing: Sequence[float] | None = None, tolerance: float | None = None
) -> SurfaceDistances:
    """Measure the distances between the edges of two masks.

    An edge is the mask's pixels that touch the background or the image's border by a side. If only one mask is empty,
    the distances are the image's diagonal, so that a missed object does not vanish from a mean. Surface Dice weights
    each part of a surface by its area, as Nikolov et al. 2018 do.

    Args:
        first: A mask.
        second: A mask of the same size.
        spacing: The size of a pixel along each axis of the array. Without it, distances are in pixels.
        tolerance: The distance that surface Dice forgives. By default it is two pixels: twice the longer side of a
            picture's pixel, or twice the middle one of a voxel's three sides.

    Returns:
        HD95, the mean distance and surface Dice.

    Example:
        >>> mask = np.pad(np.ones((4, 10, 10), bool), 4)
        >>> raterseg.measures.surface_distances(mask, np.roll(mask, 1, axis=0), spacing=(3, 1, 1)).hd95
        3.0
    """
    masks = _two_masks(first, second)
    steps = as_spacing(spacing, masks[0].ndim)
    if tolerance is None:
        tolerance = 2 * sorted(steps)[1]
    if not 0 <= tolerance < math.inf:
        raise RatersegError(f"tolerance is {tolerance}. Give a distance of 0 or more.")
    scores = compare_surfaces(Surface(masks[0], steps), Surface(masks[1], steps), tolerance)
    return SurfaceDistances(scores.hd95, scores.mean_distance, scores.dice)


def match_objects(first: ArrayLike, second: ArrayLike) -> ObjectMatches:
    """Match the objects of two masks by where they are, whatever their numbers.

    Args:
        first: A map with a number for each object, or a mask, whose objects are its parts that share edges.
        second: Another of the same size.

    Returns:
        Object F1, panoptic quality, the counts, and the splits and merges.

    Example:
        >>> found = raterseg.measures.match_objects([[1, 1, 2, 2, 0, 3]], [[7, 7, 7, 7, 0, 4]])
        >>> found.object_f1, found.merges
        (0.4, 1)
    """
    one, other = as_objects(first, "first"), as_objects(second, "second")
    check_same_size(first=one.shape[1:], second=other.shape[1:])
    found = Objects(np.concatenate([one, other]))
    f1, quality, splits = float(found.f1()[0, 1]), float(found.panoptic_quality()[0, 1]), found.splits()
    counts = int(found.counts[0]), int(found.counts[1])
    return ObjectMatches(f1, quality, counts, int(splits[0, 1]), int(splits[1, 0]))


def agreement(masks: ArrayLike) -> Agreement:
    """Measure how well several raters' masks of one image agree.

    Args:
        masks: Two masks or more.

    Returns:
        The figures for all masks together, and for each pair.

    Example:
        >>> raterseg.measures.agreement([[[1, 1, 1, 0]], [[0, 0, 1, 0]]]).mean_pairwise_dice
        0.5
    """
    stack = as_masks(masks, "masks")
    if len(stack) < 2:
        raise RatersegError("There is only one mask. Agreement needs two or more, stacked along the first axis.")
    overlaps = Overlaps.of(stack)
    pairs = overlaps.dice()
    return Agreement(
        mean_over_pairs(pairs), overlaps.conformity_index(), overlaps.fleiss_kappa(), pairs, overlaps.cohen_kappa()
    )


def generalised_energy_distance(samples: ArrayLike, masks: ArrayLike) -> float:
    """Measure how well a model's samples S stand for the raters' masks Y.

    It is 2·mean d(S, Y) - mean d(S, S') - mean d(Y, Y') with d = 1 - IoU. Each mask is also paired with itself, and no
    root is taken. Other code bases differ in these details.

    Args:
        samples: A model's samples or variants, as masks.
        masks: The raters' masks.

    Returns:
        A number from 0 to 2, where lower is better.

    Example:
        >>> raterseg.measures.generalised_energy_distance([[[1, 1]]], [[[1, 1]], [[1, 0]]])
        0.25
    """
    return distribution.generalised_energy_distance(*_two_stacks(samples, masks))


def dice_match(samples: ArrayLike, masks: ArrayLike) -> float:
    """Give each rater's mask a different sample, in the way that fits best, and average their Dice.

    Args:
        samples: A model's samples or variants, as masks.
        masks: The raters' masks.

    Returns:
        A number from 0 to 1, or NaN if there are fewer samples than masks.

    Example:
        >>> raterseg.measures.dice_match([[[1, 0]], [[0, 1]]], [[[1, 0]], [[1, 0]]])
        0.5
    """
    return distribution.dice_match(overlap.dice_matrix(*_two_stacks(samples, masks)).T)


def brier_score(probabilities: ArrayLike, share: ArrayLike) -> float:
    """Measure the mean squared difference between probabilities and the raters' share of votes.

    Args:
        probabilities: A map with values from 0 to 1.
        share: The share of votes, as from `consensus.vote_share`, or one mask.

    Returns:
        A number from 0 to 1, where lower is better.

    Example:
        >>> raterseg.measures.brier_score([[1.0, 0.0]], [[0.5, 0.0]])
        0.125
    """
    return calibration.brier_score(*_two_maps(probabilities, share))


def calibration_error(probabilities: ArrayLike, share: ArrayLike) -> float:
    """Measure the expected calibration error against the raters' share of votes.

    The pixels go into ten equal bins of probability. The error is the gap between each bin's mean probability and its
    mean share, averaged with the bins' numbers of pixels as weights.

    Args:
        probabilities: A map with values from 0 to 1.
        share: The share of votes, as from `consensus.vote_share`, or one mask.

    Returns:
        A number from 0 to 1, where lower is better.

    Example:
        >>> raterseg.measures.calibration_error([[0.75, 0.75]], [[1, 0]])
        0.25
    """
    return calibration.expected_calibration_error(*_two_maps(probabilities, share))


def _two_masks(first: ArrayLike, second: ArrayLike) -> tuple[Mask, Mask]:
    one, other = as_mask(first, "first"), as_mask(second, "second")
    check_same_size(first=one.shape, second=other.shape)
    return one, other


def _two_stacks(samples: ArrayLike, masks: ArrayLike) -> tuple[Mask, Mask]:
    predicted, drawn = as_masks(samples, "samples"), as_masks(masks, "masks")
    check_same_size(samples=predicted.shape[1:], masks=drawn.shape[1:])
    return predicted, drawn


def _two_maps(probabilities: ArrayLike, share: ArrayLike) -> tuple[Floats, Floats]:
    predicted, drawn = as_shares(probabilities, "probabilities"), as_shares(share, "share")
    check_same_size(probabilities=predicted.shape, share=drawn.shape)
    return predicted, drawn
