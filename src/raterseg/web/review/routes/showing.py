"""The routes from which the page reads."""

import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Query, Response
from fastapi.responses import FileResponse, JSONResponse
from pydantic import Field, FiniteFloat
from starlette.background import BackgroundTask

from raterseg.core.digest import digest
from raterseg.data.outputs import FORMATS
from raterseg.io.dicom.series import image_header
from raterseg.io.on_grid import OnGrid
from raterseg.web.editor import clicks
from raterseg.web.editor.people import Person
from raterseg.web.review.details import details, outlines
from raterseg.web.review.disputes import disputed_areas, worst_position
from raterseg.web.review.download import write_download
from raterseg.web.review.pictures import displayed, picture, window_of
from raterseg.web.review.routes.requests import Viewer, find_plane
from raterseg.web.review.session import Session
from raterseg.web.review.state import marks

Slice = Annotated[int, Query(alias="slice")]
Hidden = Annotated[list[int] | None, Query()]
Coordinate = Annotated[int, Field(ge=-(10**7), le=10**7)]


def add_routes(app: FastAPI, session: Session) -> None:
    in_front = session.ranking.in_front

    @app.get("/api/page")
    def start(person: Viewer) -> Response:
        return JSONResponse(_overview(session, person))

    @app.get("/api/state")
    def state(person: Viewer, ranked: int = 0, revision: str = "") -> Response:
        return JSONResponse(_state(session, max(ranked, 0), revision, person))

    @app.get("/api/images/{index}/details")
    def about(index: int, person: Viewer) -> Response:
        with in_front():
            return JSONResponse(details(session.candidates(index), session.ranking.audited.get(index, []), person))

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
            opened, window = session.candidates(index).opened, window_of(low, high)
            return JSONResponse(picture(opened, find_plane(opened, plane, at), at, channel, window, box or []))

    @app.get("/api/images/{index}/encoded")
    def encoded(
        index: int,
        plane: int = 0,
        at: Slice = 0,
        channel: int | None = None,
        low: FiniteFloat | None = None,
        high: FiniteFloat | None = None,
    ) -> None:
        """Answers once a click on this picture will be quick."""
        opened = session.candidates(index).opened
        clicks.require(opened.has_image)
        clicks.encode(displayed(opened, find_plane(opened, plane, at), at, channel, window_of(low, high)))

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

    @app.get("/api/formats")
    def formats() -> list[str]:
        """Those besides NIfTI and PNG that the masks came in, or that go with their images."""
        session.wait_for_masks()
        masks = [mask.source for mask in session.images.data.annotations] if session.images.data else []
        found = [mask.segment.kind for mask in masks if isinstance(mask, OnGrid) and mask.segment]
        found += ["seg.nrrd" for mask in masks if isinstance(mask, OnGrid) and mask.path.suffix == ".nrrd"]
        if (first := session.images.paths[0]) and image_header(first):
            found += ["rtstruct", "dicom-seg"] if session.images.is_volumetric else ["dicom-seg"]
        return [format for format in dict.fromkeys(found) if format in FORMATS]

    @app.get("/api/accepted.zip")
    def download(format: Literal["rtstruct", "dicom-seg", "seg.nrrd"] | None = None) -> Response:
        scratch = tempfile.TemporaryDirectory(prefix="raterseg-")
        folder = Path(scratch.name, "accepted")
        with in_front():
            write_download(folder, session, format)
        archive = shutil.make_archive(str(folder), "zip", folder)
        return FileResponse(archive, filename="accepted.zip", background=BackgroundTask(scratch.cleanup))


def _overview(session: Session, person: Person) -> dict[str, Any]:
    images, model, folder = session.images, session.model, session.store.folder.absolute()
    return {
        "id": session.id,
        "method": model.method if model else None,
        "structures": images.structures.names,
        "outputs": [{"name": name} for name in model.names] if model else [],
        "offered": [model.variants.index(name) for name in model.offered] if model else [],
        "images": images.names,
        "files": [path.name if path else "" for path in images.paths],
        "opens_on": session.opens_on,
        "raters": images.data.raters if images.data else [],
        "style": model and session.styles(person).state(),
        "command": shlex.join(["raterseg", "fuse", str(session.location), "-o", "fused", "--decisions", str(folder)]),
    }


def _state(session: Session, ranked: int, known: str, person: Person) -> dict[str, Any]:
    """The ranks after the first `ranked`, and the decisions, unless they are still at the `known` revision."""
    count, has_masks = session.store.revision, session.images.data is not None
    marked = marks(session.store, session.images)
    for index, edits in list(session.edited.items()):
        marked.setdefault(index, {})["edits"] = edits
    changed = [index for index, mark in marked.items() if mark.get("status") == "changed"]
    changes: dict[str, Any] = {"marks": marked, "has_masks": has_masks}
    if session.model:
        changes["style"] = (styles := session.styles(person)).state() | {"can_undo": styles.can_undo}
    revision = digest([session.run, count, has_masks, changed, changes.get("style")])
    return {
        "id": session.id,
        "run": session.run,
        "ranks": [[rank.index, rank.score, rank.reason, rank.is_unfamiliar] for rank in session.ranking.ranks[ranked:]],
        "revision": revision,
        "changes": None if revision == known else changes,
    }
