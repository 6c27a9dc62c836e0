"""Making decisions: accepting, flagging, clearing and excluding."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from raterseg.core.errors import RatersegError
from raterseg.data.decisions.verdicts import Verdict, exclusion_of
from raterseg.data.masks.settled import SettledMasks, masks_file
from raterseg.web.guard import NotFoundError
from raterseg.web.review.candidates import Candidates
from raterseg.web.review.choices import Store
from raterseg.web.review.images import Images


def accept(store: Store, candidates: Candidates, key: str, by: str) -> None:
    verdict = accepted(store, candidates, key)
    _decide(store, candidates.name, replace(verdict, by=by, when=_now()))


def accepted(store: Store, candidates: Candidates, key: str) -> Verdict:
    """Writes the masks, and gives the verdict that would name them."""
    candidate, opened, model = candidates.get(key), candidates.opened, candidates.images.model
    if not candidate.masks:
        raise RatersegError("That mask is about none of these structures. Choose another.")
    masks = SettledMasks.of(candidate.masks, candidates.names)
    masks.write(store.folder)
    kind, _, number = key.partition("~")[0].partition("-")
    variant = model.variants[int(number)] if model and kind == "output" else None
    origins, edited = candidate.origins, candidate.edited
    return Verdict("accepted", variant, opened.pixels, masks.checksum, origins, edited, key=key, stamp=opened.stamp)


def flag(store: Store, name: str, by: str) -> None:
    _decide(store, name, Verdict("flagged", by=by, when=_now()))


def clear(store: Store, name: str) -> None:
    """The image's edits stay, to be chosen again."""
    _decide(store, name, None)


def exclude(store: Store, candidates: Candidates, masks: list[int], is_excluded: bool, by: str) -> None:
    data, case = candidates.images.data, candidates.case
    if not (data and case and set(masks) <= set(range(len(case.annotations)))):
        raise NotFoundError("There is no such mask on this image. Reload the page.")
    kept = {index: exclusion for index, exclusion in candidates.excluded.items() if index not in masks}
    kept |= {index: exclusion_of(data, case.annotations[index], by) for index in masks if is_excluded}
    exclusions = store.choices.exclusions | {candidates.name: tuple(kept[index] for index in sorted(kept))}
    store.keep(exclusions={name: listed for name, listed in exclusions.items() if listed})


def has_changed(images: Images, index: int, verdict: Verdict) -> bool:
    """Whether an accepted image is no longer the one that was seen."""
    if verdict.status != "accepted" or verdict.stamp in ("", images.stamp(index)):
        return False
    return images.checksum(index) != verdict.pixels


def marks(store: Store, images: Images) -> dict[int, dict[str, Any]]:
    """What the page shows beside each image on which something was done."""
    choices, found = store.choices, dict[str, dict[str, Any]]()
    for name, verdict in choices.verdicts.items():
        if name in images.indices:
            status = "changed" if has_changed(images, images.indices[name], verdict) else verdict.status
            about = {"source": verdict.source, "edited": verdict.edited, "masks": verdict.masks}
            found[name] = {"status": status, "by": verdict.by} | (about if status == "accepted" else {})
    for name, exclusions in choices.exclusions.items():
        found.setdefault(name, {})["excluded"] = [
            exclusion.mask + (exclusion.structure or "") for exclusion in exclusions
        ]
    for name in choices.unaccepted:
        found.setdefault(name, {})["unaccepted"] = True
    return {images.indices[name]: mark for name, mark in found.items() if name in images.indices}


def _decide(store: Store, name: str, verdict: Verdict | None) -> None:
    with store.changing:
        verdicts, unaccepted = dict(store.choices.verdicts), store.choices.unaccepted
        before = verdicts.pop(name, None)
        verdicts |= {name: verdict} if verdict else {}
        if not verdict or verdict.status == "accepted":
            unaccepted = tuple(image for image in unaccepted if image != name)
        store.keep(verdicts=verdicts, unaccepted=unaccepted)
        if before and before.masks and all(other.masks != before.masks for other in verdicts.values()):
            masks_file(store.folder, before.masks).unlink(missing_ok=True)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
