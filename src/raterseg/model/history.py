"""`training-log.json`: the loss and the validation score over a run."""

from dataclasses import dataclass
from pathlib import Path

from raterseg.storage.stored import StoredFormat


@dataclass(frozen=True)
class LogEntry:
    step: int
    seconds: float
    loss: float
    """The mean since the entry before."""
    validation: float | None
    kept: bool
    """Whether these weights replaced the ones kept before."""


@dataclass(frozen=True)
class _Log:
    entries: tuple[LogEntry, ...]


_FORMAT = StoredFormat(_Log, fix="Restore or delete it; the model works without.")


def write_history(path: Path, entries: tuple[LogEntry, ...]) -> None:
    _FORMAT.write(path, _Log(entries))


def read_history(path: Path) -> tuple[LogEntry, ...]:
    return _FORMAT.read(path).entries if path.exists() else ()
