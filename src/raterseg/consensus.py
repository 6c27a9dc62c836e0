"""The rules of `fuse`, on arrays or tensors. Importing this does not import torch.

The masks are those of one structure on one image: a list, or stacked as `[N, H, W]` or `[N, D, H, W]`. They are boolean
or hold only 0 and 1. The results are NumPy arrays. The union is `masks.any(0)`, and the intersection `masks.all(0)`.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from raterseg.core.arrays import Array, Floats, Mask
from raterseg.core.checked_arrays import as_masks, as_objects, as_spacing, rater_numbers
from raterseg.core.crops import Crop
from raterseg.core.errors import RatersegError, counted, some
from raterseg.fusion import staple as estimation
from raterseg.fusion.midway import split_ties
from raterseg.fusion.objects import consensus_objects
from raterseg.metrics import agreement

__all__ = ["PooledStaple", "fuse_objects", "majority_vote", "midway", "pooled_staple", "staple", "vote_share"]


@dataclass(frozen=True, eq=False, repr=False)
class PooledStaple:
    """STAPLE's estimates over several images. A rater who shares no marked image with another has NaN."""

    probabilities: list[Floats]
    """For each image, the probability that each pixel is in the true mask."""
    sensitivity: dict[str, float]
    """By rater, the share of the true structure that they mark."""
    specificity: dict[str, float]
    """By rater, the share of the true background that they leave out."""

    def __repr__(self) -> str:
        raters = some((f"{name} {value:.2f}" for name, value in self.sensitivity.items()), 6)
        return f"PooledStaple({counted(len(self.probabilities), 'image')}; sensitivity: {raters})"


def vote_share(masks: ArrayLike, *, raters: Sequence[Hashable] | None = None) -> Floats:
    """Find the share of the raters who marked each pixel. This is the rule `mean`.

    Args:
        masks: The masks of one image.
        raters: Who drew each mask, so that a rater's repeats count once together. None or -1 stands for an unnamed
            mask, which counts as a rater of its own.

    Returns:
        A map with values from 0 to 1.

    Example:
        >>> raterseg.consensus.vote_share([[[1, 1]], [[1, 0]], [[0, 0]]], raters=["ann", "ann", "bo"])
        array([[0.5 , 0.25]], dtype=float32)
    """
    stack = as_masks(masks, "masks")
    return agreement.vote_share(stack, rater_numbers(raters, len(stack)))


def midway(
    masks: ArrayLike, *, raters: Sequence[Hashable] | None = None, spacing: Sequence[float] | None = None
) -> Mask:
    """Find the consensus: what most raters marked, with a tie split so that the contour runs midway.

    This is the default rule of `fuse`. Of a branch or an object that exactly half drew, the inner half is kept.

    Args:
        masks: The masks of one image.
        raters: As in `vote_share`.
        spacing: The size of a pixel along each axis of the array. Without it, distances are in pixels.

    Returns:
        A boolean mask.

    Example:
        >>> raterseg.consensus.midway([[[1, 1, 1, 0]], [[1, 0, 0, 0]]])
        array([[ True,  True, False, False]])
    """
    share = vote_share(masks, raters=raters)
    return split_ties(Crop.of(share), as_spacing(spacing, share.ndim)) > 0.5


def fuse_objects(
    maps: ArrayLike, *, raters: Sequence[Hashable] | None = None, spacing: Sequence[float] | None = None
) -> Array:
    """Find the consensus of numbered maps: the objects that most raters marked, each outlined midway between theirs.

    Of the objects that exactly half marked, the larger half is kept. Touching objects stay apart.

    Args:
        maps: Maps with a number for each object, or masks, whose objects are their parts that share edges.
        raters: As in `vote_share`.
        spacing: As in `midway`.

    Returns:
        A map whose objects are numbered from 1.

    Example:
        >>> raterseg.consensus.fuse_objects([[[1, 1, 2, 2]], [[9, 9, 4, 4]], [[1, 1, 1, 1]]]).tolist()
        [[1, 1, 2, 2]]
    """
    numbers = as_objects(maps, "maps", stacked=True)
    return consensus_objects(numbers, rater_numbers(raters, len(numbers)), as_spacing(spacing, numbers.ndim - 1))


def majority_vote(masks: ArrayLike, *, raters: Sequence[Hashable] | None = None) -> Mask:
    """Keep the pixels that more than half of the raters marked. A tie is background.

    Args:
        masks: The masks of one image.
        raters: As in `vote_share`.

    Returns:
        A boolean mask.

    Example:
        >>> raterseg.consensus.majority_vote([[[1, 1, 0]], [[1, 0, 0]]])
        array([[ True, False, False]])
    """
    return vote_share(masks, raters=raters) > 0.5


def staple(masks: ArrayLike) -> Floats:
    """Estimate the true mask together with each mask's reliability, by STAPLE (Warfield et al. 2004).

    The result depends on how much background the arrays hold, so do not crop them if it is to equal that of `fuse`.

    Args:
        masks: The masks of one image. Each counts as a rater of its own.

    Returns:
        The probability that each pixel is in the true mask. `fuse` keeps those above 0.5.

    Example:
        >>> masks = [[[1, 1, 0, 0]], [[1, 1, 0, 0]], [[0, 1, 1, 0]]]
        >>> raterseg.consensus.staple(masks) > 0.5
        array([[ True,  True, False, False]])
    """
    return estimation.staple(as_masks(masks, "masks"))


def pooled_staple(images: Sequence[Mapping[str, ArrayLike]]) -> PooledStaple:
    """Run STAPLE with one sensitivity and specificity per rater over all images. This is the rule `staple-pooled`.

    Args:
        images: For each image, a dict from rater to mask. Raters may be absent, and images may differ in size.

    Returns:
        The fused maps, and each rater's reliability.

    Example:
        >>> image = {"ann": [[1, 1, 0, 0]], "bo": [[1, 1, 0, 0]], "cy": [[0, 1, 0, 0]]}
        >>> round(raterseg.consensus.pooled_staple([image]).sensitivity["cy"], 2)
        0.5
    """
    if not len(images) or not all(isinstance(image, Mapping) and image for image in images):
        raise RatersegError("images must be a list with a dict from rater to mask for each image, none of them empty.")
    numbers: dict[str, int] = {}
    drawn_by = [[numbers.setdefault(rater, len(numbers)) for rater in image] for image in images]
    stacks = [as_masks([*image.values()], f"images[{index}]") for index, image in enumerate(images)]  # type: ignore[arg-type]
    drawn = list(zip(stacks, drawn_by, strict=True))
    found = estimation.pooled_reliability(((stack, 0, raters) for stack, raters in drawn), len(numbers))
    return PooledStaple(
        [estimation.staple_with(stack, raters, found) for stack, raters in drawn],
        dict(zip(numbers, found.sensitivity.tolist(), strict=True)),
        dict(zip(numbers, found.specificity.tolist(), strict=True)),
    )
