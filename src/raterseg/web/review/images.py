"""The images under review: with a model, those that it was started on, and without one, a data set's."""

import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from raterseg.core.digest import digest
from raterseg.core.errors import RatersegError, warn
from raterseg.core.grids import Grid
from raterseg.core.image import Image
from raterseg.core.sources import Source, UnreadableError, file_of, files_of
from raterseg.data.cases import Case
from raterseg.data.dataset import Dataset
from raterseg.data.decisions.identity import StoredGrid, same_structures
from raterseg.data.decisions.verdicts import Verdict
from raterseg.data.manifest import find_manifest
from raterseg.data.matching import match_structures
from raterseg.discovery.load import load_dataset
from raterseg.io.channel_files import ImageFiles
from raterseg.io.dicom.files import opened as opened_dicom
from raterseg.io.dicom.series import image_file
from raterseg.io.listing import list_folder
from raterseg.storage.journal import file_stamp
from raterseg.web.review.predictor import Predicted, ReviewedModel

_REMEMBERED = 48
_SERIES_SECONDS = 5
"""The files of a DICOM series are too many to look at for every request."""
Value = TypeVar("Value")


@dataclass(eq=False)
class Opened:
    """An image as its file now is, and what has been worked out from it."""

    image: Image
    pixels: str
    """Its checksum."""
    stamp: str
    model: ReviewedModel | None = None
    has_image: bool = True
    modality: str = ""
    """As its DICOM header gives it."""
    _remembered: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def version(self) -> str:
        """By which the page knows that it shows this image on this grid."""
        return digest([self.pixels, self.image.grid.matrix])

    @cached_property
    def predicted(self) -> Predicted:
        assert self.model
        return self.model.predict(self.image)

    def remember(self, key: Hashable, work: Callable[[], Value]) -> Value:
        """What was used longest ago is forgotten first."""
        value = self._remembered.pop(key, None)
        self._remembered[key] = value = work() if value is None else value
        self.forget(*list(self._remembered)[:-_REMEMBERED])
        return value

    def forget(self, *keys: Hashable) -> None:
        for key in keys:
            self._remembered.pop(key, None)


class Images:
    """A data set's."""

    model: ReviewedModel | None = None

    def __init__(self, data: Dataset) -> None:
        self.data: Dataset | None = data
        self.structures = data.structures
        self.pairs = {structure: structure for structure in range(len(data.structures))}
        """From the data set's structures to the review's."""
        self._cases = dict(enumerate(data.cases))
        self.spacing = data.spacing
        sources = [case.source if case.has_image else None for case in data.cases]
        self._list([case.name for case in data.cases], sources, data.dimensions == 3)

    def _list(self, names: list[str], sources: Sequence[Source | None], is_volumetric: bool) -> None:
        self.names, self.sources, self.is_volumetric = names, sources, is_volumetric
        self.paths = [None if source is None else file_of(source) for source in sources]
        self.indices = {name: index for index, name in enumerate(names)}
        self._open = lru_cache(2 if is_volumetric else 4)(self.read)
        self._facts: dict[int, tuple[str, tuple[str, Grid] | None]] = {}
        """The stamp at the last reading, and the checksum and the grid, unless that failed."""
        self.moved: set[Verdict] = set()
        """Verdicts without a grid which have shown that they were made on another."""

    def case(self, index: int) -> Case | None:
        return self._cases.get(index)

    def stamp(self, index: int) -> str:
        """Changes with the image's files, and with a picture's declared spacing."""
        source, period = self.sources[index], time.monotonic() // _SERIES_SECONDS
        if source is None:
            return "no file"
        stamps = [_series_stamp(path, period) if path.is_dir() else file_stamp(path) for path in files_of(source)]
        return " ".join(map(str, [*stamps, *(self.spacing or ())])) or "no file"

    def open(self, index: int) -> Opened:
        return self._noting(index, self._open)

    def has_failed(self, index: int) -> bool:
        """Whether it could not be read when that was last tried, and has not changed since."""
        return self._facts.get(index) == (self.stamp(index), None)

    def facts(self, index: int) -> tuple[str, Grid] | None:
        """The checksum and the grid of the image as it is now. None if it cannot be read."""
        if self._facts.get(index, ("",))[0] != self.stamp(index):
            with suppress(UnreadableError):
                self._noting(index, self.read)
        return self._facts[index][1]

    def is_current(self, verdict: Verdict, opened: Opened) -> bool:
        """Whether it accepts a mask on this very image and grid."""
        is_accepted = verdict.status == "accepted" and verdict not in self.moved
        return is_accepted and verdict.is_about(opened.pixels, opened.image.grid)

    def has_changed(self, index: int, verdict: Verdict) -> bool:
        """Whether an accepted image is no longer the one that was seen."""
        is_untouched = self.sources[index] is not None and verdict.stamp in ("", self.stamp(index))
        if verdict.status != "accepted" or is_untouched:
            return False
        return verdict in self.moved or not ((facts := self.facts(index)) and verdict.is_about(*facts))

    def _noting(self, index: int, read: Callable[[int, str], Opened]) -> Opened:
        stamp = self.stamp(index)
        try:
            opened = read(index, stamp)
        except UnreadableError:
            self._facts[index] = stamp, None
            raise
        self._facts[index] = stamp, (opened.pixels, opened.image.grid)
        return opened

    def read(self, index: int, stamp: str) -> Opened:
        assert self.data
        case = self._cases[index]
        if not case.has_image:
            nothing = Image(np.broadcast_to(np.uint8(24), (1, *case.shape)), case.grid)
            return Opened(nothing, case.digest, stamp, has_image=False)
        image = self.data.read_image(case)
        if not StoredGrid.of(case.grid).fits(image.grid):
            raise UnreadableError(case.source, "no longer has the size or the position of its masks. Restore it")
        return Opened(image, image.digest, stamp, modality=modality_of(case.source))

    def find_masks(self) -> None:
        """A data set has them from the start."""


class ModelImages(Images):
    model: ReviewedModel

    def __init__(self, model: ReviewedModel, location: Path) -> None:
        self.model, self.structures, self._location = model, model.structures, location
        self.data, self.pairs, self._cases = None, {}, {}
        self._files = list(found := model.find_images(location))
        self.spacing = model.spacing
        self._list(list(found.values()), list(found), model.is_volumetric)

    def read(self, index: int, stamp: str) -> Opened:
        image = self.model.read(self._files[index])
        return Opened(image, image.digest, stamp, self.model, modality=modality_of(self._files[index]))

    def find_masks(self) -> None:
        """A data set's files are all checked first, which the page does not wait for."""
        try:
            if not self._may_have_masks():
                return
            data = load_dataset(self._location, skip_bad=True)
            cases = {_resolved(case.source): case for case in data.cases if isinstance(case.source, ImageFiles)}
            self._cases = {index: cases[key] for index, key in enumerate(map(_resolved, self._files)) if key in cases}
            try:
                names, ours = data.structures.names, self.structures.names
                if len(names) == len(ours) == 1 and not same_structures(names, ours):
                    raise RatersegError(f"They are of {names[0]}, and the model draws {ours[0]}.")
                self.pairs = match_structures(data, ours)
            finally:
                self.data = data
        except RatersegError as error:
            warn(f"The raters' masks are not shown. {error}")

    def _may_have_masks(self) -> bool:
        location, files = self._location, [file for image in self._files for file in files_of(image)]
        if location.is_dir() and not find_manifest(location):
            return len(list_folder(location.resolve(), series=self.model.is_volumetric).pictures) > len(files)
        return not (location.is_file() and location in files)


def modality_of(source: Source) -> str:
    with suppress(UnreadableError):
        if isinstance(source, Path) and (path := image_file(source)):
            with opened_dicom(path, pixels=False) as file:
                return str(file.get("Modality") or "")
    return ""


def _resolved(image: ImageFiles) -> frozenset[Path]:
    return frozenset(map(Path.resolve, files_of(image)))


@lru_cache(4096)
def _series_stamp(folder: Path, _period: float) -> str:
    """A slice that is overwritten leaves its folder's own time as it was."""
    return digest(sorted((file.name, file_stamp(file)) for file in folder.glob("*")))
