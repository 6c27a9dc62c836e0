"""The consensus of raters' masks: what most of them marked, and of what half marked, the part up to midway.

The tied pixels lie between the agreed inside and the agreed outside, and each goes to the nearer. That leaves no answer
for a strip one pixel wide, and would lose every branch and object that only half of the raters drew. Of these, the
inner half is kept, so that the size is not biased.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from raterseg.core.arrays import Array, Floats, Mask
from raterseg.core.crops import Crop, box_around
from raterseg.metrics.agreement import vote_share

NUDGE = 1e-3
"""A tie's share is moved by less than this, which is less than any vote."""


def consensus_mask(masks: Sequence[Crop], raters: Sequence[int] | None, spacing: Sequence[float]) -> Crop:
    """Of one structure's masks, in the box around them. `raters` is as in `vote_share`."""
    box, shape = box_around(masks, masks[0].shape), masks[0].shape
    share = vote_share(np.stack([mask.within(box) for mask in masks]), raters)
    return Crop(split_ties(Crop(share, box, shape), spacing) > 0.5, box, shape)


def split_ties(share: Crop, spacing: Sequence[float]) -> Floats:
    """The share of votes with each tie moved just above or below 0.5, and the higher the further inside it lies."""
    if not (share.values == 0.5).any():
        return share.values
    scores = Crop(share.values.astype(np.float32), share.box, share.shape)
    objects, _ = ndimage.label(share.values >= 0.5, np.ones((3,) * share.values.ndim))
    for number, spans in enumerate(ndimage.find_objects(objects), start=1):
        box = tuple(slice(at.start + s.start, at.start + s.stop) for at, s in zip(share.box, spans, strict=True))
        member = Crop(objects[spans] == number, box, share.shape)
        tied = Crop(member.values & (share.values[spans] == 0.5), box, share.shape)
        if tied.values.any():
            around = box_around([member], share.shape, margin=1)
            scores.part(box)[tied.values] = _tie_scores(member.within(around), tied.within(around), np.array(spacing))
    return scores.values


def _tie_scores(member: Mask, tied: Mask, spacing: Floats) -> Floats:
    """For the tied pixels of one object, in the order of their indices."""
    points, agreed = np.array(np.nonzero(tied), np.int32), member & ~tied
    inward, outward = _distances(agreed, points, spacing), _distances(~member, points, spacing)
    depth = (outward / (inward + outward)).round(6)
    patch = ndimage.label(tied, np.ones((3,) * tied.ndim))[0][tied] - 1
    widths = np.zeros(patch.max() + 1)
    np.maximum.at(widths, patch, outward)

    is_thin = _touches(agreed, points) & _touches(~member, points)
    has_no_midway = is_thin | (inward > widths[patch]) | (depth == 0.5)
    # Rounded as a running total, since most patches along a thin structure are a pixel or two.
    kept = np.diff(np.bincount(patch, np.where(has_no_midway, 0.5, depth > 0.5)).cumsum().astype(int), prepend=0)

    off_centre = np.linalg.norm((points.T - points.mean(axis=1)) * spacing, axis=1).round(6)
    order = np.lexsort((off_centre, -depth, patch))
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order)) - np.searchsorted(patch[order], patch[order])
    return 0.5 + NUDGE / 2 * (depth / 2 + np.where(rank < kept[patch], 1, -1))


def _distances(region: Mask, points: Array, spacing: Floats) -> Floats:
    """From each point to the region. One that is empty is further off than anything in the array."""
    if not region.any():
        return np.full(points.shape[1], np.linalg.norm(spacing * region.shape))
    nearest = ndimage.distance_transform_edt(~region, spacing, return_distances=False, return_indices=True)
    return np.linalg.norm((nearest[:, *points] - points).T * spacing, axis=1)


def _touches(region: Mask, points: Array) -> Mask:
    steps = np.concatenate([np.eye(region.ndim, dtype=np.int32), -np.eye(region.ndim, dtype=np.int32)])
    return np.any([region.take(np.ravel_multi_index(points + s[:, None], region.shape, "clip")) for s in steps], axis=0)
