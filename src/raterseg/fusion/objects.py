"""Fusing numbered maps: a vote on each object, and then one on its outline among those who marked it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from skimage.segmentation import watershed

from raterseg.core.arrays import Array, Box, Floats, Mask
from raterseg.core.crops import Crop, whole_box
from raterseg.core.objects import connected_parts, renumbered
from raterseg.fusion.midway import NUDGE, split_ties
from raterseg.metrics.agreement import vote_share
from raterseg.metrics.objects import Objects

Quorum = Callable[[Floats, Floats], Mask]
"""From each object's share of the votes and its size to whether it is kept."""
Outliner = Callable[[Mask, list[int], Box], Floats]
"""From some maps' masks within a box, and which maps those are, to scores there: above 0.5 is inside."""


def midway_quorum(shares: Floats, sizes: Floats) -> Mask:
    """What most marked, and the larger half of the objects that just half did, so that the count runs midway too."""
    kept, tied = shares > 0.5, np.flatnonzero(shares == 0.5)
    kept[tied[np.argsort(-sizes[tied], kind="stable")][: (len(tied) + 1) // 2]] = True
    return kept


@dataclass(frozen=True, eq=False)
class ObjectVote:
    objects: Objects
    scores: Floats
    owners: Array
    """For each pixel, the object with the highest score there, counted from 1; 0 where none is above 0.5."""

    def numbered(self, mask: Mask) -> tuple[Array, Array]:
        """A numbered map of the mask, and each object's number in it, or 0. The mask may differ from the scores."""
        owners, count = self.owners * mask, len(self.objects)
        if (mask & (owners == 0)).any():
            owners = watershed(np.zeros(mask.shape, np.uint8), owners, mask=mask)
            strays = connected_parts(mask & (owners == 0))
            owners = np.where(strays > 0, strays + count, owners)
        is_there = np.bincount(owners[mask], minlength=count + 1)[1 : count + 1] > 0
        return renumbered(owners), is_there.cumsum() * is_there


def consensus_objects(numbers: Array, raters: Sequence[int] | None, spacing: Sequence[float]) -> Array:
    """The numbered map that `fuse` makes by default of the maps `[N, *spatial]`. `raters` is as in `vote_share`."""
    who = range(len(numbers)) if raters is None else raters

    def outline(masks: Mask, voters: list[int], box: Box) -> Floats:
        return split_ties(Crop(vote_share(masks, [who[voter] for voter in voters]), box, numbers.shape[1:]), spacing)

    vote = vote_on_objects(numbers, who, midway_quorum, outline)
    return vote.numbered(vote.scores > 0.5)[0]


def vote_on_objects(
    numbers: Array, raters: Sequence[int], quorum: Quorum, outline: Outliner, ignored: Sequence[Mask | None] = ()
) -> ObjectVote:
    """A map has no say on an object that reaches into the region that it ignores, unless it marked that object."""
    objects = Objects(numbers)
    boxes, marked = list(objects.boxes), objects.marks > 0
    is_blind = np.zeros(marked.shape, bool)
    for row, region in zip(is_blind, ignored, strict=False):
        row[:] = False if region is None else [region[box].any() for box in boxes]
    shares = (vote_share(marked, raters) / vote_share(marked | ~is_blind, raters)).round(6)
    kept = quorum(shares, objects.areas.sum(axis=0) / marked.sum(axis=0))
    maps, abstains = _as_kept_objects(objects, kept, boxes)
    scores, owners = np.zeros(numbers.shape[1:], np.float32), np.zeros(numbers.shape[1:], np.int32)
    for index in np.flatnonzero(kept).tolist():
        box = boxes[index]
        masks = maps[:, *box] == index + 1
        has_mark = masks.reshape(len(masks), -1).any(axis=1)
        is_voter = has_mark & ~abstains[:, index] & ~is_blind[:, index]
        voters = np.flatnonzero(is_voter if is_voter.any() else has_mark).tolist()
        theirs = outline(masks[voters], voters, box)
        owners[box][theirs > np.maximum(scores[box], 0.5)] = index + 1
        np.maximum(scores[box], theirs, out=scores[box])
    # Raters who agree that a pixel is in some object, and differ on which, should not leave a gap.
    anything = outline(maps > 0, list(range(len(maps))), whole_box(scores.shape))
    return ObjectVote(objects, np.maximum(scores, anything * (anything > 0.5 + NUDGE)), owners)


def _as_kept_objects(objects: Objects, kept: Mask, boxes: list[Box]) -> tuple[Array, Mask]:
    """The maps in the kept objects' numbers, and `[N, L]` which marks merge two of those, so that they outline neither.

    The pieces of a split that was voted down go back to the object that holds them, whose box grows to take them in.
    """
    numbers = np.tile(np.arange(1, len(kept) + 1) * kept, (len(objects.marks), 1))
    merges = np.zeros(numbers.shape, bool)
    for whole_map, whole, part_map, part in objects.holdings().T.tolist():
        if kept[part]:
            merges[whole_map, whole] = True
        elif kept[whole]:
            numbers[part_map, part] = whole + 1
            spans = zip(boxes[whole], boxes[part], strict=True)
            boxes[whole] = tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in spans)
    maps = np.zeros(objects.numbers.shape, np.int32)
    for new, old, marks, theirs in zip(maps, objects.numbers, objects.marks, numbers, strict=True):
        order, inside = np.argsort(marks), old > 0
        new[inside] = theirs[order[np.searchsorted(marks[order], old[inside])]]
    return maps, merges
