"""A project's state, in SQLite. Whatever a transaction has written is on the disk when it ends."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from raterseg.core.errors import RatersegError
from raterseg.data.masks.settled import SettledMasks
from raterseg.storage.stored import StoredFormat, check_version

DATABASE_NAME = "project.sqlite"
REVIEW_FOLDER = "review"
FORMAT_VERSION = 1
Value = TypeVar("Value")
_MASKS = StoredFormat(SettledMasks)
_TABLES = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE raters (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, folder TEXT NOT NULL,
    secret TEXT  -- none once the link is revoked
);
CREATE TABLE images (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, pixels TEXT NOT NULL, stamp TEXT NOT NULL,
    files TEXT NOT NULL,  -- the manifest's columns for it
    "group" TEXT, split TEXT
);
CREATE TABLE masks (checksum TEXT PRIMARY KEY, content TEXT NOT NULL);
CREATE TABLE tasks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- a queue is in this order
    rater INTEGER NOT NULL REFERENCES raters, image INTEGER NOT NULL REFERENCES images,
    kind TEXT NOT NULL CHECK (kind IN ('first', 'repeat', 'practice')),
    settled TEXT REFERENCES masks,  -- what a practice is compared with
    answer INTEGER, is_waiting INTEGER NOT NULL DEFAULT 0, seconds REAL NOT NULL DEFAULT 0
);
CREATE TABLE answers (  -- those that were replaced or taken back stay
    id INTEGER PRIMARY KEY, task INTEGER NOT NULL REFERENCES tasks, verdict TEXT NOT NULL,
    files TEXT NOT NULL, has_clicks INTEGER NOT NULL
);
CREATE TABLE steps (
    id INTEGER PRIMARY KEY, task INTEGER NOT NULL REFERENCES tasks, draft TEXT NOT NULL, step TEXT NOT NULL
);
CREATE TABLE proposals (
    id INTEGER PRIMARY KEY AUTOINCREMENT, task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    model INTEGER NOT NULL, output TEXT NOT NULL, pixels TEXT NOT NULL,
    masks TEXT  -- none where the model found nothing
);
CREATE INDEX tasks_by_rater ON tasks (rater);
CREATE INDEX tasks_by_image ON tasks (image);
CREATE INDEX answers_by_task ON answers (task);
CREATE INDEX steps_by_task ON steps (task);
CREATE INDEX proposals_by_task ON proposals (task);
"""


class Database:
    """Threads share it, and the learner's process opens its own."""

    def __init__(self, folder: Path) -> None:
        self.file, self._lock = folder / DATABASE_NAME, threading.RLock()
        if not self.file.exists():
            self.file.touch(0o600)  # it holds the links' secrets
        with self._explained():
            self._connection = sqlite3.connect(self.file, timeout=30, isolation_level=None, check_same_thread=False)
            self._connection.row_factory = sqlite3.Row
            if not self.one("SELECT count(*) FROM sqlite_master"):
                script = f"PRAGMA journal_mode = WAL; BEGIN; {_TABLES} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
                self._connection.executescript(script)
            check_version(self.file, self.one("PRAGMA user_version"), FORMAT_VERSION)
            self._connection.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;")

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def rows(self, statement: str, *values: object) -> list[sqlite3.Row]:
        with self._lock, self._explained():
            return self._connection.execute(statement, values).fetchall()

    def one(self, statement: str, *values: object) -> Any:
        """The first value of the first row, if there is one."""
        return next((row[0] for row in self.rows(statement, *values)), None)

    def run(self, statement: str, *values: object) -> int:
        """Gives the ID of the row that it inserted."""
        with self._lock, self._explained():
            return self._connection.execute(statement, values).lastrowid or 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of it or nothing. One within another is a part of that."""
        with self._lock, self._explained():
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield

    def setting(self, name: str) -> Any:
        return json.loads(self.one("SELECT value FROM settings WHERE name = ?", name) or "null")

    def set(self, name: str, value: object) -> None:
        self.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value))

    def masks(self, checksum: str) -> SettledMasks:
        return self.unpacked(self.one("SELECT content FROM masks WHERE checksum = ?", checksum) or "{}")

    def add_masks(self, masks: SettledMasks) -> None:
        self.run("INSERT OR IGNORE INTO masks VALUES (?, ?)", masks.checksum, self.packed(masks))

    def packed(self, masks: SettledMasks) -> str:
        return json.dumps(_MASKS.document(masks))

    def unpacked(self, text: str) -> SettledMasks:
        return self.parsed(_MASKS, text)

    def parsed(self, format: StoredFormat[Value], text: str) -> Value:
        return format.parse(json.loads(text), self.file)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            fix = "Check the free space and the permissions. What was saved before is whole."
            raise RatersegError(f"{self.file}: cannot be used ({error}). {fix}") from error
        except sqlite3.DatabaseError as error:
            raise RatersegError(f"{self.file}: damaged ({error}). Restore it from a copy.") from error


def is_project(folder: Path) -> bool:
    return (folder / DATABASE_NAME).is_file()
