"""The server's routes. A request names an image by its number and a contour by its key, and never a file."""

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from raterseg.web.editor.people import Question
from raterseg.web.guard import LOOPBACK, guarded_app
from raterseg.web.pages import add_pages
from raterseg.web.review.desk import Desk
from raterseg.web.review.routes import decisions, downloading, edits, showing, style
from raterseg.web.review.session import Session


def make_app(desk: Desk, secret: str, host: str = LOOPBACK) -> FastAPI:
    app = guarded_app(secret, host=host)

    @app.exception_handler(Question)
    def ask(request: Request, question: Question) -> Response:
        return JSONResponse({"question": question.content}, 428)

    for part in (showing, decisions, edits):
        part.add_routes(app, desk)
    if isinstance(desk, Session):
        downloading.add_routes(app, desk)
        style.add_routes(app, desk)
    add_pages(app, "index.html")
    return app
