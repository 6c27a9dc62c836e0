"""Which items of a long job are done, so that it can be continued, or shared between processes."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raterseg.core.errors import RatersegError, argument, flag
from raterseg.storage.output import append_line, check_output_folder, remove_leftovers, write_json, write_text
from raterseg.storage.resuming import check_same_run, unfinished
from raterseg.storage.stored import StoredFormat

PROGRESS_FOLDER = ".progress"
_MODEL = "the model"


@dataclass(frozen=True)
class _Record:
    job: dict[str, Any]
    inputs: str | None = None


_RECORD = StoredFormat(_Record)


class Journal:
    """It lives in a hidden folder among the results, and goes once every item is done.

    `job` holds the arguments that must not change, and a `model`'s fingerprint. `stamps` holds something for each item
    that changes when its input does. `record_name` is the file in which a finished job keeps `record`.
    """

    def __init__(
        self,
        folder: Path,
        record_name: str,
        job: Mapping[str, Any],
        stamps: Mapping[str, str],
        resume: bool,
        shard: tuple[int, int] = (0, 1),
    ) -> None:
        self._progress, self._stamps, (self._index, self._shards) = folder / PROGRESS_FOLDER, stamps, shard
        self._arguments = [name for name in job if name != "model"]
        self._job = {_MODEL if name == "model" else flag(name): value for name, value in job.items()}
        self._job_path = self._progress / "job.json"
        self._inputs = hashlib.sha256(json.dumps(sorted(stamps.items())).encode()).hexdigest()[:16]
        self._lines = self._progress / f"{self._index + 1}-of-{self._shards}.jsonl"
        self.was_finished = resume and (folder / record_name).is_file() and not self._job_path.is_file()
        if self.was_finished:
            stored = _RECORD.read(folder / record_name)
            self._check(folder, stored.job)
            if stored.inputs != self._inputs:
                raise RatersegError(f"{folder}: is complete, and the input has changed since. Choose a new folder.")
            return
        if not resume and self._progress.is_dir() and (self._shards == 1 or self._lines.exists()):
            raise unfinished(folder)
        try:
            check_output_folder(folder)
        except RatersegError:
            if not self._progress.is_dir():  # looked at last, as another shard may make it at any moment
                raise
        if self._job_path.is_file():
            self._check(folder, _RECORD.read(self._job_path).job)
        else:
            write_json(self._job_path, {"format_version": 1, "job": self._job})
        append_line(self._lines, "")  # a killed run may have left half a line

    @property
    def record(self) -> dict[str, Any]:
        return {"job": self._job, "inputs": self._inputs}

    def to_do(self) -> list[str]:
        done = self._entries()
        return [name for name in list(self._stamps)[self._index :: self._shards] if name not in done]

    def add(self, name: str, entry: Any) -> None:
        """Call this once the item's files are written."""
        append_line(self._lines, json.dumps([name, self._stamps[name], entry]))

    def finishing(self) -> Iterator[dict[str, Any]]:
        """For the shard that ends last, yields once: every done item's entry, from which to write what is shared."""
        from filelock import FileLock

        with FileLock(self._progress / "lock"):
            is_over = not self._job_path.is_file()
            write_text(self._lines.with_suffix(".ended"), "")
            if not is_over and len(list(self._progress.glob(f"*-of-{self._shards}.ended"))) == self._shards:
                if entries := self._entries():
                    yield entries
                if is_over := len(entries) == len(self._stamps):
                    self._job_path.unlink()
                    remove_leftovers(self._progress.parent, below_too=True)
        if is_over:
            shutil.rmtree(self._progress, ignore_errors=True)

    def _entries(self) -> dict[str, Any]:
        found = {
            name: entry
            for path in self._progress.glob("*.jsonl")
            for name, stamp, entry in read_lines(path)
            if self._stamps.get(name) == stamp
        }
        return {name: found[name] for name in self._stamps if name in found}

    def _check(self, folder: Path, stored: Mapping[str, Any]) -> None:
        before, now = ({argument(name): job.get(flag(name)) for name in self._arguments} for job in (stored, self._job))
        changes = ["the model is another one"] * (stored.get(_MODEL) != self._job.get(_MODEL))
        check_same_run(f"{folder}: this is not the run that was started.", before, now, changes, "Choose a new folder.")


def read_lines(path: Path) -> Iterator[tuple[str, str, Any]]:
    """The names, stamps and entries of a file that `append_line` wrote. A line that was cut off is passed over."""
    for line in path.read_bytes().splitlines():
        try:
            name, stamp, entry = json.loads(line)
        except (ValueError, TypeError):
            continue
        yield name, stamp, entry


def file_stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return "missing"
    return f"{status.st_size}-{status.st_mtime_ns}"
