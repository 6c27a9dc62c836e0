"""One rater's queue. It is given no other person's masks, so no request to it can show one."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from raterseg.core.crops import Crop
from raterseg.core.digest import digest
from raterseg.core.errors import some
from raterseg.data.decisions.verdicts import Origin
from raterseg.data.masks.settled import SettledMasks
from raterseg.web.annotate.dataset import DatasetFiles
from raterseg.web.annotate.project import Project
from raterseg.web.annotate.store import RaterStore
from raterseg.web.editor.drafts import Drafts, Masks
from raterseg.web.editor.people import Person
from raterseg.web.guard import NotFoundError
from raterseg.web.review.candidates import BLANK, SAVED, Candidate, Candidates, unpacked_masks
from raterseg.web.review.desk import Desk
from raterseg.web.review.images import Images, Opened, modality_of

_SETTLED = "settled"


class QueueImages(Images):
    def __init__(self, project: Project, tasks: dict[str, sqlite3.Row]) -> None:
        self.project, self.tasks = project, list(tasks.values())
        self.data, self.pairs, self._cases = None, {}, {}
        self.structures, self.spacing = project.structures, project.config.spacing
        self._list(list(tasks), [project.files(task) for task in self.tasks], project.settings.dimensions == 3)

    def read(self, index: int, stamp: str) -> Opened:
        image = self.project.read(self.tasks[index])
        return Opened(image, image.digest, stamp, modality=modality_of(self.project.files(self.tasks[index])))


class TaskCandidates(Candidates):
    """Besides the rater's own: the model's proposal or, once a practice is answered, what the lead settled on."""

    images: QueueImages

    @property
    def start(self) -> str:
        project, task = self.images.project, self.images.tasks[self.index]
        statement = "SELECT id, masks IS NOT NULL FROM proposals WHERE task = ? AND pixels = ? ORDER BY id DESC LIMIT 1"
        found = project.database.rows(statement, task["id"], self.opened.pixels) if project.gets_proposal(task) else []
        return next((f"proposal-{number}" for number, has_masks in found if has_masks), BLANK)

    def further_sources(self) -> Iterator[dict[str, Any]]:
        if (key := self.start) != BLANK:
            yield {"key": key, "kind": "proposal", "label": "proposal", "about": "What the model expects you to draw"}
        if self._is_compared:
            about = "What the lead settled on"
            yield {"key": _SETTLED, "kind": _SETTLED, "label": _SETTLED, "about": about, "who": _SETTLED}

    def remarks(self) -> Iterator[dict[str, Any]]:
        if not self._is_compared:
            if self.images.tasks[self.index]["settled"]:
                yield {"text": "For practice: once it is done, you will see the settled contour.", "structure": None}
            return
        own, settled = self.get(SAVED).masks, self.get(_SETTLED).masks
        for structure in sorted(own.keys() & settled.keys()):
            subject = f"Your {self.names[structure]}" if len(self.names) > 1 else "Your contour"
            yield {"text": f"{subject} {difference(own[structure], settled[structure])}.", "structure": None}

    def doubts(self, key: str) -> list[str]:
        if not (empty := [self.names[k] for k, mask in self.get(key).masks.items() if not mask.values.any()]):
            return []
        what = "Nothing is drawn" if len(empty) == len(self.names) else f"You have drawn no {some(empty, 6)}"
        return [f"{what}. That will be saved as your opinion that there is none."]

    def get(self, key: str) -> Candidate:
        """A proposal's key names its row, so that a newer one never takes the place of the one on show."""
        project, task = self.images.project, self.images.tasks[self.index]
        if key == _SETTLED and self._is_compared:
            return Candidate(lambda: self._unpacked(project.database.masks(task["settled"])), Origin("fusion", key))
        if key.startswith("proposal-") and project.gets_proposal(task):
            statement = (
                "SELECT * FROM proposals WHERE task = ? AND pixels = ? AND 'proposal-' || id = ? AND masks NOT NULL"
            )
            if rows := project.database.rows(statement, task["id"], self.opened.pixels, key):
                stored, origin = rows[0]["masks"], Origin("model", rows[0]["output"])
                candidate = Candidate(lambda: self._unpacked(project.database.unpacked(stored)), origin)
                return self.opened.remember(key, lambda: candidate)
        return super().get(key)

    @property
    def _is_compared(self) -> bool:
        return bool(self.images.tasks[self.index]["settled"] and self.accepted)

    def _unpacked(self, stored: SettledMasks) -> Masks:
        return unpacked_masks(stored, self.names, self.shape, self.images.project.database.file)


class RaterDesk(Desk):
    store: RaterStore

    def __init__(self, project: Project, files: DatasetFiles, rater: sqlite3.Row) -> None:
        self._project, self._rater = project, rater["name"]
        store = RaterStore(
            project, files, rater["id"], lambda name: self.images.open(self.images.indices[name]).image.grid
        )
        super().__init__(QueueImages(project, store.tasks), store, digest([str(project.folder.resolve()), rater["id"]]))

    @property
    def id(self) -> str:
        return digest([self.place, [task["id"] for task in self.store.tasks.values()]])

    def follow_plan(self) -> None:
        """What the rater has begun keeps its place in the queue."""
        with self.store.changing:
            self.store.reload()
            self.images = QueueImages(self._project, self.store.tasks)
            self.drafts = Drafts(self.store.log, self.images.structures.names)

    def candidates(self, index: int) -> Candidates:
        if not self.images.names:
            raise NotFoundError("Your queue is empty. This page will show any images that the lead adds.")
        self.name(index)
        self.store.note_activity()
        return TaskCandidates(self.images, index, self.store, self.drafts)

    def overview(self, person: Person) -> dict[str, Any]:
        practice = [place for place, task in enumerate(self.store.tasks.values()) if task["settled"]]
        return {"mode": "draw", "rater": self._rater, "practice": practice}

    def news(self, person: Person) -> dict[str, Any]:
        return {"guidelines": self._project.settings.guidelines}


def overlap(first: Crop, second: Crop) -> tuple[float, Sequence[int]]:
    """Their Dice, and their sizes."""
    sizes = [int(np.count_nonzero(mask.values)) for mask in (first, second)]
    return 2 * first.overlap(second) / sum(sizes) if any(sizes) else 1.0, sizes


def difference(own: Crop, settled: Crop) -> str:
    dice, (drawn, wanted) = overlap(own, settled)
    if not (drawn and wanted):
        return f"is {'not ' * bool(drawn)}empty, and the settled one is {'not ' * bool(wanted)}empty"
    change = round(100 * (drawn / wanted - 1))
    size = f"{abs(change)}% {'larger' if change > 0 else 'smaller'}" if change else "of the same size"
    return f"has a Dice of {dice:.2f} with the settled one, and is {size}"
