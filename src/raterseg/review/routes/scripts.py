"""The routes for scripts, which know a model's outputs by number. Their answers never change."""

from typing import Annotated, Any, Literal

from fastapi import Body, FastAPI, Query, Response
from fastapi.responses import JSONResponse

from raterseg.report.palette import COLOURS, Palette
from raterseg.review import deciding
from raterseg.review.candidates import NotFoundError
from raterseg.review.frames import Wanted, frame
from raterseg.review.predictor import ReviewedModel
from raterseg.review.session import Session

Number = Annotated[int, Body(embed=True)]


def add_routes(app: FastAPI, session: Session) -> None:
    images, store = session.images, session.store

    @app.get("/api/review")
    def review() -> Response:
        return JSONResponse(overview(session))

    @app.get("/api/ranks")
    def ranks(start: int = 0) -> Response:
        new = [[rank.index, rank.score] for rank in session.ranking.ranks[max(start, 0) :]]
        return JSONResponse({"ranks": new, "has_masks": images.data is not None})

    @app.get("/api/images/{index}")
    def image(
        index: int,
        output: Annotated[list[int] | None, Query()] = None,
        place: int | None = None,
        uncertainty: bool = False,
        drawn: bool = False,
    ) -> Response:
        model = checked_model(session, index, *(output or ()))
        case = images.case(index) if drawn else None
        masks = (images.data, case) if images.data and case else None
        with session.ranking.in_front():
            return JSONResponse(frame(model, images.open(index), Wanted(output or (), place, uncertainty), masks))

    @app.post("/api/images/{index}/verdict")
    def decide(
        index: int, output: Number = 0, status: Annotated[Literal["accepted", "flagged"] | None, Body()] = None
    ) -> dict[str, Any]:
        model = checked_model(session, index, output)
        with session.ranking.in_front(), store.changing:
            if status == "accepted":
                deciding.accept(store, session.candidates(index), f"output-{output}", by="")
            elif status:
                deciding.flag(store, images.names[index], "", model.variants[output])
            else:
                deciding.clear(store, images.names[index])
        return {"status": status, "output": output}


def overview(session: Session) -> dict[str, Any]:
    images, model = session.images, session.model
    names, variants = (model.names, model.variants) if model else ([], (None,))
    verdicts = {images.indices[name]: v for name, v in session.store.choices.verdicts.items() if name in images.indices}
    return {
        "method": model.method if model else None,
        "structures": images.structures.names,
        "outputs": [{"name": name, **vars(pen)} for name, pen in zip(names, Palette(names).pens(names), strict=True)],
        "colours": COLOURS,
        "offered": [variants.index(name) for name in model.offered] if model else [],
        "images": images.names,
        "verdicts": {
            index: {"status": verdict.status, "output": variants.index(verdict.variant)}
            for index, verdict in verdicts.items()
            if not deciding.has_changed(images, index, verdict)
        },
        "style": session.styles and session.styles.state(),
    }


def checked_model(session: Session, index: int, *outputs: int) -> ReviewedModel:
    session.name(index)
    if not session.model:
        raise NotFoundError("This review has no model.")
    if not all(output in range(len(session.model.names)) for output in outputs):
        raise NotFoundError("There is no such output.")
    return session.model
