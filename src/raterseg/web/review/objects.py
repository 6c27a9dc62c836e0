"""The objects of an image that some rater missed, split or merged, one at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from raterseg.core.crops import Box, Crop
from raterseg.core.errors import some
from raterseg.metrics.objects import Objects
from raterseg.web.editor.objects import ObjectEdit, ObjectTool
from raterseg.web.guard import NotFoundError
from raterseg.web.review.candidates import Candidates
from raterseg.web.review.disputes import position_in
from raterseg.web.viewer.outlines import focus, outline
from raterseg.web.viewer.planes import Plane

_SURROUNDINGS = 2.5
"""How many times as wide as a close view of the object the page's is, so that its neighbours show."""


@dataclass(frozen=True)
class DisputedObjects:
    objects: Objects
    masks: list[int]
    """Each map's place among the image's masks."""
    labels: list[str]
    box: Box
    shape: tuple[int, ...]
    order: list[int]
    """The disputed objects, from the top down."""

    @classmethod
    def of(cls, candidates: Candidates, structure: int) -> "DisputedObjects":
        def work() -> DisputedObjects:
            data, case = candidates.images.data, candidates.case
            theirs = [theirs for theirs, ours in candidates.images.pairs.items() if ours == structure]
            if not (data and case and (drawn := next(data.structure_masks(case, theirs), None))):
                raise NotFoundError("No rater has drawn this structure here.")
            places = [case.annotations.index(mask) for mask in drawn.annotations]
            if not (rows := [row for row, place in enumerate(places) if place not in candidates.excluded]):
                raise NotFoundError("Every mask of this structure is excluded.")
            objects, masks = Objects(drawn.numbers[rows]), [places[row] for row in rows]
            labels = {place: opinion.label for opinion in candidates.opinions for place in opinion.masks}
            disputed = np.flatnonzero(~(objects.marks > 0).all(axis=0))
            order = disputed[np.lexsort(objects.centres[disputed].T[::-1])].tolist() if len(disputed) else []
            return cls(objects, masks, [labels[place] for place in masks], drawn.box, case.shape, order)

        return candidates.opened.remember(("objects", structure, tuple(sorted(candidates.excluded))), work)

    def describe(self, place: int, plane: Plane) -> dict[str, Any]:
        """Its `mark` is a mask and its number there, which stay the same whatever is excluded meanwhile."""
        if not self.order:
            return {"count": 0}
        number = self.order[place := place % len(self.order)]
        marks, found = self.objects.marks[:, number], self.objects.found[:, number]
        ways = {"Marked by": marks > 0, "Part of a larger one for": found & (marks == 0), "Missed by": ~found}
        said = [f"{way} {some(np.array(self.labels)[who], 6)}." for way, who in ways.items() if who.any()]
        position = position_in([region := self._outline(number)], plane)
        traced = outline(plane.cut(region, position[plane.number]), plane)
        left, top, width, height = focus([traced] if traced else [], plane)
        wider = _SURROUNDINGS - 1
        return {
            "count": len(self.order),
            "place": place,
            "mark": [self.masks[row := int(marks.argmax())], int(marks[row])],
            "text": " ".join(said),
            "position": position,
            "frame": [left, top, width, height],
            "view": [left - wider * width / 2, top - wider * height / 2, _SURROUNDINGS * width, _SURROUNDINGS * height],
        }

    def edit(self, tool: ObjectTool, mask: int, mark: int) -> ObjectEdit:
        if mask not in self.masks or not len(
            found := np.flatnonzero(self.objects.marks[self.masks.index(mask)] == mark)
        ):
            raise NotFoundError("That object is no longer among those of the raters. Look again.")
        raters = [Crop(numbers, self.box, self.shape) for numbers in self.objects.numbers]
        return ObjectEdit(tool, self._outline(int(found[0])), raters)

    def _outline(self, number: int) -> Crop:
        """What at least half of those who marked it have."""
        pairs = zip(self.objects.numbers, self.objects.marks[:, number], strict=True)
        votes = np.sum([numbers == mark for numbers, mark in pairs if mark], axis=0, dtype=np.uint16)
        return Crop(2 * votes >= votes.max(), self.box, self.shape).tight()
