"""Where in a volume the contours differ."""

import numpy as np

from raterseg.core.arrays import Array
from raterseg.core.crops import Crop, box_around
from raterseg.web.review.candidates import Candidates
from raterseg.web.viewer.planes import Plane, planes_of


def disputed_areas(candidates: Candidates, plane: Plane, hidden: list[int]) -> Array:
    """On each slice, the voxels that some contours hold and others do not, over the structures on show."""
    disputed = [mask for structure, (mask, _) in _disputes(candidates).items() if structure not in hidden]
    return sum((plane.areas(mask) for mask in disputed), np.zeros(plane.slices, int))


def worst_position(candidates: Candidates, plane: Plane, structure: int | None) -> list[int]:
    """A slice of each plane. That of `plane` is the most disputed, or the fullest, and the others cross there.

    Without a `structure`, all of them count.
    """
    planes = planes_of(plane.grid)
    if len(planes) == 1:
        return [0]
    disputes = _disputes(candidates)
    pairs = [pair for number, pair in disputes.items() if structure in (None, number)]
    masks = [mask for mask, _ in pairs if mask.values.size] or [mask for _, mask in pairs if mask.values.size]
    if not masks:
        return [other.slices // 2 for other in planes]
    index = int(np.argmax(sum(plane.areas(mask) for mask in masks)))
    points = np.argwhere(max((plane.cut(mask, index) for mask in masks), key=np.count_nonzero))
    # A point of the mask itself: the middle of a pair of organs, or of a rim, lies in neither.
    position: list[int] = points[np.abs(points - np.median(points, axis=0)).sum(axis=1).argmin()].tolist()
    position.insert(plane.number, index)
    return position


def _disputes(candidates: Candidates) -> dict[int, tuple[Crop, Crop]]:
    """For each structure, what is disputed and what is drawn at all: among a model's styles, or else the raters."""

    def work() -> dict[int, tuple[Crop, Crop]]:
        model, shape, found = candidates.images.model, candidates.shape, {}
        outputs = [f"output-{model.variants.index(name)}" for name in (None, *model.offered)] if model else []
        opinions = [candidates.get(key).masks for key in outputs or [f"rater-{n}" for n in candidates.counted]]
        for structure in {structure for masks in opinions for structure in masks}:
            crops = [masks[structure] for masks in opinions if structure in masks]
            box = box_around(crops, shape)
            votes = sum((crop.within(box) for crop in crops), np.zeros((), np.uint16))
            disputed, drawn = (votes > 0) & (votes < len(crops)), votes > 0
            found[structure] = Crop(disputed, box, shape).tight(), Crop(drawn, box, shape).tight()
        return found

    return candidates.opened.remember(("disputes", tuple(candidates.counted)), work)
