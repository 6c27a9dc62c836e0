"""Writing results without losing anything."""

import json
import math
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from raterseg.core.errors import RatersegError
from raterseg.core.names import is_system_file

_LOCK = ".writing"


def check_output_folder(folder: Path) -> None:
    """Refuse a folder that holds something or cannot be made. Nothing is created."""
    names = (entry.name for entry in folder.iterdir()) if folder.is_dir() else ()
    if not all(is_system_file(name) or name.startswith(_LOCK) for name in names):
        raise RatersegError(f"{folder}: the output folder already holds files. Choose a new folder, or empty this one.")
    _check_writable(folder)


@contextmanager
def sole_writer(folder: Path, shard: tuple[int, int] = (1, 1)) -> Iterator[None]:
    """Keep any other run out of the folder, or out of this share of it. A killed run's lock ends with it."""
    from filelock import FileLock, Timeout  # slow to import, and reading a data set needs no lock

    _check_writable(folder)
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    lock = FileLock(folder / (_LOCK if shard[1] == 1 else f"{_LOCK}-{shard[0]}-of-{shard[1]}"))
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise RatersegError(f"{folder}: another run is writing there. Wait for it, or choose a new folder.") from error
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):  # a run that wrote nothing leaves nothing
            Path(lock.lock_file).unlink(missing_ok=True)
            for path in made:
                path.rmdir()


def _check_writable(folder: Path) -> None:
    if not folder.is_dir() and (folder.exists() or folder.is_symlink()):
        raise RatersegError(f"{folder}: the output must be a folder, and this is a file. Choose another name.")
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise RatersegError(f"{folder}: {nearest} is not a folder that you can write to. Choose another place.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path that becomes `path` only once it is written whole."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise _unwritable(path, error) from error
    except UnicodeEncodeError as error:
        raise RatersegError(f"{path}: this system's locale cannot spell that name. Set PYTHONUTF8=1.") from error
    finally:
        if temporary.exists():
            temporary.unlink()


def remove_leftovers(folder: Path, below_too: bool = False) -> None:
    """Delete the temporary files of a writer that was killed."""
    for path in (folder.rglob if below_too else folder.glob)(f".{'[0-9a-f]' * 32}.part"):
        path.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes, durable: bool = False) -> None:
    """A `durable` file reaches the disk before it replaces the old one, so that a power cut leaves one of them."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def append_line(path: Path, line: str) -> None:
    try:
        with path.open("a", encoding="utf-8") as file:
            file.write(line + "\n")
    except OSError as error:
        raise _unwritable(path, error) from error


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, document: dict[str, Any], indent: int | None = 1, durable: bool = False) -> None:
    text = json.dumps(_strict(document), indent=indent, ensure_ascii=False, allow_nan=False)
    write_bytes(path, f"{text}\n".encode(), durable)


def _unwritable(path: Path, error: OSError) -> RatersegError:
    cause = error.strerror or error
    return RatersegError(f"{path}: cannot be written ({cause}). Check the free space and the permissions.")


def _strict(value: Any) -> Any:
    """JSON has no NaN, so an undefined figure becomes null."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if hasattr(value, "tolist"):
        return _strict(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
