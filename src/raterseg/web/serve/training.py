"""The client's Train button, which fits a style to its user's labels in the background."""

import shutil
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from raterseg.core.errors import RatersegError, brief, counted
from raterseg.core.names import folded, safe_names
from raterseg.discovery.load import load_dataset
from raterseg.inference.model import Model, load_model
from raterseg.training.personalize import MOST_MASKS, personalize
from raterseg.web.serve.models import Models
from raterseg.web.serve.saved import SavedLabels


def _now() -> str:
    return datetime.now().isoformat(" ", "seconds")


@dataclass
class Task:
    """In the protocol's words."""

    details: list[str]
    status: str = "RUNNING"
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    start_ts: str = field(default_factory=_now)
    end_ts: str | None = None

    def end(self, status: str, detail: str) -> None:
        if self.status == "RUNNING":
            self.details.append(detail)
            self.status, self.end_ts = status, _now()


class Trainer:
    """`models` gains each style once it is saved, and has it again after a restart."""

    def __init__(self, model: Model, saved: SavedLabels) -> None:
        self._saved, self._fingerprint = saved, model.fingerprint
        self.tasks: list[Task] = []
        self._worker = ThreadPoolExecutor(1)
        if self.folder:
            model = load_model(self.folder, device=str(next(model.network.parameters()).device))
        self.models = Models(model)

    @property
    def folder(self) -> Path | None:
        name = self._saved.record.personalised.get(self._fingerprint)
        return self._saved.folder / name if name and (self._saved.folder / name).exists() else None

    def start(self, author: str) -> tuple[Task, Future[None]]:
        author = self._saved.spelt(author)
        if not self._examples(author):
            raise RatersegError(f"{author} has saved no label of a training image yet. Submit a few, and then train.")
        self.tasks.append(task := Task([f"Fitting the style of {author}."]))
        return task, self._worker.submit(self._fit, task, author)

    def running(self) -> Task | None:
        return next((task for task in self.tasks if task.status == "RUNNING"), None)

    def stop(self) -> None:
        """A fit that is under way runs out, and is dropped."""
        for task in self.tasks:
            task.end("STOPPED", "Stopped. The model is as it was.")

    def close(self) -> None:
        self.stop()
        self._worker.shutdown()

    def _examples(self, author: str) -> dict[str | None, int]:
        """The author's masks, numbered from the oldest."""
        rows = (row for row in self._saved.rows() if row["rater"] == author and row.get("split") not in ("val", "test"))
        return {row["mask"]: place for place, row in enumerate(rows)}

    def _fit(self, task: Task, author: str) -> None:
        if task.status != "RUNNING":
            return
        try:
            model, data = self.models.model, load_dataset(self._saved.manifest)
            places = self._examples(author)
            data = data.only(mask for mask in data.annotations if mask.name in places)
            latest = sorted(data.cases, key=lambda case: places[case.annotations[0].name])[-MOST_MASKS:]
            name = next((variant for variant in model.variants if folded(variant) == folded(author)), author)
            model = personalize(model, data.with_cases(latest), name=name, rater=author)
            if task.status == "RUNNING":
                folder = self._save(model)
                task.end(
                    "DONE", f"The model '{name}' now draws like {counted(len(latest), 'label')}. It is in {folder}."
                )
        except Exception as error:  # nobody else would hear of it
            task.end("ERROR", str(error) if isinstance(error, RatersegError) else brief(error))

    def _save(self, model: Model) -> Path:
        earlier, parent = self.folder, self._saved.folder / "models"
        folder = parent / safe_names(["personal"], [path.name for path in parent.glob("*")])["personal"]
        model.save(folder)
        self._saved.keep(personalised={self._fingerprint: f"models/{folder.name}"})
        self.models = Models(model)
        if earlier and earlier.parent == parent:  # the new one takes its place, which scripts may name
            shutil.rmtree(earlier)
            folder = folder.rename(earlier)
            self._saved.keep(personalised={self._fingerprint: f"models/{folder.name}"})
        return folder
