"""The routes by which the page decides and edits."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

import numpy as np
from fastapi import FastAPI, HTTPException
from pydantic import BaseModel, Field, StringConstraints

from raterseg.web.guard import NotFoundError
from raterseg.web.review import deciding, editing
from raterseg.web.review.candidates import Candidates
from raterseg.web.review.details import revision
from raterseg.web.review.routes.showing import find_plane
from raterseg.web.review.session import Session

Key = Annotated[str, Field(max_length=100)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^\P{Cc}*$")]
Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]


class Reviewer(BaseModel):
    name: Name


class Decision(BaseModel):
    status: Literal["accepted", "flagged"] | None
    by: Name = ""
    source: Key = ""
    pixels: Key = ""
    revision: str = ""
    """This and `pixels` are as the page saw them."""


class Exclusions(BaseModel):
    masks: Annotated[list[int], Field(max_length=1000)]
    excluded: bool
    by: Name = ""


class Seen(BaseModel):
    pixels: Key


class Edit(Seen):
    source: Key
    """The contour that is edited."""
    structure: int


class Drawing(Edit):
    shape: Literal["brush", "lasso"]
    adds: bool
    points: Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=1, max_length=10_000)]
    radius: Annotated[float, Field(gt=0, le=1000)] = 1
    plane: int = 0
    slice: int = 0


class Take(Edit):
    other: Key


def add_routes(app: FastAPI, session: Session) -> None:
    _add_deciding(app, session)
    _add_editing(app, session)


def _add_deciding(app: FastAPI, session: Session) -> None:
    store = session.store

    @app.post("/api/reviewer")
    def introduce(reviewer: Reviewer) -> None:
        store.keep(reviewer=reviewer.name)

    @app.post("/api/images/{index}/decision")
    def decide(index: int, decision: Decision) -> None:
        if decision.status == "flagged":
            deciding.flag(store, session.name(index), decision.by)
        elif decision.status is None:
            deciding.clear(store, session.name(index))
        else:
            with _as_seen(session, index, decision.pixels) as candidates:
                if decision.revision != revision(candidates):
                    raise HTTPException(409, "The contours have just changed, in another tab perhaps. Look again.")
                deciding.accept(store, candidates, decision.source, decision.by)

    @app.post("/api/images/{index}/exclusions")
    def exclude(index: int, asked: Exclusions) -> None:
        with session.ranking.in_front(), store.changing:
            deciding.exclude(store, session.candidates(index), asked.masks, asked.excluded, asked.by)


def _add_editing(app: FastAPI, session: Session) -> None:
    @contextmanager
    def edited(index: int, edit: Seen) -> Iterator[Candidates]:
        with _as_seen(session, index, edit.pixels) as candidates:
            if isinstance(edit, Edit) and edit.structure not in range(len(candidates.names)):
                raise NotFoundError("There is no such structure.")
            yield candidates
            session.edited[index] = candidates.draft.revision
            editing.note_edits(session.store, candidates)

    @app.post("/api/images/{index}/strokes")
    def draw(index: int, asked: Drawing) -> None:
        with edited(index, asked) as candidates:
            stroke = editing.Stroke(asked.shape, asked.adds, np.array(asked.points), asked.radius)
            plane = find_plane(candidates.opened, asked.plane, asked.slice)
            editing.draw(candidates, asked.source, asked.structure, stroke, plane, asked.slice)

    @app.post("/api/images/{index}/take")
    def take(index: int, asked: Take) -> None:
        with edited(index, asked) as candidates:
            editing.take(candidates, asked.source, asked.structure, asked.other)

    @app.post("/api/images/{index}/undo")
    def undo(index: int, seen: Seen) -> tuple[int, int] | None:
        with edited(index, seen) as candidates:
            return candidates.draft.move("undo")

    @app.post("/api/images/{index}/redo")
    def redo(index: int, seen: Seen) -> tuple[int, int] | None:
        with edited(index, seen) as candidates:
            return candidates.draft.move("redo")


@contextmanager
def _as_seen(session: Session, index: int, pixels: str) -> Iterator[Candidates]:
    with session.ranking.in_front(), session.store.changing:
        if (candidates := session.candidates(index)).opened.pixels != pixels:
            raise HTTPException(409, "This image's file has changed since it was shown. Look again.")
        yield candidates
