"""What the formats have in common: numbered segments with names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, wraps
from pathlib import Path
from threading import Lock
from typing import Literal, TypeVar

from raterseg.core.arrays import Mask
from raterseg.core.sources import first_bytes
from raterseg.io.dicom.files import Header

Kind = Literal["dicom-seg", "rtstruct", "seg.nrrd", "channels"]
Content = TypeVar("Content")
PRODUCER = "raterseg"
# Okabe and Ito's colours, which a colour-blind reader can tell apart.
_COLOURS = ("E69F00", "56B4E9", "009E73", "F0E442", "0072B2", "D55E00", "CC79A7")


@dataclass(frozen=True)
class Segment:
    number: int
    name: str
    value: int | None = None
    """Its label, where the file is one label map."""
    is_blank: bool = False
    """Listed without any contour, as a template leaves it."""


@dataclass(frozen=True)
class Contents:
    path: Path
    kind: Kind
    segments: tuple[Segment, ...]
    header: Header | None = None


@dataclass(frozen=True)
class Selection:
    """The segments of a file that make one mask."""

    kind: Kind
    numbers: tuple[int, ...]


@dataclass(frozen=True)
class Result:
    """Masks to write, with how they came about."""

    masks: Mapping[str, Mask]
    """By the structure's name. Each is looked up once, so they can be made one at a time."""
    algorithm: str
    automatic: bool
    """Whether a model drew them. Otherwise they were worked out from people's."""

    @property
    def algorithm_type(self) -> str:
        return "AUTOMATIC" if self.automatic else "SEMIAUTOMATIC"


def colour_of(index: int) -> list[int]:
    return list(bytes.fromhex(_COLOURS[index % len(_COLOURS)]))


def keeping_last(read: Callable[[Path], Content]) -> Callable[[Path], Content]:
    """A file's segments are asked for one after the other, so the last files are kept until they change."""

    lock = Lock()

    @lru_cache(2)
    def cached(path: Path, _stamp: tuple[int, ...]) -> Content:
        return read(path)

    @wraps(read)
    def read_once(path: Path) -> Content:
        first_bytes(path, 1)
        status = path.stat()
        with lock:
            return cached(path, (status.st_ino, status.st_size, status.st_mtime_ns))

    return read_once
