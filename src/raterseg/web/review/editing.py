"""Editing: a stroke, a structure taken from another contour, undo and redo."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from raterseg.core.arrays import Floats
from raterseg.core.crops import Crop, box_around
from raterseg.core.errors import RatersegError
from raterseg.data.masks.settled import SettledMasks
from raterseg.web.editor.brush import brush, changes, lasso
from raterseg.web.editor.drafts import Draft
from raterseg.web.review.candidates import DRAFT, Candidates
from raterseg.web.review.choices import Store
from raterseg.web.viewer.planes import Plane


@dataclass(frozen=True)
class Stroke:
    shape: Literal["brush", "lasso"]
    adds: bool
    points: Floats
    """`[n, 2]` of x and y on the page."""
    radius: float

    def pixels(self, plane: Plane, index: int) -> Crop:
        points = self.points / (1, plane.stretch)
        if self.shape == "lasso":
            return plane.place(lasso(points, plane.shape), index)
        return plane.place(brush(points, (self.radius, self.radius / plane.stretch), plane.shape), index)


def draw(candidates: Candidates, key: str, structure: int, stroke: Stroke, plane: Plane, index: int) -> None:
    where, draft = stroke.pixels(plane, index), _started(candidates, key)
    if where.values.size:
        wanted = Crop(where.values & stroke.adds, where.box, where.shape)
        draft.edit(
            changes(draft.masks, candidates.images.structures, structure, wanted, where), at=(plane.number, index)
        )


def take(candidates: Candidates, key: str, structure: int, other: str) -> None:
    """Replace one structure with another contour's."""
    giver, name = candidates.get(other), candidates.names[structure]
    if structure not in giver.masks:
        raise RatersegError(f"The {name} was not drawn there. Take it from another contour.")
    draft, wanted = _started(candidates, key), giver.masks[structure]
    box = box_around([wanted, draft.masks.get(structure, wanted)], wanted.shape)
    where = Crop(np.ones([span.stop - span.start for span in box], bool), box, wanted.shape)
    origins = tuple(replace(origin, structure=name) for origin in giver.origins if origin.structure in (None, name))
    draft.edit(changes(draft.masks, candidates.images.structures, structure, wanted, where), origins)


def note_edits(store: Store, candidates: Candidates) -> None:
    """Keep track of whether the image has edits that are not accepted."""
    draft, verdict = candidates.draft, candidates.accepted
    is_accepted = verdict and SettledMasks.of(draft.masks, candidates.names).checksum == verdict.masks
    others = [name for name in store.choices.unaccepted if name != candidates.name]
    is_waiting = bool(draft.last and draft.last.edited and not is_accepted)
    store.keep(unaccepted=tuple(sorted(others + [candidates.name] * is_waiting)))


def _started(candidates: Candidates, key: str) -> Draft:
    """Starting from another contour is a step too, so undo leads back to the earlier edits."""
    base = candidates.get(key)
    if key != DRAFT:
        candidates.draft.start_from(base.masks, base.origins, base.edited)
    return candidates.draft
