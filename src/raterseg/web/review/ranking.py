"""The order of the images, worked out in the background: by a model's disagreement, or by the audit."""

import json
import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from raterseg.audit.audit import audit_dataset
from raterseg.audit.figures import RankedMask
from raterseg.core.errors import RatersegError, brief, counted, warn
from raterseg.data.dataset import Dataset
from raterseg.storage.journal import read_lines
from raterseg.storage.output import append_line
from raterseg.storage.tables import read_table
from raterseg.web.review.images import Images

_PAUSE_SECONDS = 0.25
"""Ranking rests this long after each request, so that the page has the processor to itself."""


@dataclass(frozen=True)
class Rank:
    index: int
    score: float | None
    """None if the image cannot be read."""
    is_empty: bool = False
    is_unfamiliar: bool = False
    reason: str = ""


class Ranking:
    def __init__(self, images: Images) -> None:
        self._images = images
        self.ranks: list[Rank] = []
        """Only ever appended to."""
        self.audited: dict[int, list[RankedMask]] = {}
        """Each image's masks, the most suspicious first."""
        self.closing = threading.Event()
        self._requests: set[object] = set()
        self._quiet_from = 0.0

    @contextmanager
    def in_front(self) -> Iterator[None]:
        """Around work that a person is waiting for."""
        self._requests.add(token := object())
        try:
            yield
        finally:
            self._quiet_from = time.monotonic() + _PAUSE_SECONDS
            self._requests.discard(token)

    def wait_for_quiet(self) -> bool:
        """False once the review is closing."""
        while (self._requests or time.monotonic() < self._quiet_from) and not self.closing.wait(0.02):
            pass
        return not self.closing.is_set()

    def by_audit(self, ranked: Sequence[RankedMask] | None = None) -> None:
        """An image ranks as its most suspicious mask."""
        assert self._images.data
        audited = defaultdict(list)
        try:
            for mask in ranked or audit_dataset(self._images.data).ranking:
                audited[self._images.indices[mask.case.name]].append(mask)
        except (RatersegError, MemoryError) as error:
            warn(f"The images are left unranked, as the audit failed: {brief(error)}")
        self.audited = dict(audited)
        self.ranks += [self._audited_rank(index) for index in range(len(self._images.names))]

    def by_model(self, file: Path) -> None:
        images = self._images
        assert images.model
        keys = [(name, f"{images.stamp(index)} {images.model.spread}") for index, name in enumerate(images.names)]
        known = {(name, stamp): entry for name, stamp, entry in read_lines(file)} if file.is_file() else {}
        self.ranks += [Rank(index, *known[key]) for index, key in enumerate(keys) if key in known]
        for index, key in enumerate(keys):
            if key in known:
                continue
            if not self.wait_for_quiet():
                return
            self.ranks.append(rank := self._predicted_rank(index))
            with suppress(RatersegError):  # the file only saves time
                append_line(file, "\n" + json.dumps([*key, [rank.score, rank.is_empty, rank.is_unfamiliar]]))

    def _audited_rank(self, index: int) -> Rank:
        if not (masks := self.audited.get(index)):
            return Rank(index, 0 if self.audited else None)
        worst, lowest = masks[0], furthest(masks)
        if worst.reason:
            reason = "⚠ " + ": ".join(filter(None, (worst.annotation.rater, worst.reason)))
        else:
            reason = f"lowest Dice with the others: {lowest.dice:.2f}" if lowest else ""
        return Rank(index, round(worst.score, 4), reason=reason)

    def _predicted_rank(self, index: int) -> Rank:
        try:
            predicted = self._images.read(index, "").predicted
        except (RatersegError, MemoryError, RuntimeError) as error:
            warn(f"{self._images.names[index]} is left unranked: {brief(error)}")
            return Rank(index, None, True)
        return Rank(index, round(predicted.disagreement, 4), predicted.is_empty, predicted.is_unfamiliar)


def read_ranking(audit: Path, data: Dataset) -> list[RankedMask]:
    """From an audit's folder. That audit may have had a model to judge by."""
    if not (file := audit / "masks.csv" if audit.is_dir() else audit).is_file():
        raise RatersegError(f"{file}: no such file. Give the folder that `raterseg audit` wrote.")
    columns = ("image", "mask", "rater", "score", "kind", "reason", "structure", "dice_with_others")
    table = read_table(file, lambda cells: set(columns) <= set(cells), "those of an audit's masks.csv")
    masks, ranked = defaultdict(list), []
    for case in data.cases:
        for mask in case.annotations:
            masks[case.name, mask.name, mask.rater or ""].append((case, mask))
    for line, cells in table.rows:
        image, name, rater, score, kind, reason, structure, dice = (cells[table.header.index(c)] for c in columns)
        if structure in data.structures.names:
            try:
                figures = float(score or 0), kind, reason, structure, float(dice or "nan")
            except ValueError as error:
                raise RatersegError(f"{file}: line {line} is damaged ({error}). Run the audit again.") from error
            theirs = data.structures.names.index(structure)
            ranked += [
                RankedMask(case, mask, *figures) for case, mask in masks[image, name, rater] if mask.covers(theirs)
            ]
    if not ranked:
        raise RatersegError(f"{file}: is about none of the masks of {data.origin}. Give the audit of this data set.")
    if unranked := len(set(data.annotations) - {mask.annotation for mask in ranked}):
        warn(f"{file} does not rank {counted(unranked, 'mask')} of the data set. Run the audit again to include them.")
    return ranked


def furthest(masks: Sequence[RankedMask]) -> RankedMask | None:
    """From the others on its image, if there are others."""
    return min((mask for mask in masks if not math.isnan(mask.dice)), key=lambda mask: mask.dice, default=None)
