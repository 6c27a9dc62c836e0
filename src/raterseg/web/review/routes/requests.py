"""What the routes share: who asks, and whether they have seen the image as it now is."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import Depends, HTTPException, Query
from pydantic import BaseModel, Field, StringConstraints

from raterseg.web.editor.people import Action, Person
from raterseg.web.guard import NotFoundError
from raterseg.web.review.candidates import Candidates
from raterseg.web.review.desk import Desk
from raterseg.web.review.images import Opened
from raterseg.web.viewer.planes import Plane, planes_of

Key = Annotated[str, Field(max_length=100)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^\P{Cc}*$")]


def _person(by: Annotated[Name, Query()] = "", browser: Annotated[Key, Query()] = "") -> Person:
    return Person(by, browser)


Viewer = Annotated[Person, Depends(_person)]


class Change(BaseModel):
    by: Name = ""
    browser: Key = ""
    asks: bool = False
    """Whether to answer with a question where the change would cost someone's work."""
    pixels: Key = ""
    """As the page saw them."""

    @property
    def action(self) -> Action:
        return Action(Person(self.by, self.browser), self.asks)


def look_again(cause: str) -> HTTPException:
    return HTTPException(409, f"{cause} Nothing was saved. Look again.")


@contextmanager
def as_seen(desk: Desk, index: int, change: Change) -> Iterator[Candidates]:
    with desk.ranking.in_front(), desk.store.changing:
        if (candidates := desk.candidates(index)).opened.version != change.pixels:
            raise look_again("This image's file has changed since it was shown.")
        yield candidates


def find_plane(opened: Opened, number: int, index: int) -> Plane:
    planes = planes_of(opened.image.grid)
    if number not in range(len(planes)) or index not in range(planes[number].slices):
        raise NotFoundError("There is no such slice.")
    return planes[number]
