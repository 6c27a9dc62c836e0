"""All that a running project holds: each rater's desk, the lead's review, and the learner."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from raterseg.core.errors import RatersegError
from raterseg.discovery.load import load_dataset
from raterseg.web.annotate.database import REVIEW_FOLDER
from raterseg.web.annotate.dataset import DatasetFiles
from raterseg.web.annotate.desk import RaterDesk
from raterseg.web.annotate.learner import LearnerProcess
from raterseg.web.annotate.progress import agreement
from raterseg.web.annotate.project import Project
from raterseg.web.review.session import Session

_LOOK_SECONDS = 2


class Team:
    def __init__(self, project: Project, device: str = "auto") -> None:
        self.project, self.files, self.learner = project, DatasetFiles(project), LearnerProcess(project, device)
        self.desks: dict[int, RaterDesk] = {}
        self.secrets: dict[int, str] = {}
        self.review: Session | None = None
        self._leading, self._auditing = threading.RLock(), threading.Lock()
        self._reviewed, self._audited = -1, (-1, dict[str, Any]())
        project.check_images()
        self.files.restore()
        self._follow_plan()

    @contextmanager
    def running(self) -> Iterator[None]:
        closing = threading.Event()

        def start_learning() -> None:
            seen = None
            while not closing.wait(_LOOK_SECONDS):
                if seen != (seen := self.files.revision):
                    with suppress(RatersegError):  # the page that is saving hears of it
                        self.learner.start_if_due()

        (watcher := threading.Thread(target=start_learning, daemon=True)).start()
        try:
            yield
        finally:
            closing.set()
            watcher.join()
            self.learner.stop()
            self._close_review()

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Around a change of the people, the images or the plan, which nobody's stroke may come between."""
        with self._leading, ExitStack() as locks:
            for desk in self.desks.values():
                locks.enter_context(desk.store.changing)
            with self.project.database.transaction():
                yield
            self._follow_plan()

    def agreement(self) -> dict[str, Any]:
        with self._auditing:
            if self._audited[0] != (revision := self.files.revision):
                self._audited = revision, agreement(self.project, self.files)
            return self._audited[1]

    def open_review(self) -> None:
        """Of the masks that are there now."""
        with self._leading:
            if self._reviewed == (revision := self.files.revision):
                return
            if not any(self.files.drawn()):
                raise RatersegError("There is nothing to settle yet, as nobody has finished an image.")
            data, folder = load_dataset(self.project.folder, skip_bad=True), self.project.folder
            self._close_review()
            self.review, self._reviewed = Session(data, folder, folder / REVIEW_FOLDER).__enter__(), revision

    def _close_review(self) -> None:
        review, self.review, self._reviewed = self.review, None, -1
        if review:
            with review.store.changing:
                review.__exit__()

    def _follow_plan(self) -> None:
        raters = self.project.raters()
        for rater in raters:
            if rater["id"] in self.desks:
                self.desks[rater["id"]].follow_plan()
            else:
                self.desks[rater["id"]] = RaterDesk(self.project, self.files, rater)
        self.secrets = {rater["id"]: rater["secret"] for rater in raters if rater["secret"]}
