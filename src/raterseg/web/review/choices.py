"""`review.json`: what has been decided so far, and the folder that holds it."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from raterseg.core.digest import digest
from raterseg.core.errors import RatersegError, argument
from raterseg.core.names import composed, safe_names
from raterseg.data.decisions.verdicts import REVIEW_NAME, Decisions
from raterseg.data.masks.settled import SettledMasks, masks_file
from raterseg.storage.output import check_output_folder, remove_leftovers
from raterseg.storage.resuming import check_same_run
from raterseg.storage.stored import Document, StoredFormat, read_document
from raterseg.web.editor.drafts import FileLog, Log


@dataclass(frozen=True)
class Pick:
    image: str
    variant: str
    dice: dict[str, float]
    """Of the picked contour with each variant's."""


@dataclass(frozen=True)
class Answers:
    questions: tuple[str, ...] = ()
    """The images of "Find my style", in the order in which they are asked about."""
    picks: tuple[Pick, ...] = ()


@dataclass(frozen=True)
class Answering(Answers):
    """One person's way through "Find my style"."""

    earlier: tuple[Answers, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Choices(Decisions):
    model: str | None
    """None where raters' masks are reviewed without one."""
    spread: float
    images: str
    answers: dict[str, Answering] = field(default_factory=dict)
    """By the person's name, or by their browser until they have given one."""
    saved: dict[str, str] = field(default_factory=dict)
    """From each saved style's name to its variant."""
    folders: dict[str, str] = field(default_factory=dict)
    """From each saved style's name to its folder in `models`."""

    def __post_init__(self) -> None:
        for name in self.saved:
            if not re.fullmatch(r"[^./\\:][^/\\:]*", self.folders.get(name, "")):
                raise ValueError(f"the style '{name}' has no folder in models")


def _with_folders(document: Document) -> Document:
    """Format 1 made a style's folder from its name alone."""
    cleaned = {name: re.sub(r"[^\w.\- ]", "_", name) for name in document["saved"]}
    return document | {"folders": {name: safe_names([text])[text] for name, text in cleaned.items()}}


def _by_person(document: Document) -> Document:
    """Format 2 had one person's answers."""
    answers = {key: document.get(key, ()) for key in ("questions", "picks", "earlier")}
    return document | {"answers": {document.get("reviewer", ""): answers} if any(answers.values()) else {}}


_FORMAT = StoredFormat(Choices, migrations=(_with_folders, _by_person))


class Store(ABC):
    """Where the work on some images is kept. Each choice is saved there before it counts."""

    def __init__(self, folder: Path, choices: Choices) -> None:
        self.folder, self.choices, self.revision = folder, choices, 0
        self.changing = threading.RLock()
        """Held from reading the choices until the changed ones are kept."""

    def keep(self, **changes: Any) -> None:
        with self.changing:
            if (changed := replace(self.choices, **changes)) != self.choices:
                self._save(changed)
            self.choices, self.revision = changed, self.revision + 1

    @abstractmethod
    def read_masks(self, checksum: str) -> SettledMasks: ...

    @abstractmethod
    def write_masks(self, masks: SettledMasks) -> None: ...

    @abstractmethod
    def drop_masks(self, checksum: str) -> None:
        """Once no verdict names them."""

    @abstractmethod
    def log(self, image: str, pixels: str, number: int) -> Log: ...

    @abstractmethod
    def _save(self, changed: Choices) -> None: ...


class FolderStore(Store):
    """A review's folder."""

    def __init__(self, folder: Path, empty: Choices, names: Collection[str]) -> None:
        """`names` are those of the images and the variants."""
        self._owner = FileLock(folder / ".lock", thread_local=False)
        if not (folder / REVIEW_NAME).is_file():
            remove_leftovers(folder)
            check_output_folder(folder)
            _FORMAT.write(folder / REVIEW_NAME, empty, indent=None, durable=True)
        stored = _read(folder / REVIEW_NAME, [*names, empty.images])
        _check_same_review(folder, stored, empty)
        super().__init__(folder, replace(stored, images=empty.images))  # they may have moved

    def lock(self) -> None:
        try:
            self._owner.acquire(blocking=False)
        except Timeout as error:
            raise RatersegError(f"{self.folder}: another review is using it. Stop that one, or give -o.") from error

    def unlock(self) -> None:
        self._owner.release()

    def read_masks(self, checksum: str) -> SettledMasks:
        return SettledMasks.read(self.folder, checksum)

    def write_masks(self, masks: SettledMasks) -> None:
        masks.write(self.folder)

    def drop_masks(self, checksum: str) -> None:
        masks_file(self.folder, checksum).unlink(missing_ok=True)

    def log(self, image: str, pixels: str, number: int) -> Log:
        name = digest([image, pixels, number] if number else [image, pixels], 24)
        return FileLog(self.folder / "edits" / f"{name}.jsonl")

    def _save(self, changed: Choices) -> None:
        _FORMAT.write(self.folder / REVIEW_NAME, changed, indent=None, durable=True)


def _read(file: Path, names: Collection[str]) -> Choices:
    """Format 1 may hold names with their accents composed, so they are matched to the `names` of today."""
    spellings = {composed(name): name for name in names} | {name: name for name in names}

    def respelt(value: Any) -> Any:
        if isinstance(value, dict):
            return {respelt(key): respelt(item) for key, item in value.items()}
        return list(map(respelt, value)) if isinstance(value, list) else spellings.get(value, value)

    return _FORMAT.parse(respelt(read_document(file)), file)


def _check_same_review(folder: Path, stored: Choices, now: Choices) -> None:
    images = stored.images if Path(stored.images).exists() else now.images
    before = {argument("spread"): stored.spread, "the images' folder": images}
    after = {argument("spread"): now.spread, "the images' folder": now.images}
    model = "it had no model" if not stored.model else "it was another model" if now.model else "it had a model"
    heading, changes = f"{folder}: holds the choices of another review.", [model] * (stored.model != now.model)
    check_same_run(heading, before, after, changes, "Give another folder with -o.")
