"""What the routes work on: some images, and the store of what is done on them."""

import uuid
from abc import ABC, abstractmethod
from typing import Any

from raterseg.web.editor.drafts import Drafts
from raterseg.web.editor.people import Person
from raterseg.web.guard import NotFoundError
from raterseg.web.review.candidates import Candidates
from raterseg.web.review.choices import Store
from raterseg.web.review.deciding import Earlier
from raterseg.web.review.images import Images
from raterseg.web.review.ranking import Ranking


class Desk(ABC):
    def __init__(self, images: Images, store: Store, place: str) -> None:
        """A browser keeps its settings under the name `place`."""
        self.images, self.store, self.place = images, store, place
        self.ranking, self.drafts = Ranking(images), Drafts(store.log, images.structures.names)
        self.run = uuid.uuid4().hex
        self.edited: dict[int, int] = {}
        """The revision of each draft that has changed in this run, for other tabs to notice."""
        self.earlier: dict[int, tuple[Earlier, str]] = {}
        """Each image before its last decision, and its revision after that."""

    @property
    def id(self) -> str:
        """A page that is left open goes on only with a server that has the same."""
        return self.place

    def name(self, index: int) -> str:
        if index not in range(len(self.images.names)):
            raise NotFoundError("There is no such image.")
        return self.images.names[index]

    def candidates(self, index: int) -> Candidates:
        self.name(index)
        return Candidates(self.images, index, self.store, self.drafts)

    @abstractmethod
    def overview(self, person: Person) -> dict[str, Any]:
        """What a page is told as it starts, among it its `mode`."""

    @abstractmethod
    def news(self, person: Person) -> dict[str, Any]:
        """What a page keeps up with, besides the decisions."""
