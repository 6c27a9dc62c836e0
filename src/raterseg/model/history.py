"""`training-log.json`: the loss and the validation score over a run."""

from dataclasses import asdict, dataclass
from pathlib import Path

from raterseg.io.output import write_json
from raterseg.io.text import read_versioned_json, stored_fields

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
    with stored_fields(path, "Restore or delete it; the model works without."):
        return tuple(LogEntry(**entry) for entry in read_versioned_json(path, FORMAT_VERSION)["entries"])
