"""Editing a contour: changing one structure, taking one from another contour, and discarding the edit."""

from collections.abc import Callable

import numpy as np

from raterseg.core.crops import Crop, box_around, box_shape
from raterseg.core.errors import RatersegError
from raterseg.data.decisions.verdicts import origin_of
from raterseg.web.editor.brush import changes
from raterseg.web.editor.drafts import Clicked, Draft, differences, flipped
from raterseg.web.editor.people import Action, Person
from raterseg.web.review.candidates import BLANK, DRAFT, SAVED, Candidates
from raterseg.web.review.choices import Store
from raterseg.web.review.state import State, keep

Tool = Callable[[Crop], tuple[Crop, Crop]]
"""From a structure's mask to what it should be, and where."""


def change(
    candidates: Candidates,
    key: str,
    structure: int,
    tool: Tool,
    action: Action,
    at: tuple[int, int] | None = None,
    clicked: Clicked | None = None,
) -> list[int]:
    """Gives the structures that have changed."""
    _confirm(candidates, key, action)
    masks = candidates.get(key).masks
    wanted, where = tool(masks.get(structure) or candidates.get(BLANK).masks[structure])
    flips = changes(masks, candidates.images.structures, structure, wanted, where) if where.values.size else {}
    changed = [number for number, mask in flips.items() if mask.values.any() or number not in masks]
    if changed:
        _started(candidates, key, action.by).edit(flips, action.by, at, clicked)
    return changed


def take(candidates: Candidates, key: str, structure: int, other: str, action: Action) -> list[int]:
    """The other structures give way only where one picture has to hold them all, and get that back afterwards."""
    giver, name, structures = candidates.get(other), candidates.names[structure], candidates.images.structures
    if structure not in giver.masks:
        raise RatersegError(f"The {name} was not drawn there. Take it from another contour.")
    _confirm(candidates, key, action)
    draft, wanted = _started(candidates, key, action.by), giver.masks[structure]
    before, masks = draft.masks, draft.before_taking(structure)
    if structures.labels:
        box = box_around([wanted, masks.get(structure, wanted)], wanted.shape)
        flips = changes(masks, structures, structure, wanted, Crop(np.ones(box_shape(box), bool), box, wanted.shape))
        masks |= {number: flipped([masks[number], mask]) for number, mask in flips.items() if number != structure}
    draft.take(masks | {structure: wanted}, structure, origin_of(giver.origins, name), action.by)
    return list(differences(before, draft.masks))


def discard(store: Store, candidates: Candidates, by: Person) -> None:
    """Back to the accepted edit, if there is one."""
    if candidates.accepted and candidates.accepted.edited:
        _started(candidates, SAVED, by)
    elif candidates.draft.last:
        candidates.draft.start_from({}, (), False, by)
    keep(store, candidates.name, candidates.verdict, candidates)


def confirm_touching(candidates: Candidates, action: Action) -> None:
    """Before a change of the draft, which may be another person's."""
    if candidates.draft.authors and not action.by.is_same(candidates.draft.authors[-1]):
        whose = action.by.whose(candidates.draft.authors[-1])
        action.confirm("Change this edit?", [f"This is {whose.replace('Someone', 'someone')} edit."], "Change it")


def _confirm(candidates: Candidates, key: str, action: Action) -> None:
    if key == DRAFT:
        confirm_touching(candidates, action)
    elif (state := State.of(candidates)).edit and key != state.chosen:
        cost = f"{action.by.whose(state.author)} edit of another contour will be replaced. Undo leads back to it."
        action.confirm("Start again from this contour?", [cost], "Start again")


def _started(candidates: Candidates, key: str, by: Person) -> Draft:
    if key != DRAFT:
        base = candidates.get(key)
        candidates.draft.start_from(base.masks, base.origins, base.edited, by)
    return candidates.draft
