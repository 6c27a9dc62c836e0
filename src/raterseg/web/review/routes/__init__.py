"""The server's routes. A request names an image by its number and a contour by its key, and never a file."""

from importlib.resources import files
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from raterseg.web.editor.people import Question
from raterseg.web.guard import NotFoundError, guarded_app
from raterseg.web.review.routes import decisions, edits, showing, style
from raterseg.web.review.session import Session

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def make_app(session: Session, secret: str) -> FastAPI:
    app = guarded_app(secret)

    @app.exception_handler(Question)
    def ask(request: Request, question: Question) -> Response:
        return JSONResponse({"question": question.content}, 428)

    for part in (showing, decisions, edits, style):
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
