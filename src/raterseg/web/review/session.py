"""One review: some images, a model or the raters' masks, and a folder in which each choice is saved."""

import shlex
import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from raterseg.core.digest import digest
from raterseg.core.errors import RatersegError, some, unknown
from raterseg.core.names import respelt
from raterseg.data.dataset import Dataset
from raterseg.data.decisions.identity import StoredGrid, same_structures
from raterseg.data.decisions.verdicts import has_moved
from raterseg.data.masks.settled import SettledMasks
from raterseg.web.editor.drafts import FileLog
from raterseg.web.editor.people import Person
from raterseg.web.guard import NotFoundError
from raterseg.web.review.choices import Choices, FolderStore
from raterseg.web.review.deciding import accepted
from raterseg.web.review.desk import Desk
from raterseg.web.review.images import Images, ModelImages
from raterseg.web.review.predictor import ReviewedModel
from raterseg.web.review.ranking import read_ranking
from raterseg.web.review.styles import Styles

if TYPE_CHECKING:
    from raterseg.inference.model import Model


class Session(Desk):
    store: FolderStore

    def __init__(
        self,
        subject: "Model | Dataset",
        location: Path,
        folder: Path,
        opens_on: str | None = None,
        audit: Path | None = None,
    ) -> None:
        """Of a model on the images at `location`, or of the data set that was read from there.

        `opens_on` names the model's output, or else the rater, whose contour is chosen at first. `audit` is the folder
        of one whose ranking to take, in place of a new one.
        """
        self.location = location.resolve()
        images = Images(subject) if isinstance(subject, Dataset) else ModelImages(ReviewedModel(subject), location)
        self.model = model = images.model
        fingerprint, spread, outputs = (model.fingerprint, model.spread, model.names) if model else (None, 1.0, [])
        offered = subject.raters if isinstance(subject, Dataset) else outputs
        self.opens_on = opens_on and respelt([opens_on], offered)[0]
        if self.opens_on is not None and self.opens_on not in offered:
            raise unknown("variant" if model else "rater", self.opens_on, offered)
        empty = Choices(model=fingerprint, spread=spread, images=str(self.location), verdicts={})
        ranked = read_ranking(audit, subject) if audit and isinstance(subject, Dataset) else None
        self._has_suspects = any(mask.kind for mask in ranked or ())
        place = digest([str(folder.resolve()), fingerprint, images.names, images.structures.names])
        super().__init__(images, FolderStore(folder, empty, [*images.names, *outputs]), place)
        self._check_structures()
        if data := self.images.data:
            cases = ((case, self.store.choices.verdicts.get(case.name)) for case in data.cases)
            self.images.moved = {found for case, found in cases if found and has_moved(data, case, found, folder)}
        work = (self._predict_all, self.images.find_masks) if model else (partial(self.ranking.by_audit, ranked),)
        self.workers = [threading.Thread(target=target, daemon=True) for target in (*work, self._restamp)]

    def __enter__(self) -> "Session":
        self.store.lock()
        self.store.keep(structures=self.images.structures.names)
        for worker in self.workers:
            worker.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.ranking.closing.set()
        if self.model:  # leaving in the middle of torch would abort the interpreter
            self.workers[0].join()
        self.store.unlock()

    def wait_for_masks(self) -> None:
        """A model's images get their masks, splits and groups in the background."""
        if self.model:
            self.workers[1].join()

    def overview(self, person: Person) -> dict[str, Any]:
        images, model, folder = self.images, self.model, self.store.folder.absolute()
        return {
            "mode": "model" if model else "data",
            "method": model.method if model else None,
            "outputs": [{"name": name} for name in model.names] if model else [],
            "offered": [model.variants.index(name) for name in model.offered] if model else [],
            "files": [path.name if path else "" for path in images.paths],
            "opens_on": self.opens_on,
            "opens_on_suspects": self._has_suspects,
            "raters": images.data.raters if images.data else [],
            "style": model and self.styles(person).state(),
            "command": shlex.join(["raterseg", "fuse", str(self.location), "-o", "fused", "--decisions", str(folder)]),
        }

    def news(self, person: Person) -> dict[str, Any]:
        styles = self.model and self.styles(person)
        style = {"style": styles.state() | {"can_undo": styles.can_undo}} if styles else {}
        return {"has_masks": self.images.data is not None} | style

    def styles(self, person: Person) -> Styles:
        if not self.model:
            raise NotFoundError("There are no styles without a model.")
        return Styles(self.model, self.images, self.store, person)

    def complete(self, name: str) -> None:
        """Add the masks to a verdict of format 1, which only named the model's output."""
        with self.store.changing:
            verdict, index = self.store.choices.verdicts.get(name), self.images.indices[name]
            if not (self.model and verdict and verdict.status == "accepted" and not verdict.masks):
                return
            if not ((facts := self.images.facts(index)) and verdict.is_about(*facts)):
                verdict = replace(verdict, stamp="unknown")
            else:
                key = f"output-{self.model.variants.index(verdict.variant)}"
                verdict = accepted(self.store, self.candidates(index), key)
            self.store.keep(verdicts=self.store.choices.verdicts | {name: verdict})

    def _check_structures(self) -> None:
        """A new decision would replace those about a structure that is no longer on show."""
        choices, folder, names = self.store.choices, self.store.folder, self.images.structures.names
        edits = list((folder / "edits").glob("*.jsonl"))
        stored = set(choices.structures if choices.verdicts or edits else ())
        if not stored:
            for verdict in choices.verdicts.values():
                with suppress(RatersegError):  # said when that image is opened
                    stored |= set(SettledMasks.read(folder, verdict.masks).structures)
            for file in edits:
                with suppress(RatersegError):
                    stored |= {name for step in FileLog(file).read() for name in step.structures}
        if gone := sorted(stored - set(same_structures(stored, names))):
            raise RatersegError(
                f"{folder}: holds a review of {some(gone, 6)}, and this one is of {some(names, 6)}. Give another "
                "folder with -o, or give the structures their earlier names in dataset.toml."
            )

    def _restamp(self) -> None:
        """Note the accepted images that were only copied or touched, or every start would read them all again.

        A verdict that was stored without its grid gets today's.
        """
        images, touched = self.images, {}
        for name, verdict in self.store.choices.verdicts.items():
            if (index := images.indices.get(name)) is None or not verdict.masks or verdict in images.moved:
                continue
            stamp = images.stamp(index)
            facts = images.facts(index) if stamp != verdict.stamp or not verdict.grid else None
            if facts and verdict.is_about(*facts):
                touched[name, verdict] = replace(verdict, stamp=stamp, grid=verdict.grid or StoredGrid.of(facts[1]))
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
