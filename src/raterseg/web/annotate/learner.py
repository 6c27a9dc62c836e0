"""Learning as the team draws, in a process of its own that yields the processor to the pages."""

import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from raterseg.core.crops import Crop
from raterseg.core.errors import RatersegError, brief
from raterseg.data.masks.settled import SettledMasks
from raterseg.discovery.load import load_dataset
from raterseg.web.annotate.dataset import DatasetFiles
from raterseg.web.annotate.project import Project

if TYPE_CHECKING:
    from raterseg.inference.model import Model

FIRST_IMAGES = 5
_GROWTH = 1.5
"""It trains again when there are this many times as many images."""
_AHEAD = 20
"""Proposals are ready for this many of each rater's next images, which last while it trains again."""
_FIRST_STEPS, _STEPS_PER_IMAGE, _MOST_STEPS = 100, 10, 1500
"""Not minutes: on a busy machine, a process of low priority would spend those waiting."""
_STEPS_FOR_VOLUMES = 4
"""Times as many, as their network may have no pretrained weights."""
_REST_SECONDS = 3


@dataclass
class Learner:
    project: Project
    device: str = "auto"
    asked: dict[str, Any] = field(default_factory=dict)
    """Settings of `train`, in place of a budget that grows with the images."""
    _model: "Model | None" = None

    @property
    def state(self) -> dict[str, Any]:
        """The images of the `model` and of the last training that was `tried`, and any `error`."""
        return {"model": 0, "tried": 0, "error": "", "is_training": False} | (
            self.project.database.setting("learning") or {}
        )

    def step(self) -> bool:
        """Train if that is due, or else make one proposal. Gives whether there was anything to do."""
        waiting, state = self._waiting(), self.state
        if waiting and (count := len(teaching_images(self.project))) >= max(FIRST_IMAGES, _GROWTH * state["tried"]):
            self._train(count)
            return True
        made = {
            row[0] for row in self.project.database.rows("SELECT task FROM proposals WHERE model = ?", state["model"])
        }
        tasks = [task for task in waiting if task["id"] not in made] if state["model"] else []
        for task in tasks[: len(self.project.raters())]:
            self._propose(task, state["model"])
        return bool(tasks)

    def _waiting(self) -> list[sqlite3.Row]:
        """The tasks that should have a proposal, those that will be opened soonest first."""
        places, found = Counter[int](), []
        for task in self.project.tasks():
            if task["is_active"] and not task["is_begun"] and self.project.gets_proposal(task):
                places[task["rater"]] += 1
                found.append((places[task["rater"]], task))
        return [task for place, task in sorted(found, key=lambda pair: pair[0]) if place <= _AHEAD]

    def _train(self, count: int) -> None:
        before, self._model = self.state["model"], None
        self._note(is_training=True)
        from raterseg.training.train import train

        try:
            data = load_dataset(self.project.folder, skip_bad=True)
            data = data.without(mask for mask in data.annotations if mask.attributes.get("edited") == "no")
            data = data.with_cases(replace(case, split=case.split or "train") for case in data.cases)
            steps = min(_FIRST_STEPS + _STEPS_PER_IMAGE * count, _MOST_STEPS)
            asked = self.asked or {"steps": steps * (_STEPS_FOR_VOLUMES if data.is_volumetric else 1)}
            model = train(data, **{"device": self.device, "verbose": False} | asked)
            shutil.rmtree(self._folder(count), ignore_errors=True)
            model.save(self._folder(count))
        except Exception as error:  # the lead's page says so, and the team draws on
            cause = str(error) if isinstance(error, RatersegError) else brief(error)
            return self._note(tried=count, error=cause, is_training=False)
        self._note(model=count, tried=count, error="", is_training=False)
        if before != count:
            shutil.rmtree(self._folder(before), ignore_errors=True)
        return None

    def _propose(self, task: sqlite3.Row, count: int) -> None:
        from raterseg.inference.model import load_model

        database = self.project.database
        self._model = model = self._model or load_model(self._folder(count), device=self.device)
        style, pixels, packed = task["author"] if task["author"] in model.variants else None, task["pixels"], None
        with suppress(RatersegError):  # an image that the model cannot take is drawn by hand
            pixels = (image := self.project.read(task)).digest
            if (masks := model.predict(image).masks(style)).any():
                packed = database.packed(SettledMasks.of(dict(enumerate(map(Crop.of, masks))), model.structures))
        statement = (
            "INSERT INTO proposals (task, model, output, pixels, masks) SELECT id, ?, ?, ?, ? FROM tasks WHERE id = ?"
        )
        database.run(statement, count, style or "consensus", pixels, packed, task["id"])

    def _folder(self, count: int) -> Path:
        return self.project.folder / "models" / f"from-{count}-images"

    def _note(self, **changes: object) -> None:
        self.project.database.set("learning", self.state | changes)


def teaching_images(project: Project) -> set[int]:
    """A proposal that was accepted as it was teaches nothing."""
    drawn = DatasetFiles(project).drawn()
    return {task["image"] for task, verdict in drawn if verdict.edited and task["split"] != "test"}


class LearnerProcess:
    """It starts once there is something to learn, and ends when its standard input does, so also on a kill."""

    def __init__(self, project: Project, device: str) -> None:
        self._project, self._device = project, device
        self._process: subprocess.Popen[bytes] | None = None
        state = project.database.setting("learning") or {}
        project.database.set("learning", state | {"tried": state.get("model", 0), "error": "", "is_training": False})
        project.database.run("DELETE FROM proposals WHERE id NOT IN (SELECT max(id) FROM proposals GROUP BY task)")

    def start_if_due(self) -> None:
        project = self._project
        if not self._process and project.settings.proposals != "none" and len(teaching_images(project)) >= FIRST_IMAGES:
            threads = {"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) - 1, 1))}
            command = [sys.executable, "-P", "-m", __spec__.name, str(project.folder.absolute()), self._device]
            # Its own group keeps Ctrl-C from it. In a session of its own, Linux would pass over its low priority.
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, env=threads | os.environ, process_group=0)

    @property
    def has_ended(self) -> bool:
        return bool(self._process and self._process.poll() is not None)

    def stop(self) -> None:
        if self._process:
            self._process.communicate()


def _main(folder: str, device: str) -> None:
    def end_with_the_server() -> None:
        os.read(0, 1)
        os._exit(0)

    if sys.platform != "win32":
        os.nice(19)
    threading.Thread(target=end_with_the_server, daemon=True).start()
    warnings.simplefilter("ignore")
    learner = Learner(Project(Path(folder)), device)
    while True:
        try:
            is_busy = learner.step()
        except RatersegError as error:
            is_busy = False
            with suppress(RatersegError):
                learner._note(model=0, error=str(error))
        time.sleep(0 if is_busy else _REST_SECONDS)


if __name__ == "__main__":
    _main(*sys.argv[1:])
