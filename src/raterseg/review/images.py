"""The images under review, their predictions, and their ranking by how much the variants differ."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from raterseg.data.dataset import Case, Dataset
from raterseg.data.load import load_dataset
from raterseg.data.manifest import find_manifest
from raterseg.errors import RatersegError, brief, warn
from raterseg.io.image import Image
from raterseg.io.journal import file_stamp, read_lines
from raterseg.io.listing import list_folder
from raterseg.io.output import append_line
from raterseg.model.inputs import find_images
from raterseg.model.model import Model
from raterseg.model.prediction import Prediction

_PAUSE_SECONDS = 0.25
"""Ranking rests this long after each request, so that the page has the processor to itself."""


@dataclass(frozen=True, eq=False)
class Opened:
    image: Image
    prediction: Prediction


@dataclass(frozen=True)
class Rank:
    index: int
    disagreement: float | None
    """None if the image cannot be read."""
    is_empty: bool


class Images:
    def __init__(self, model: Model, location: Path) -> None:
        found = find_images(location, model.is_volumetric)
        self._model, self._location = model, location
        self.paths, self.names = list(found), list(found.values())
        self.ranks: list[Rank] = []
        """Only ever appended to."""
        self.data: Dataset | None = None
        self._cases: dict[Path, Case] = {}
        self._open = lru_cache(2 if model.is_volumetric else 12)(self._predict)
        self._requests: set[object] = set()
        self._quiet_from, self._closing = 0.0, threading.Event()
        self._workers: list[threading.Thread] = []

    def start(self, ranking_file: Path) -> None:
        self._workers = [
            threading.Thread(target=self._rank_all, args=(ranking_file,), daemon=True),
            threading.Thread(target=self._find_masks, daemon=True),
        ]
        for worker in self._workers:
            worker.start()

    def close(self) -> None:
        self._closing.set()
        for worker in self._workers[:1]:  # leaving in the middle of torch would abort the interpreter
            worker.join()

    def open(self, index: int) -> Opened:
        return self._open(index, file_stamp(self.paths[index]))

    def case(self, index: int) -> Case | None:
        return self._cases.get(self.paths[index].resolve())

    @contextmanager
    def in_front(self) -> Iterator[None]:
        """Around work that a person is waiting for."""
        self._requests.add(token := object())
        try:
            yield
        finally:
            self._quiet_from = time.monotonic() + _PAUSE_SECONDS
            self._requests.discard(token)

    def _predict(self, index: int, stamp: str) -> Opened:
        image = self._model.read(self.paths[index])
        return Opened(image, next(self._model.predictor.predict_all([image])))

    def _rank_all(self, file: Path) -> None:
        stamps = [f"{file_stamp(path)} {self._model.spread}" for path in self.paths]
        known = {(name, stamp): entry for name, stamp, entry in read_lines(file)} if file.is_file() else {}
        keys = list(zip(self.names, stamps, strict=True))
        self.ranks += [Rank(index, *known[key]) for index, key in enumerate(keys) if key in known]
        for index, key in enumerate(keys):
            while (self._requests or time.monotonic() < self._quiet_from) and not self._closing.wait(0.02):
                pass
            if self._closing.is_set():
                return
            if key not in known:
                self.ranks.append(rank := self._rank(index))
                with suppress(RatersegError):  # the file only saves time
                    append_line(file, "\n" + json.dumps([*key, [rank.disagreement, rank.is_empty]]))

    def _rank(self, index: int) -> Rank:
        try:
            prediction = self._predict(index, "").prediction
        except (RatersegError, MemoryError, RuntimeError) as error:
            warn(f"{self.names[index]} is left unranked: {brief(error)}")
            return Rank(index, None, True)
        return Rank(index, round(prediction.disagreement, 4), prediction.is_empty)

    def _find_masks(self) -> None:
        """A data set's files are all checked first, which the page does not wait for."""
        location = self._location
        try:
            if location.is_dir() and not find_manifest(location):
                if len(list_folder(location.resolve(), series=self._model.is_volumetric).pictures) <= len(self.paths):
                    return
            elif location.is_file() and self.paths == [location]:
                return
            data = load_dataset(location, skip_bad=True)
        except RatersegError as error:
            warn(f"The raters' masks are not shown. {error}")
            return
        self._cases = {case.source.resolve(): case for case in data.cases if isinstance(case.source, Path)}
        self.data = data
