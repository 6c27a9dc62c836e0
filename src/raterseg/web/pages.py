"""The files of the pages."""

from importlib.resources import files
from pathlib import Path

from fastapi import FastAPI, Response

from raterseg.web.guard import NotFoundError

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def add_pages(app: FastAPI, start: str) -> None:
    """After all other routes. `start` is the page at the application's own address."""
    page = {file.name: file for file in files("raterseg.web").joinpath("page").iterdir() if file.is_file()}

    @app.get("/")
    @app.get("/{name}")
    def page_file(name: str = start) -> Response:
        if name not in page:
            raise NotFoundError("There is no such page.")
        return Response(page[name].read_bytes(), media_type=_TYPES.get(Path(name).suffix))
