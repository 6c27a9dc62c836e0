"""The server's routes. A request names an image by its number and a contour by its key, and never a file."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from raterseg.core.errors import RatersegError
from raterseg.web.guard import SECURITY_HEADERS, BoundedBodies, refusal
from raterseg.web.review.candidates import NotFoundError
from raterseg.web.review.routes import changing, showing, style
from raterseg.web.review.session import Session

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def make_app(session: Session) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(BoundedBodies)

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        cause = refusal(request.method, request.url.path, request.headers)
        response = JSONResponse({"detail": cause}, 403) if cause else await answer(request)
        response.headers.update(SECURITY_HEADERS)
        return response

    @app.exception_handler(RatersegError)
    def explain(request: Request, error: RatersegError) -> Response:
        return JSONResponse({"detail": str(error)}, 404 if isinstance(error, NotFoundError) else 400)

    @app.exception_handler(RequestValidationError)
    def refuse(request: Request, error: RequestValidationError) -> Response:
        """Without the values, as JSON cannot hold a NaN that was sent."""
        causes = [{key: cause[key] for key in ("type", "loc", "msg")} for cause in error.errors()[:10]]
        return JSONResponse({"detail": causes}, 422)

    for part in (showing, changing, style):
        part.add_routes(app, session)
    _add_page(app)
    return app


def _add_page(app: FastAPI) -> None:
    page = {file.name: file for file in files("raterseg.web").joinpath("page").iterdir() if file.is_file()}

    @app.get("/")
    @app.get("/{name}")
    def page_file(name: str = "index.html") -> Response:
        if name not in page:
            raise NotFoundError("There is no such page.")
        return Response(page[name].read_bytes(), media_type=_TYPES.get(Path(name).suffix))
