"""The routes from which the page reads."""

import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Response
from fastapi.responses import FileResponse, JSONResponse
from pydantic import Field, FiniteFloat
from starlette.background import BackgroundTask

from raterseg.core.digest import digest
from raterseg.web.guard import NotFoundError
from raterseg.web.review.accepted import write_accepted
from raterseg.web.review.deciding import marks
from raterseg.web.review.details import details, outlines
from raterseg.web.review.disputes import disputed_areas, worst_position
from raterseg.web.review.images import Opened
from raterseg.web.review.pictures import picture
from raterseg.web.review.session import Session
from raterseg.web.viewer.planes import Plane, planes_of

Slice = Annotated[int, Query(alias="slice")]
Hidden = Annotated[list[int] | None, Query()]
Coordinate = Annotated[int, Field(ge=-(10**7), le=10**7)]


def add_routes(app: FastAPI, session: Session) -> None:
    in_front = session.ranking.in_front

    @app.get("/api/page")
    def start() -> Response:
        return JSONResponse(_overview(session))

    @app.get("/api/state")
    def state(ranked: int = 0, revision: str = "") -> Response:
        return JSONResponse(_state(session, max(ranked, 0), revision))

    @app.get("/api/images/{index}/details")
    def about(index: int) -> Response:
        with in_front():
            is_unaccepted = session.name(index) in session.store.choices.unaccepted
            return JSONResponse(
                details(session.candidates(index), session.ranking.audited.get(index, []), is_unaccepted)
            )

    @app.get("/api/images/{index}/picture")
    def pixels(
        index: int,
        plane: int = 0,
        at: Slice = 0,
        channel: int | None = None,
        low: FiniteFloat | None = None,
        high: FiniteFloat | None = None,
        box: Annotated[list[Coordinate] | None, Query(min_length=4, max_length=4)] = None,
    ) -> Response:
        with in_front():
            opened, window = session.candidates(index).opened, None if low is None or high is None else (low, high)
            return JSONResponse(picture(opened, find_plane(opened, plane, at), at, channel, window, box or []))

    @app.get("/api/images/{index}/outlines")
    def contours(
        index: int,
        plane: int = 0,
        at: Slice = 0,
        source: Annotated[list[str] | None, Query(max_length=1000)] = None,
        hidden: Hidden = None,
        uncertainty: bool = False,
    ) -> Response:
        with in_front():
            found = session.candidates(index)
            shown = find_plane(found.opened, plane, at)
            return JSONResponse(outlines(found, shown, at, source or [], hidden or [], uncertainty))

    @app.get("/api/images/{index}/disputed")
    def disputed(index: int, plane: int = 0, hidden: Hidden = None) -> Response:
        with in_front():
            found = session.candidates(index)
            areas = disputed_areas(found, find_plane(found.opened, plane, 0), hidden or [])
            return JSONResponse({"disputed": areas.tolist()})

    @app.get("/api/images/{index}/worst")
    def worst(index: int, structure: int, plane: int = 0) -> Response:
        with in_front():
            found = session.candidates(index)
            return JSONResponse({"position": worst_position(found, find_plane(found.opened, plane, 0), structure)})

    @app.get("/api/accepted.zip")
    def download() -> Response:
        scratch = tempfile.TemporaryDirectory(prefix="raterseg-")
        folder = Path(scratch.name, "accepted")
        with in_front():
            write_accepted(folder, session)
        archive = shutil.make_archive(str(folder), "zip", folder)
        return FileResponse(archive, filename="accepted.zip", background=BackgroundTask(scratch.cleanup))


def find_plane(opened: Opened, number: int, index: int) -> Plane:
    planes = planes_of(opened.image.grid)
    if number not in range(len(planes)) or index not in range(planes[number].slices):
        raise NotFoundError("There is no such slice.")
    return planes[number]


def _overview(session: Session) -> dict[str, Any]:
    images, model, folder = session.images, session.model, session.store.folder.absolute()
    return {
        "id": session.id,
        "method": model.method if model else None,
        "structures": images.structures.names,
        "outputs": [{"name": name} for name in model.names] if model else [],
        "offered": [model.variants.index(name) for name in model.offered] if model else [],
        "images": images.names,
        "raters": images.data.raters if images.data else [],
        "style": session.styles and session.styles.state(),
        "command": shlex.join(["raterseg", "fuse", str(session.location), "-o", "fused", "--decisions", str(folder)]),
    }


def _state(session: Session, ranked: int, known: str) -> dict[str, Any]:
    """The ranks after the first `ranked`, and the decisions, unless they are still at the `known` revision."""
    count, has_masks = session.store.revision, session.images.data is not None
    choices, marked = session.store.choices, marks(session.store, session.images)
    for index, edits in list(session.edited.items()):
        marked.setdefault(index, {})["edits"] = edits
    changed = [index for index, mark in marked.items() if mark.get("status") == "changed"]
    changes: dict[str, Any] = {"marks": marked, "reviewer": choices.reviewer, "has_masks": has_masks}
    if session.styles:
        changes["style"] = session.styles.state() | {"can_undo": bool(choices.earlier or choices.picks)}
    revision = digest([session.run, count, has_masks, changed, changes.get("style")])
    return {
        "id": session.id,
        "run": session.run,
        "ranks": [[rank.index, rank.score, rank.reason, rank.is_unfamiliar] for rank in session.ranking.ranks[ranked:]],
        "revision": revision,
        "changes": None if revision == known else changes,
    }
