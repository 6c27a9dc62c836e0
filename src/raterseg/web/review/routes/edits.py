"""The routes by which the page edits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import FastAPI
from pydantic import Field, FiniteFloat

from raterseg.core.arrays import Mask
from raterseg.web.editor import clicks, shaping
from raterseg.web.editor.brush import Stroke
from raterseg.web.editor.drafts import Clicked
from raterseg.web.editor.objects import ObjectTool
from raterseg.web.guard import NotFoundError
from raterseg.web.review import editing
from raterseg.web.review.candidates import DRAFT, Candidates
from raterseg.web.review.desk import Desk
from raterseg.web.review.objects import DisputedObjects
from raterseg.web.review.pictures import displayed, window_of
from raterseg.web.review.routes.requests import Change, Key, as_seen, find_plane, look_again
from raterseg.web.review.state import keep

Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
Answer = dict[str, Any]
"""The structures that have `changed`, or the `place` of a stroke that was undone or redone."""


class Step(Change):
    edits: Annotated[int, Field(ge=0)] | None = None
    """The draft's revision as the page saw it. The person's own later steps may still have been on their way."""


class Edit(Step):
    source: Key
    """The contour that is edited."""
    structure: int


class OnSlice(Edit):
    plane: int = 0
    slice: int = 0


class Drawing(OnSlice):
    shape: Literal["brush", "lasso"]
    adds: bool
    points: Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=1, max_length=10_000)]
    radius: Annotated[float, Field(gt=0, le=1000)] = 1


class Take(Edit):
    other: Key


class AsShown(OnSlice):
    channel: int | None = None
    low: FiniteFloat | None = None
    high: FiniteFloat | None = None


class Click(AsShown):
    adds: bool
    points: Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=1, max_length=2)]
    """One, or two corners of a box."""


class Carry(AsShown):
    step: Literal[-1, 1]
    as_box: bool = False
    """Whether to outline anew what lies in the contour's box there, instead of copying the contour."""


class OnObject(Edit):
    tool: ObjectTool
    mark: tuple[int, Annotated[int, Field(gt=0, lt=2**31)]]


class Shaping(OnSlice):
    tool: Literal["fill", "smooth", "specks", "largest"]
    radius: Annotated[float, Field(gt=0, le=1000)]
    """The brush's, which sets how fine the details are that go."""


def add_routes(app: FastAPI, desk: Desk) -> None:
    @contextmanager
    def edited(index: int, asked: Step) -> Iterator[Candidates]:
        with as_seen(desk, index, asked) as candidates:
            if isinstance(asked, Edit) and asked.structure not in range(len(candidates.names)):
                raise NotFoundError("There is no such structure.")
            unseen = candidates.draft.authors[asked.edits :] if asked.edits is not None else []
            if not all(map(asked.action.by.is_same, unseen)):
                raise look_again("Someone else has just edited this image.")
            yield candidates
            desk.edited[index] = candidates.draft.revision
            keep(desk.store, candidates.name, candidates.verdict, candidates)

    @app.post("/api/images/{index}/strokes")
    def draw(index: int, asked: Drawing) -> Answer:
        with edited(index, asked) as found:
            plane, at = find_plane(found.opened, asked.plane, asked.slice), (asked.plane, asked.slice)
            stroke = Stroke(asked.shape, asked.adds, np.array(asked.points), asked.radius, plane, asked.slice)
            return {"changed": editing.change(found, asked.source, asked.structure, stroke, asked.action, at)}

    @app.post("/api/images/{index}/clicks")
    def click(index: int, asked: Click) -> Answer:
        opened = desk.candidates(index).opened
        plane, window = find_plane(opened, asked.plane, asked.slice), window_of(asked.low, asked.high)
        clicks.require(opened.has_image)  # before the lock, as loading the model takes seconds
        with edited(index, asked) as found:
            picture = displayed(found.opened, plane, asked.slice, asked.channel, window)
            clicked = clicks.clicked_at(found.names[asked.structure], np.array(asked.points), asked.adds, plane)
            at = asked.plane, asked.slice
            earlier = found.draft.last_clicks(asked.structure, at) if asked.source == DRAFT else []
            tool = clicks.Click(clicked, earlier, picture, plane, asked.slice)
            return {"changed": editing.change(found, asked.source, asked.structure, tool, asked.action, at, clicked)}

    @app.post("/api/images/{index}/carry")
    def carry(index: int, asked: Carry) -> Answer:
        opened, at = desk.candidates(index).opened, (asked.plane, asked.slice + asked.step)
        plane = find_plane(opened, asked.plane, asked.slice)
        fitted: Callable[[Mask], Mask] = np.copy
        find_plane(opened, *at)
        if asked.as_box:
            clicks.require(opened.has_image)
            fitted = partial(
                clicks.boxed, displayed(opened, plane, at[1], asked.channel, window_of(asked.low, asked.high))
            )
        with edited(index, asked) as found:
            tool = partial(shaping.carried, plane, asked.slice, at[1], fitted)
            clicked = Clicked(found.names[asked.structure]) if asked.as_box else None
            changed = editing.change(found, asked.source, asked.structure, tool, asked.action, at, clicked)
            return {"changed": changed, "place": at}

    @app.post("/api/images/{index}/object")
    def change_object(index: int, asked: OnObject) -> Answer:
        with edited(index, asked) as found:
            tool = DisputedObjects.of(found, asked.structure).edit(asked.tool, *asked.mark)
            return {"changed": editing.change(found, asked.source, asked.structure, tool, asked.action)}

    @app.post("/api/images/{index}/shape")
    def reshape(index: int, asked: Shaping) -> Answer:
        with edited(index, asked) as found:
            plane = find_plane(found.opened, asked.plane, asked.slice)
            tool = partial(shaping.reshaped, asked.tool, plane, asked.radius)
            return {"changed": editing.change(found, asked.source, asked.structure, tool, asked.action)}

    @app.post("/api/images/{index}/take")
    def take(index: int, asked: Take) -> Answer:
        with edited(index, asked) as found:
            return {"changed": editing.take(found, asked.source, asked.structure, asked.other, asked.action)}

    @app.post("/api/images/{index}/discard")
    def discard(index: int, asked: Step) -> Answer:
        with edited(index, asked) as found:
            editing.confirm_touching(found, asked.action)
            editing.discard(desk.store, found, asked.action.by)
            return {}

    @app.post("/api/images/{index}/undo")
    def undo(index: int, asked: Step) -> Answer:
        return move(index, asked, "undo")

    @app.post("/api/images/{index}/redo")
    def redo(index: int, asked: Step) -> Answer:
        return move(index, asked, "redo")

    def move(index: int, asked: Step, way: Literal["undo", "redo"]) -> Answer:
        with edited(index, asked) as found:
            editing.confirm_touching(found, asked.action)
            return {"place": found.draft.move(way, asked.action.by)}
