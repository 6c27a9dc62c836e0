"""`training-log.json`: the loss and the validation score over a run."""

from dataclasses import asdict, dataclass
from pathlib import Path

from raterseg.errors import RatersegError
from raterseg.io.output import write_json
from raterseg.io.text import read_versioned_json

FORMAT_VERSION = 1


@dataclass(frozen=True)
class LogEntry:
    step: int
    seconds: float
    loss: float
    """The mean since the entry before."""
    validation: float | None
    kept: bool
    """Whether these weights replaced the ones kept before."""


def write_history(path: Path, entries: tuple[LogEntry, ...]) -> None:
    write_json(path, {"format_version": FORMAT_VERSION, "entries": [asdict(entry) for entry in entries]})


def read_history(path: Path) -> tuple[LogEntry, ...]:
    """A model works without its log."""
    if not path.exists():
        return ()
    try:
        return tuple(LogEntry(**entry) for entry in read_versioned_json(path, FORMAT_VERSION)["entries"])
    except (KeyError, TypeError) as error:
        raise RatersegError(f"{path}: damaged ({error}). Restore or delete it; the model works without.") from error
