"""Making decisions: accepting, flagging, clearing and excluding, and taking the last one back."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from raterseg.core.crops import Crop
from raterseg.core.errors import RatersegError
from raterseg.data.decisions.identity import StoredGrid
from raterseg.data.decisions.verdicts import Exclusion, Verdict, exclusion_of, origin_of
from raterseg.data.masks.settled import SettledMasks
from raterseg.web.editor.drafts import flipped
from raterseg.web.editor.people import Action, Person
from raterseg.web.guard import NotFoundError
from raterseg.web.review.candidates import DRAFT, SAVED, Candidate, Candidates
from raterseg.web.review.choices import Store
from raterseg.web.review.editing import discard
from raterseg.web.review.state import State, keep


@dataclass(frozen=True)
class Earlier:
    """An image as it was before a decision."""

    verdict: Verdict | None
    masks: SettledMasks | None
    exclusions: tuple[Exclusion, ...]
    edits: int

    @classmethod
    def of(cls, store: Store, name: str, candidates: Candidates | None) -> "Earlier":
        verdict, masks = store.choices.verdicts.get(name), None
        with suppress(RatersegError):  # a new decision is how lost masks are mended
            masks = store.read_masks(verdict.masks) if verdict and verdict.masks else None
        edits = candidates.draft.revision if candidates else 0
        return cls(verdict, masks, store.choices.exclusions.get(name, ()), edits)

    def restore(self, store: Store, name: str, candidates: Candidates | None, by: Person) -> None:
        if self.masks:
            store.write_masks(self.masks)
        if candidates and candidates.draft.revision > self.edits:  # the decision discarded an edit
            candidates.draft.move("undo", by)
        keep(store, name, self.verdict, candidates, self.exclusions)


def accept(store: Store, candidates: Candidates, key: str, action: Action, is_meant_empty: bool = False) -> None:
    if cause := _contradiction(candidates, candidates.get(key)):
        raise RatersegError(f"{cause} Restore that mask, or choose another contour.")
    state = State.of(candidates)
    drops_edit = bool(state.edit) and key not in (DRAFT, state.chosen)
    costs = [f"{action.by.whose(state.author)} edit is not part of this contour, and will be discarded."] * drops_edit
    costs += [] if is_meant_empty else candidates.doubts(key)
    action.confirm("Accept this contour?", costs + _replaced(candidates.verdict, action), "Accept")
    verdict = replace(accepted(store, candidates, key), by=action.by.name, when=_now())
    keep(store, candidates.name, verdict, candidates)
    if key != DRAFT and candidates.draft.last and (drops_edit or key != SAVED):
        discard(store, candidates.refreshed(), action.by)


def accepted(store: Store, candidates: Candidates, key: str) -> Verdict:
    """Writes the masks, and gives the verdict that would name them."""
    candidate, opened, model = candidates.get(key), candidates.opened, candidates.images.model
    if not candidate.masks:
        raise RatersegError("That mask is about none of these structures. Choose another.")
    masks = SettledMasks.of(candidate.masks, candidates.names)
    store.write_masks(masks)
    if key == SAVED and candidates.accepted:
        key = candidates.accepted.key
    kind, _, number = key.partition("~")[0].partition("-")
    variant = model.variants[int(number)] if model and kind == "output" else None
    about = (variant, opened.pixels, masks.checksum, candidate.origins, candidate.edited)
    return Verdict("accepted", *about, key=key, stamp=opened.stamp, grid=StoredGrid.of(opened.image.grid))


def flag(store: Store, name: str, candidates: Candidates | None, action: Action) -> None:
    action.confirm("Flag this image?", _replaced(store.choices.verdicts.get(name), action), "Flag")
    keep(store, name, Verdict("flagged", by=action.by.name, when=_now()), candidates)


def clear(store: Store, name: str, candidates: Candidates | None, action: Action) -> None:
    """An accepted edit is then waiting again."""
    action.confirm("Clear this decision?", _replaced(store.choices.verdicts.get(name), action), "Clear")
    keep(store, name, None, candidates)


def exclude(store: Store, candidates: Candidates, masks: list[int], is_excluded: bool, action: Action) -> None:
    """An acceptance that rests on one of the masks is taken back."""
    data, case, verdict = candidates.images.data, candidates.case, candidates.verdict
    if not (data and case and set(masks) <= set(range(len(case.annotations)))):
        raise NotFoundError("There is no such mask on this image. Reload the page.")
    after = copy(candidates)
    after.excluded = {index: exclusion for index, exclusion in candidates.excluded.items() if index not in masks}
    if is_excluded:
        after.excluded |= {index: exclusion_of(data, case.annotations[index], action.by.name) for index in masks}
    if is_excluded and verdict and verdict.masks and candidates.accepted and _contradiction(after, after.get(SAVED)):
        whose = action.by.whose(Person(verdict.by))
        cost = f"{whose} acceptance of {verdict.source()} rests on it, so the image will be undecided again."
        action.confirm("Exclude this mask?", [cost], "Exclude")
        verdict = None
    keep(store, candidates.name, verdict, candidates, tuple(after.excluded[index] for index in sorted(after.excluded)))


def _contradiction(candidates: Candidates, contour: Candidate) -> str | None:
    """A structure may not be an excluded mask, nor a fusion that one went into. Corrected, it is the editor's own."""
    annotations = candidates.case.annotations if candidates.case else ()
    for theirs, structure in candidates.images.pairs.items():
        excluded = {index for index in candidates.excluded if annotations[index].covers(theirs)}
        if not (excluded and structure in contour.masks):
            continue
        origin, mask = origin_of(contour.origins, name := candidates.names[structure]), contour.masks[structure]

        def equals(key: str, structure: int = structure, mask: Crop = mask) -> bool:
            other = candidates.get(key).masks.get(structure)
            return other is not None and not flipped([mask, other]).values.any()

        if origin.kind == "fusion" and not contour.edited:
            if not (len(candidates.counted) > 1 and equals(f"fusion-{origin.name}")):
                return f"An excluded mask went into this {origin.name}."
        elif origin.kind == "rater" and (mask.values.any() or not contour.edited):
            for number, opinion in enumerate(candidates.opinions):
                if opinion.label == origin.name and excluded & set(opinion.masks) and equals(f"rater-{number}"):
                    return f"The {name + ' of ' if len(candidates.names) > 1 else 'mask of '}{origin.name} is excluded."
    return None


def _replaced(verdict: Verdict | None, action: Action) -> list[str]:
    if not verdict or verdict.by in ("", action.by.name):
        return []
    done = f"accepted {verdict.source()}{', edited' * verdict.edited}" if verdict.status == "accepted" else "flagged it"
    return [f"{verdict.by} has {done}, and that decision will be lost."]


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
