"""The one state of an image: its decision and its edit. Every change of either ends in `keep`."""

from dataclasses import dataclass
from typing import Any, Literal

from raterseg.core.digest import digest
from raterseg.data.decisions.verdicts import Exclusion, Verdict
from raterseg.data.masks.settled import SettledMasks
from raterseg.web.editor.people import Person
from raterseg.web.guard import NotFoundError
from raterseg.web.review.candidates import DRAFT, SAVED, Candidates
from raterseg.web.review.choices import Store
from raterseg.web.review.images import Images

Decision = Literal["accepted", "flagged", "changed"] | None


@dataclass(frozen=True)
class State:
    decision: Decision
    edit: Literal["waiting", "accepted"] | None
    """A waiting edit differs from what is accepted, if anything is."""
    author: Person
    """Of the edit."""
    chosen: str | None
    """The contour that the image opens on: the waiting edit, or else what was accepted."""

    @classmethod
    def of(cls, candidates: Candidates) -> "State":
        draft, verdict, accepted = candidates.draft, candidates.verdict, candidates.accepted
        status = verdict.status if verdict else None
        decision: Decision = "changed" if status == "accepted" and not accepted else status
        author = draft.authors[-1] if draft.authors else Person()
        if candidates.is_waiting and draft.last:
            return cls(decision, "waiting", author, DRAFT)
        return cls(decision, "accepted" if accepted and accepted.edited else None, author, _key(candidates))


def keep(
    store: Store,
    name: str,
    verdict: Verdict | None,
    candidates: Candidates | None,
    exclusions: tuple[Exclusion, ...] | None = None,
) -> None:
    """Store the image's verdict, and whether its edit is waiting. One that cannot be read has no `candidates`."""
    choices = store.choices
    is_waiting = _is_waiting(candidates, verdict) if candidates else name in choices.unaccepted
    verdicts = {image: kept for image, kept in (choices.verdicts | {name: verdict}).items() if kept}
    excluded = choices.exclusions | ({} if exclusions is None else {name: exclusions})
    store.keep(
        verdicts=verdicts,
        unaccepted=tuple(sorted({*choices.unaccepted, name} - (set() if is_waiting else {name}))),
        exclusions={image: listed for image, listed in excluded.items() if listed},
    )
    before = choices.verdicts.get(name)
    if before and before.masks and all(other.masks != before.masks for other in verdicts.values()):
        store.drop_masks(before.masks)


def decision_revision(verdict: Verdict | None) -> str:
    return digest([verdict.status, verdict.by, verdict.when, verdict.masks], 8) if verdict else "undecided"


def revision(candidates: Candidates) -> str:
    """Changes with the decision, which comes first, and whenever a key may come to stand for other masks."""
    masks = digest(
        [
            [mask.name for mask in candidates.case.annotations]
            if candidates.case and not candidates.images.model
            else [],
            sorted(candidates.excluded),
        ],
        8,
    )
    return f"{decision_revision(candidates.verdict)} {candidates.draft.revision} {masks}"


def marks(store: Store, images: Images) -> dict[int, dict[str, Any]]:
    """What the page shows beside each image on which something was done."""
    choices, found = store.choices, dict[str, dict[str, Any]]()
    for name, verdict in choices.verdicts.items():
        if name in images.indices:
            status = "changed" if images.has_changed(images.indices[name], verdict) else verdict.status
            found[name] = {"status": status, "by": verdict.by, "revision": decision_revision(verdict)}
            if status == "accepted":
                found[name] |= {"source": verdict.source(), "edited": verdict.edited, "masks": verdict.masks}
    for name, exclusions in choices.exclusions.items():
        found.setdefault(name, {})["excluded"] = [
            exclusion.mask + (exclusion.structure or "") for exclusion in exclusions
        ]
    for name in choices.unaccepted:
        found.setdefault(name, {})["unaccepted"] = True
    return {images.indices[name]: mark for name, mark in found.items() if name in images.indices}


def _is_waiting(candidates: Candidates, verdict: Verdict | None) -> bool:
    if not (last := candidates.draft.last):
        return False
    if verdict and verdict.masks and candidates.images.is_current(verdict, candidates.opened):
        return (last.edited or verdict.edited) and not _holds(candidates, DRAFT, verdict)
    return last.edited


def _key(candidates: Candidates) -> str | None:
    """The contour that was accepted, unless it has changed since."""
    if not (verdict := candidates.accepted):
        return None
    if not verdict.masks and (model := candidates.images.model):
        return f"output-{model.variants.index(verdict.variant)}"
    key = DRAFT if verdict.edited else verdict.key
    return key if key != SAVED and _holds(candidates, key, verdict) else SAVED


def _holds(candidates: Candidates, key: str, verdict: Verdict) -> bool:
    try:
        return SettledMasks.of(candidates.get(key).masks, candidates.names).checksum == verdict.masks
    except NotFoundError:
        return False
