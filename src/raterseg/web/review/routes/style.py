"""The routes of "Find my style". Each answers with where it now stands."""

from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI

from raterseg.web.guard import NotFoundError
from raterseg.web.review.routes.requests import Viewer
from raterseg.web.review.session import Session
from raterseg.web.review.styles import Styles

Name = Annotated[str, Body(embed=True, max_length=200)]
Number = Annotated[int, Body(embed=True)]
Switch = Annotated[bool, Body(embed=True)]


def add_routes(app: FastAPI, session: Session) -> None:
    if not (model := session.model):
        return

    def of_viewer(person: Viewer) -> Styles:
        return session.styles(person)

    theirs = Depends(of_viewer)

    @app.post("/api/style/questions")
    def ask(more: Switch = False, styles: Styles = theirs) -> dict[str, Any]:
        styles.ask(list(session.ranking.ranks), more)
        return styles.state()

    @app.post("/api/style/pick")
    def pick(index: Number, output: Number, styles: Styles = theirs) -> dict[str, Any]:
        session.name(index)
        if output not in range(len(model.names)):
            raise NotFoundError("There is no such output.")
        with session.ranking.in_front():
            styles.pick(index, output)
        return styles.state()

    @app.post("/api/style/back")
    def go_back(styles: Styles = theirs) -> dict[str, Any]:
        styles.go_back()
        return styles.state()

    @app.post("/api/style/restart")
    def start_again(styles: Styles = theirs) -> dict[str, Any]:
        styles.start_again()
        return styles.state()

    @app.post("/api/style/save")
    def save(name: Name, replace: Switch = False, styles: Styles = theirs) -> dict[str, Any]:
        styles.save(name.strip(), replace)
        return styles.state()

    @app.post("/api/style/delete")
    def delete(name: Name, styles: Styles = theirs) -> dict[str, Any]:
        styles.delete(name)
        return styles.state()
