"""The page's requests. Images are asked for by number, so no request can name a file."""

import shutil
import tempfile
from collections.abc import Awaitable, Callable
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Body, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from starlette.background import BackgroundTask

from raterseg.data.outputs import CONSENSUS
from raterseg.errors import RatersegError
from raterseg.report.palette import COLOURS, Palette
from raterseg.review.accepted import write_accepted
from raterseg.review.frames import Wanted, frame
from raterseg.review.guard import SECURITY_HEADERS, refusal
from raterseg.review.session import Session

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
Number = Annotated[int, Body(embed=True)]


def make_app(session: Session) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        cause = refusal(request.method, request.url.path, request.headers)
        response = JSONResponse({"detail": cause}, 403) if cause else await answer(request)
        response.headers.update(SECURITY_HEADERS)
        return response

    @app.exception_handler(RatersegError)
    def explain(request: Request, error: RatersegError) -> Response:
        return JSONResponse({"detail": str(error)}, 400)

    _add_browsing(app, session)
    _add_style(app, session)
    _add_page(app)
    return app


def _add_page(app: FastAPI) -> None:
    page = {own.name: own for own in files("raterseg.review").joinpath("page").iterdir() if own.is_file()}

    @app.get("/")
    @app.get("/{name}")
    def page_file(name: str = "index.html") -> Response:
        if name not in page:
            raise HTTPException(404, "There is no such page.")
        return Response(page[name].read_bytes(), media_type=_TYPES.get(Path(name).suffix))


def _add_browsing(app: FastAPI, session: Session) -> None:
    images, model = session.images, session.model

    @app.get("/api/review")
    def overview() -> Response:
        names = [CONSENSUS, *model.variants]
        pens = Palette(names).pens(names)
        return JSONResponse(
            {
                "method": model.method,
                "structures": model.structures,
                "outputs": [{"name": name, **vars(pen)} for name, pen in zip(names, pens, strict=True)],
                "colours": COLOURS,
                "offered": [session.output_number(name) for name in session.offered],
                "images": images.names,
                "verdicts": session.verdicts(),
                "style": session.style(),
            }
        )

    @app.get("/api/ranks")
    def ranks(start: int = 0) -> Response:
        new = [[rank.index, rank.disagreement] for rank in images.ranks[max(start, 0) :]]
        return JSONResponse({"ranks": new, "has_masks": images.data is not None})

    @app.get("/api/images/{index}")
    def image(
        index: int,
        output: Annotated[list[int] | None, Query()] = None,
        place: int | None = None,
        uncertainty: bool = False,
        drawn: bool = False,
    ) -> Response:
        _check(session, index, *(output or ()))
        case = images.case(index) if drawn else None
        masks = (images.data, case) if images.data and case else None
        with images.in_front():
            return JSONResponse(frame(model, images.open(index), Wanted(output or (), place, uncertainty), masks))

    @app.post("/api/images/{index}/verdict")
    def decide(
        index: int, output: Number = 0, status: Annotated[Literal["accepted", "flagged"] | None, Body()] = None
    ) -> dict[str, Any]:
        _check(session, index, output)
        with images.in_front():
            session.decide(index, status, (None, *model.variants)[output])
        return {"status": status, "output": output}

    @app.get("/api/accepted.zip")
    def download() -> Response:
        scratch = tempfile.TemporaryDirectory(prefix="raterseg-")
        folder = Path(scratch.name, "accepted")
        with images.in_front():
            write_accepted(folder, model, images, session.choices.verdicts)
        archive = shutil.make_archive(str(folder), "zip", folder)
        return FileResponse(archive, filename="accepted.zip", background=BackgroundTask(scratch.cleanup))


def _add_style(app: FastAPI, session: Session) -> None:
    @app.post("/api/style/questions")
    def ask(more: Annotated[bool, Body(embed=True)] = False) -> dict[str, Any]:
        session.ask(more)
        return session.style()

    @app.post("/api/style/pick")
    def pick(index: Number, output: Number) -> dict[str, Any]:
        _check(session, index, output)
        with session.images.in_front():
            session.pick(index, (CONSENSUS, *session.model.variants)[output])
        return session.style()

    @app.post("/api/style/undo")
    def undo() -> dict[str, Any]:
        session.undo()
        return session.style()

    @app.post("/api/style/restart")
    def start_again() -> dict[str, Any]:
        session.start_again()
        return session.style()

    @app.post("/api/style/save")
    def save(name: Annotated[str, Body(embed=True, max_length=200)]) -> dict[str, Any]:
        session.save_style(name.strip())
        return session.style()


def _check(session: Session, index: int, *outputs: int) -> None:
    if index not in range(len(session.images.names)):
        raise HTTPException(404, "There is no such image.")
    if not all(0 <= output <= len(session.model.variants) for output in outputs):
        raise HTTPException(404, "There is no such output.")
