"""The images of DATA and those that were added, which of them to draw next, and their labels."""

import re
import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Mask
from raterseg.core.errors import RatersegError, some, unknown
from raterseg.core.names import folded, respelt
from raterseg.core.sources import files_of
from raterseg.data.config import DatasetConfig
from raterseg.data.decisions.verdicts import MODEL_LABELLED
from raterseg.inference.folders.inputs import declared
from raterseg.inference.model import Model
from raterseg.io.channel_files import ImageFiles
from raterseg.storage.journal import file_stamp
from raterseg.storage.output import sole_writer
from raterseg.web.guard import NotFoundError
from raterseg.web.review.images import ModelImages
from raterseg.web.review.predictor import ReviewedModel
from raterseg.web.review.ranking import Rank, Ranking
from raterseg.web.serve.images import Held
from raterseg.web.serve.saved import Row, SavedLabels

_RANKING_SECONDS = 10
"""How long the first request for an image waits for the ranking, before it takes the best so far."""
_TICKET_SECONDS = 300


class Datastore:
    def __init__(self, model: Model, data: Path, folder: Path) -> None:
        self._model, self._images = model, ModelImages(ReviewedModel(model), data)
        self._config, self.ranking = declared(data), Ranking(self._images)
        config = DatasetConfig(
            invert=False,
            spacing=self._config.spacing,
            channels=self._config.channels,
            modality=self._config.modality,
            apply_exif=model.card.preprocessing.apply_exif,
        )
        self.saved = SavedLabels(folder, model.structures, config)
        self._read = lru_cache(2)(lambda files, stamp: Held.read(model, files, self._config))
        self._worker = threading.Thread(target=self._rank, daemon=True)
        self._ranked_by, self._masks_found = 0.0, threading.Event()
        self._offered: Counter[tuple[str, str]] = Counter()
        self._tickets: dict[str, float] = {}
        self._lock = threading.Lock()

    @contextmanager
    def running(self) -> Iterator[None]:
        with sole_writer(self.saved.folder):
            self.saved.keep()
            self._ranked_by = time.monotonic() + _RANKING_SECONDS
            self._worker.start()
            try:
                yield
            finally:
                self.ranking.closing.set()
                self._worker.join()  # leaving in the middle of torch would abort the interpreter

    @property
    def files(self) -> dict[str, ImageFiles]:
        given = zip(self._images.names, self._images.sources, strict=True)
        uploads = {name: self.saved.folder / file for name, file in self.saved.record.uploads.items()}
        return {name: source for name, source in given if isinstance(source, ImageFiles)} | uploads

    def name_in(self, image_id: str) -> str:
        """Without any ticket, also one from before a restart."""
        return respelt([re.sub(r"~[0-9a-f]{32}$", "", image_id)], self.files)[0]

    def find(self, image_id: str) -> str:
        if (name := self.name_in(image_id)) not in self.files:
            raise NotFoundError(str(unknown("image", name, self.files)))
        return name

    def open(self, name: str) -> Held:
        files = self.files[name]
        return self._read(files, tuple(map(file_stamp, files_of(files))))

    def add_image(self, name: str, upload: Path) -> None:
        """3D Slicer sends a volume of its own before it saves the label, and again each time that it is reopened."""
        if not name or name != name.strip() or not name.isprintable():
            raise RatersegError(f"{name!r} cannot name an image. Give some text, without spaces around it.")
        held = Held.read(self._model, upload, self._config)
        with self._lock:
            if name in self.files:
                known = self.open(name).image
                is_in_place = known.grid.dimensions == 2 or np.allclose(known.affine, held.image.affine, atol=1e-3)
                if not (np.array_equal(known.values, held.image.values) and is_in_place):
                    raise RatersegError(f"Another image is already called '{name}'. Rename yours, and send it again.")
            elif held.grid is not held.image.grid:
                raise RatersegError("The model is for pictures, and this is a volume's slice. Send it as PNG or TIFF.")
            else:
                self.saved.add_image(name, upload)

    def add_label(self, name: str, author: str, masks: Mapping[str, Mask], shown: list[Mapping[str, Mask]]) -> None:
        """`shown` are the model's outputs that the author may have begun from."""
        structures = self._model.structures
        if strays := [other for other, mask in masks.items() if other not in structures and mask.any()]:
            raise RatersegError(f"The model has no structure {some(strays)}. Name the segments {some(structures, 12)}.")
        if not (masks := {structure: masks[structure] for structure in structures if structure in masks}):
            raise RatersegError(f"The label has none of the structures. Name the segments {some(structures, 12)}.")
        self._masks_found.wait()
        case, data = self._images.case(self._images.indices.get(name, -1)), self._images.data
        # A test image stays one, so that no style is fitted to it.
        split = (case and case.split) or ("train" if data and any(other.split for other in data.cases) else None)
        about: dict[str, Row] = {
            structure: {"split": split, "group": case.group if case else None} for structure in masks
        }
        for structure, mask in masks.items() if shown else ():
            is_unchanged = any(np.array_equal(mask, output[structure]) for output in shown)
            about[structure] |= {"origin": MODEL_LABELLED, "edited": "no" if is_unchanged else "yes"}
        self.saved.add_label(name, self.files[name], self.open(name).image.grid, author, masks, about)

    def authors(self) -> dict[str, set[str]]:
        """By image, who has saved a label."""
        authors: dict[str, set[str]] = {name: set() for name in self.files}
        for row in self.saved.rows():
            authors.get(str(row["name"]), set()).add(str(row["rater"]))
        return authors

    def next_image(self, author: str) -> str | None:
        """Of those that this person has not drawn: training images first, then by fewest masks, then by dispute.

        One that was offered and not saved goes to the back.
        """
        self._masks_found.wait()
        self._worker.join(max(self._ranked_by - time.monotonic(), 0))
        ranks, saved = {rank.index: rank for rank in self.ranking.ranks}, self.authors()
        order = []
        for index, name in enumerate(self._images.names):
            case, rank = self._images.case(index), ranks.get(index, Rank(index, -1))
            raters = {mask.rater or "" for mask in (case.annotations if case else ())} | saved[name]
            if rank.score is not None and not (author and folded(author) in map(folded, raters)):
                # Where the model finds nothing, its outputs differ on whether there is anything, not on how to draw it.
                is_held_out = bool(case and case.split in ("val", "test"))
                order.append((self._offered[author, name], is_held_out, len(raters), rank.is_empty, -rank.score, name))
        if not order:
            return None
        self._offered[author, name := min(order)[-1]] += 1
        return name

    def ticket(self, name: str) -> str:
        """An ID with which the image can be downloaded for a while, as 3D Slicer does that without logging in."""
        self._tickets[ticket := f"{name}~{secrets.token_hex(16)}"] = time.monotonic() + _TICKET_SECONDS
        return ticket

    def is_ticket(self, image_id: str) -> bool:
        return time.monotonic() < self._tickets.get(image_id, 0)

    def _rank(self) -> None:
        try:
            self._images.find_masks()
        finally:
            self._masks_found.set()
        self.ranking.by_model(self.saved.folder / f".ranking-{self._model.fingerprint}.jsonl")
