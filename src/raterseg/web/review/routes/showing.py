"""The routes from which the page reads."""

from typing import Annotated, Any

from fastapi import FastAPI, Query, Response
from fastapi.responses import JSONResponse
from pydantic import Field, FiniteFloat

from raterseg.core.digest import digest
from raterseg.web.editor import clicks
from raterseg.web.editor.people import Person
from raterseg.web.review.desk import Desk
from raterseg.web.review.details import details, neighbours, outlines, sizes
from raterseg.web.review.disputes import disputed_areas, worst_position
from raterseg.web.review.objects import DisputedObjects
from raterseg.web.review.pictures import displayed, picture, window_of
from raterseg.web.review.routes.requests import Viewer, find_plane
from raterseg.web.review.state import marks

Slice = Annotated[int, Query(alias="slice")]
Hidden = Annotated[list[int] | None, Query()]
Coordinate = Annotated[int, Field(ge=-(10**7), le=10**7)]


def add_routes(app: FastAPI, desk: Desk) -> None:
    in_front = desk.ranking.in_front

    @app.get("/api/page")
    def start(person: Viewer) -> Response:
        about = {"id": desk.id, "place": desk.place, "structures": desk.images.structures.names}
        return JSONResponse(about | {"images": desk.images.names} | desk.overview(person))

    @app.get("/api/state")
    def state(person: Viewer, ranked: int = 0, revision: str = "") -> Response:
        return JSONResponse(_state(desk, max(ranked, 0), revision, person))

    @app.get("/api/images/{index}/details")
    def about(index: int, person: Viewer) -> Response:
        with in_front():
            return JSONResponse(details(desk.candidates(index), desk.ranking.audited.get(index, []), person))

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
            opened, window = desk.candidates(index).opened, window_of(low, high)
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
        opened = desk.candidates(index).opened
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
        chosen: str = "",
        beside: int | None = None,
    ) -> Response:
        """With the sizes of the `chosen` source, and its outlines of one structure `beside` this slice."""
        with in_front():
            found = desk.candidates(index)
            shown = find_plane(found.opened, plane, at)
            answer = outlines(found, shown, at, source or [], hidden or [], uncertainty)
            if chosen in (source or ()):
                answer["sizes"] = sizes(found, chosen)
                answer["neighbours"] = [] if beside is None else neighbours(found, chosen, shown, at, beside)
            return JSONResponse(answer)

    @app.get("/api/images/{index}/disputed")
    def disputed(index: int, plane: int = 0, hidden: Hidden = None) -> Response:
        with in_front():
            found = desk.candidates(index)
            areas = disputed_areas(found, find_plane(found.opened, plane, 0), hidden or [])
            return JSONResponse({"disputed": areas.tolist()})

    @app.get("/api/images/{index}/worst")
    def worst(index: int, structure: int, plane: int = 0) -> Response:
        with in_front():
            found = desk.candidates(index)
            return JSONResponse({"position": worst_position(found, find_plane(found.opened, plane, 0), structure)})

    @app.get("/api/images/{index}/object")
    def disputed_object(index: int, structure: int, place: int = 0, plane: int = 0) -> Response:
        with in_front():
            found = desk.candidates(index)
            return JSONResponse(
                DisputedObjects.of(found, structure).describe(place, find_plane(found.opened, plane, 0))
            )

    @app.get("/api/images/{index}/value")
    def value(index: int, x: FiniteFloat, y: FiniteFloat, plane: int = 0, at: Slice = 0) -> list[float]:
        """Of each channel, at a point of the page."""
        opened = desk.candidates(index).opened
        shown = find_plane(opened, plane, at)
        row, column = y / shown.stretch, x
        is_inside = opened.has_image and 0 <= row < shown.shape[0] and 0 <= column < shown.shape[1]
        return shown.of(opened.image.values, at)[:, int(row), int(column)].tolist() if is_inside else []


def _state(desk: Desk, ranked: int, known: str, person: Person) -> dict[str, Any]:
    """The ranks after the first `ranked`, and the decisions, unless they are still at the `known` revision."""
    count, marked, news = desk.store.revision, marks(desk.store, desk.images), desk.news(person)
    for index, edits in list(desk.edited.items()):
        marked.setdefault(index, {})["edits"] = edits
    changed = [index for index, mark in marked.items() if mark.get("status") == "changed"]
    revision = digest([desk.run, count, changed, news])
    return {
        "id": desk.id,
        "run": desk.run,
        "ranks": [[rank.index, rank.score, rank.reason, rank.is_unfamiliar] for rank in desk.ranking.ranks[ranked:]],
        "revision": revision,
        "changes": None if revision == known else {"marks": marked} | news,
    }
