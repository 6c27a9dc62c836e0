"""One rater's strokes and answers in the project's database, and the time that they take."""

import json
import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from raterseg.core.grids import Grid
from raterseg.data.decisions.identity import StoredGrid
from raterseg.data.decisions.verdicts import Verdict
from raterseg.data.masks.settled import SettledMasks
from raterseg.web.annotate.dataset import DatasetFiles
from raterseg.web.annotate.project import VERDICT, Project
from raterseg.web.editor.drafts import STEP, Log, Step
from raterseg.web.review.choices import Choices, Store

_BREAK_SECONDS = 60
"""A page that asks for nothing for longer, not even the value under the pointer, has been left alone."""
Work = TypeVar("Work", Verdict, Step)


class RaterStore(Store):
    """An image is named by its place in the queue, so that a repeat looks like any other."""

    def __init__(self, project: Project, files: DatasetFiles, rater: int, grid_of: Callable[[str], Grid]) -> None:
        self._project, self._files, self._rater, self._grid_of = project, files, rater, grid_of
        self._seen, self._seconds = 0.0, 0.0
        super().__init__(project.folder, self._read())

    def reload(self) -> None:
        self.choices, self.revision = self._read(), self.revision + 1

    def note_activity(self) -> None:
        """The time goes to the image on which the next stroke or answer is made."""
        pause, self._seen = time.monotonic() - self._seen, time.monotonic()
        self._seconds += pause * (pause <= _BREAK_SECONDS)

    def spend_time(self, task: int) -> None:
        seconds, self._seconds = self._seconds, 0
        self._project.database.run("UPDATE tasks SET seconds = seconds + ? WHERE id = ?", seconds, task)

    def read_masks(self, checksum: str) -> SettledMasks:
        return self._project.database.masks(checksum)

    def write_masks(self, masks: SettledMasks) -> None:
        self._project.database.add_masks(masks)

    def drop_masks(self, checksum: str) -> None:
        """Every answer is kept."""

    def log(self, image: str, pixels: str, number: int) -> Log:
        return _Log(self._project.database.file, self._project, self, self.tasks[image]["id"], f"{pixels} {number}")

    def _read(self) -> Choices:
        project = self._project
        self.tasks = {f"Image {place}": task for place, task in enumerate(project.tasks(self._rater), start=1)}
        verdicts = {name: _in_pixels(found) for name, task in self.tasks.items() if (found := project.verdict(task))}
        waiting = tuple(sorted(name for name, task in self.tasks.items() if task["is_waiting"]))
        return Choices(model=None, spread=1, images="", verdicts=verdicts, unaccepted=waiting)

    def _save(self, changed: Choices) -> None:
        database, before = self._project.database, self.choices
        names = [name for name in self.tasks if before.verdicts.get(name) != changed.verdicts.get(name)]
        answers = {name: (verdict := changed.verdicts.get(name), self._mask_files(name, verdict)) for name in names}
        with database.transaction():
            for name in set(before.unaccepted) ^ set(changed.unaccepted):
                is_waiting = name in changed.unaccepted
                database.run("UPDATE tasks SET is_waiting = ? WHERE id = ?", is_waiting, self.tasks[name]["id"])
            for name, (verdict, files) in answers.items():
                self._answer(self.tasks[name], verdict, files)
        if answers:
            self._files.update()

    def _mask_files(self, name: str, verdict: Verdict | None) -> dict[str, str]:
        if not (verdict and verdict.masks) or self.tasks[name]["kind"] == "practice":
            return {}
        return self._files.write_masks(self.tasks[name], verdict, self._grid_of(name))

    def _answer(self, task: sqlite3.Row, verdict: Verdict | None, files: dict[str, str]) -> None:
        database, answer = self._project.database, None
        if verdict:
            clicked = "SELECT EXISTS (SELECT 1 FROM steps WHERE task = ? AND json_extract(step, '$.clicked') NOT NULL)"
            has_clicks = verdict.edited and database.one(clicked, task["id"])
            row = task["id"], json.dumps(VERDICT.document(verdict)), json.dumps(files), has_clicks
            answer = database.run("INSERT INTO answers (task, verdict, files, has_clicks) VALUES (?, ?, ?, ?)", *row)
        if verdict and files:  # the image's file may have changed since the start
            database.run("UPDATE images SET pixels = ? WHERE id = ?", verdict.pixels, task["image"])
        database.run("UPDATE tasks SET answer = ? WHERE id = ?", answer, task["id"])
        self.spend_time(task["id"])


@dataclass(frozen=True)
class _Log:
    file: Path
    project: Project
    store: RaterStore
    task: int
    draft: str

    def read(self) -> list[Step]:
        database = self.project.database
        rows = database.rows("SELECT step FROM steps WHERE task = ? AND draft = ? ORDER BY id", self.task, self.draft)
        return [_in_pixels(database.parsed(STEP, row[0])) for row in rows]

    def append(self, step: Step) -> None:
        row = self.task, self.draft, json.dumps(STEP.document(step))
        with self.project.database.transaction():
            self.project.database.run("INSERT INTO steps (task, draft, step) VALUES (?, ?, ?)", *row)
            self.store.spend_time(self.task)


def _in_pixels(work: Work) -> Work:
    """What was drawn on a picture stands when the lead corrects the spacing."""
    is_picture = work.grid and len(work.grid.shape) == 2
    return replace(work, grid=StoredGrid.of(Grid.of_picture(work.grid.shape))) if work.grid and is_picture else work
