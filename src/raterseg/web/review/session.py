"""One review: some images, a model or the raters' masks, and a folder in which each choice is saved."""

import threading
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from raterseg.core.digest import digest
from raterseg.core.errors import RatersegError
from raterseg.data.dataset import Dataset
from raterseg.web.editor.drafts import Drafts
from raterseg.web.guard import NotFoundError
from raterseg.web.review.candidates import Candidates
from raterseg.web.review.choices import Choices, Store
from raterseg.web.review.deciding import accepted
from raterseg.web.review.images import Images, ModelImages
from raterseg.web.review.predictor import ReviewedModel
from raterseg.web.review.ranking import Ranking
from raterseg.web.review.styles import Styles

if TYPE_CHECKING:
    from raterseg.inference.model import Model


class Session:
    def __init__(self, subject: "Model | Dataset", location: Path, folder: Path) -> None:
        """Of a model on the images at `location`, or of the data set that was read from there."""
        self.location = location.resolve()
        self.images = Images(subject) if isinstance(subject, Dataset) else ModelImages(ReviewedModel(subject), location)
        self.model = model = self.images.model
        fingerprint, spread, outputs = (model.fingerprint, model.spread, model.names) if model else (None, 1.0, [])
        empty = Choices(model=fingerprint, spread=spread, images=str(self.location), verdicts={})
        self.store = Store(folder, empty, [*self.images.names, *outputs])
        self.ranking, self._drafts = Ranking(self.images), Drafts(folder, self.images.structures.names)
        self.styles = Styles(model, self.images, self.store) if model else None
        self.id = digest([str(folder.resolve()), fingerprint, self.images.names, self.images.structures.names])
        """A page that is left open goes on only with a server that has the same."""
        self.run = uuid.uuid4().hex
        self.edited: dict[int, int] = {}
        """The revision of each draft that has changed in this run, for other tabs to notice."""
        work = (self._predict_all, self.images.find_masks) if model else (self.ranking.by_audit,)
        self.workers = [threading.Thread(target=target, daemon=True) for target in (*work, self._restamp)]

    def __enter__(self) -> "Session":
        self.store.lock()
        for worker in self.workers:
            worker.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.ranking.closing.set()
        if self.model:  # leaving in the middle of torch would abort the interpreter
            self.workers[0].join()
        self.store.unlock()

    def name(self, index: int) -> str:
        if index not in range(len(self.images.names)):
            raise NotFoundError("There is no such image.")
        return self.images.names[index]

    def candidates(self, index: int) -> Candidates:
        self.name(index)
        return Candidates(self.images, index, self.store, self._drafts)

    def complete(self, name: str) -> None:
        """Add the masks to a verdict of format 1, which only named the model's output."""
        with self.store.changing:
            verdict, index = self.store.choices.verdicts.get(name), self.images.indices[name]
            if not (self.model and verdict and verdict.status == "accepted" and not verdict.masks):
                return
            if self.images.checksum(index) != verdict.pixels:
                verdict = replace(verdict, stamp="unknown")
            else:
                key = f"output-{self.model.variants.index(verdict.variant)}"
                verdict = accepted(self.store, self.candidates(index), key)
            self.store.keep(verdicts=self.store.choices.verdicts | {name: verdict})

    def _restamp(self) -> None:
        """Note the accepted images that were only copied or touched, or every start would read them all again."""
        images, touched = self.images, {}
        for name, verdict in self.store.choices.verdicts.items():
            if (index := images.indices.get(name)) is not None and verdict.masks:
                stamp = images.stamp(index)
                if stamp != verdict.stamp and images.checksum(index) == verdict.pixels:
                    touched[name, verdict] = replace(verdict, stamp=stamp)
        with self.store.changing, suppress(RatersegError):  # it only saves time
            verdicts = self.store.choices.verdicts
            self.store.keep(
                verdicts={name: touched.get((name, verdict), verdict) for name, verdict in verdicts.items()}
            )

    def _predict_all(self) -> None:
        for name in self.images.indices.keys() & self.store.choices.verdicts:
            if not self.ranking.wait_for_quiet():
                return
            with suppress(RatersegError):  # the download and `--decisions` say what is missing
                self.complete(name)
        self.ranking.by_model(self.store.folder / "ranking.jsonl")
