"""The routes by which the page decides. Each answers with the image's new revision, by which it can be undone."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

from fastapi import FastAPI
from pydantic import Field

from raterseg.core.sources import UnreadableError
from raterseg.web.review import deciding
from raterseg.web.review.candidates import Candidates
from raterseg.web.review.desk import Desk
from raterseg.web.review.routes.requests import Change, Key, as_seen, look_again
from raterseg.web.review.state import decision_revision, revision

_OVERTAKEN = "This image has just been changed, by someone else or in another tab."


class Seen(Change):
    revision: str = decision_revision(None)


class Decision(Seen):
    status: Literal["accepted", "flagged"] | None
    source: Key = ""
    is_meant_empty: bool = False


class Exclusions(Change):
    masks: Annotated[list[int], Field(max_length=1000)]
    excluded: bool


def add_routes(app: FastAPI, desk: Desk) -> None:
    store = desk.store

    def readable(index: int) -> Candidates | None:
        """An image that cannot be read can still be flagged."""
        try:
            return desk.candidates(index)
        except UnreadableError:
            return None

    def current(index: int) -> str:
        candidates, verdict = readable(index), store.choices.verdicts.get(desk.name(index))
        return revision(candidates) if candidates else decision_revision(verdict)

    def undoably(index: int, candidates: Candidates | None, decide: Callable[[], None]) -> str:
        earlier = deciding.Earlier.of(store, desk.name(index), candidates)
        decide()
        desk.earlier[index] = earlier, (after := current(index))
        return after

    @app.post("/api/images/{index}/decision")
    def decide(index: int, asked: Decision) -> str:
        if asked.status == "accepted":
            with as_seen(desk, index, asked) as found:
                if asked.revision != revision(found):
                    raise look_again(_OVERTAKEN)
                return undoably(
                    index,
                    found,
                    partial(deciding.accept, store, found, asked.source, asked.action, asked.is_meant_empty),
                )
        with desk.ranking.in_front(), store.changing:
            name, candidates = desk.name(index), readable(index)
            if asked.revision.partition(" ")[0] != decision_revision(store.choices.verdicts.get(name)):
                raise look_again(_OVERTAKEN)
            work = deciding.flag if asked.status else deciding.clear
            return undoably(index, candidates, lambda: work(store, name, candidates, asked.action))

    @app.post("/api/images/{index}/exclusions")
    def exclude(index: int, asked: Exclusions) -> str:
        with desk.ranking.in_front(), store.changing:
            found = desk.candidates(index)
            return undoably(
                index, found, lambda: deciding.exclude(store, found, asked.masks, asked.excluded, asked.action)
            )

    @app.post("/api/images/{index}/decision/undo")
    def undo(index: int, asked: Seen) -> None:
        with desk.ranking.in_front(), store.changing:
            earlier, after = desk.earlier.get(index, (None, None))
            if not (earlier and asked.revision == after == current(index)):
                raise look_again("That can no longer be undone: the image has changed, or the server has restarted.")
            earlier.restore(store, desk.name(index), readable(index), asked.action.by)
            del desk.earlier[index]
