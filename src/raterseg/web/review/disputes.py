"""Where the contours differ, and by how much."""

from collections import defaultdict
from itertools import combinations
from statistics import fmean

import numpy as np

from raterseg.core.arrays import Array
from raterseg.core.crops import Crop, box_around
from raterseg.metrics.overlap import dice
from raterseg.web.review.candidates import DRAFT, Candidates
from raterseg.web.viewer.planes import Plane, planes_of, reduced


def disputed_areas(candidates: Candidates, plane: Plane, hidden: list[int]) -> Array:
    """On each slice, the voxels that some contours hold and others do not, over the structures on show."""
    disputed = [mask for structure, (mask, _) in _disputes(candidates).items() if structure not in hidden]
    return sum((plane.areas(mask) for mask in disputed), np.zeros(plane.slices, int))


def worst_position(candidates: Candidates, plane: Plane, structure: int | None) -> list[int]:
    """A slice of each plane. That of `plane` is the most disputed, or the fullest, and the others cross there.

    Without a `structure`, all of them count.
    """
    if plane.grid.dimensions == 2:
        return [0]
    disputes = _disputes(candidates)
    pairs = [pair for number, pair in disputes.items() if structure in (None, number)]
    masks = [mask for mask, _ in pairs if mask.values.size] or [mask for _, mask in pairs if mask.values.size]
    return position_in(masks, plane)


def position_in(masks: list[Crop], plane: Plane) -> list[int]:
    """A slice of each plane: the fullest of this one, and those that cross it within the masks."""
    if not masks or plane.grid.dimensions == 2:
        return [other.slices // 2 for other in planes_of(plane.grid)]
    index = int(np.argmax(sum(plane.areas(mask) for mask in masks)))
    points = np.argwhere(max((plane.cut(mask, index) for mask in masks), key=np.count_nonzero))
    # A point of the mask itself: the middle of a pair of organs, or of a rim, lies in neither.
    position: list[int] = points[np.abs(points - np.median(points, axis=0)).sum(axis=1).argmin()].tolist()
    position.insert(plane.number, index)
    return position


def mean_dice(candidates: Candidates) -> dict[int, float]:
    """Between the pairs of contours of each structure that has several. None are given for a lone structure."""

    def work() -> dict[int, float]:
        found = {}
        for structure, crops in _opinions(candidates).items():
            box = box_around(crops, candidates.shape)
            if scores := [dice(*pair) for pair in combinations([crop.within(box) for crop in crops], 2)]:
                found[structure] = round(fmean(scores), 3)
        return found

    is_quick = (
        len(candidates.shape) == 3 or not candidates.images.model or reduced(candidates.shape) == candidates.shape
    )
    key = "dice", tuple(sorted(candidates.excluded))
    return candidates.opened.remember(key, work) if is_quick and len(candidates.names) > 1 else {}


def _opinions(candidates: Candidates) -> dict[int, list[Crop]]:
    """By structure: a model's styles, or else the raters' masks that are not excluded."""
    model, found = candidates.images.model, defaultdict(list)
    for name in (None, *model.offered) if model else ():
        assert model
        for structure, mask in candidates.get(f"output-{model.variants.index(name)}").masks.items():
            found[structure].append(mask)
    for number, opinion in enumerate(() if model else candidates.opinions):
        assert candidates.case
        kept = [candidates.case.annotations[index] for index in opinion.masks if index not in candidates.excluded]
        for structure, mask in candidates.get(f"rater-{number}").masks.items() if kept else ():
            found[structure] += [mask] * any(drawn.covers(structure) for drawn in kept)
    return {structure: crops for structure, crops in found.items() if crops}


def _disputes(candidates: Candidates) -> dict[int, tuple[Crop, Crop]]:
    """For each structure, what is disputed and what is drawn at all. Someone who draws alone has only their own."""
    if not (candidates.opinions or candidates.images.model):
        own = candidates.get(DRAFT if candidates.draft.last else candidates.start).masks
        return {structure: (tight := mask.tight(), tight) for structure, mask in own.items()}

    def work() -> dict[int, tuple[Crop, Crop]]:
        shape, found = candidates.shape, {}
        for structure, crops in _opinions(candidates).items():
            box = box_around(crops, shape)
            votes = sum((crop.within(box) for crop in crops), np.zeros((), np.uint16))
            disputed, drawn = (votes > 0) & (votes < len(crops)), votes > 0
            found[structure] = Crop(disputed, box, shape).tight(), Crop(drawn, box, shape).tight()
        return found

    return candidates.opened.remember(("disputes", tuple(sorted(candidates.excluded))), work)
