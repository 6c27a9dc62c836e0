"""The JSON files that raterseg reads back. Each has a typed schema, a version, and migrations from the older ones."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from raterseg.core.errors import RatersegError
from raterseg.storage.output import write_json
from raterseg.storage.text import read_bytes

Schema = TypeVar("Schema")
Document = dict[str, Any]


@dataclass(frozen=True)
class StoredFormat(Generic[Schema]):
    schema: type[Schema]
    """A dataclass, which pydantic fills and checks."""
    migrations: tuple[Callable[[Document], Document], ...] = ()
    """From version 1 to 2, from 2 to 3, and so on."""
    fix: str = "Restore it from a copy."

    def read(self, path: Path) -> Schema:
        return self.parse(read_document(path), path)

    def write(self, path: Path, value: Schema, indent: int | None = 1, durable: bool = False) -> None:
        write_json(path, self.document(value), indent, durable)

    def document(self, value: Schema) -> Document:
        return {"format_version": 1 + len(self.migrations), **as_plain(value)}

    def parse(self, document: Document, path: Path) -> Schema:
        from pydantic import ValidationError

        version = check_version(path, document.get("format_version"), 1 + len(self.migrations))
        try:
            for migrate in self.migrations[version - 1 :]:
                document = migrate(document)
            return _adapter(cast(Any, self.schema)).validate_python(document)
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}".lstrip(": ")
        except (LookupError, TypeError, ValueError, AttributeError) as error:  # a migration met the damage first
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise RatersegError(f"{path}: damaged ({cause}). {self.fix}")


def as_plain(value: Any) -> Any:
    """A dataclass as the dicts and lists that its file holds."""
    return _adapter(value.__class__).dump_python(value, mode="json", warnings=False)


def read_document(path: Path) -> Document:
    try:
        document = json.loads(read_bytes(path))
    except json.JSONDecodeError as error:
        raise RatersegError(f"{path}: damaged at line {error.lineno} ({error.msg}). Restore it from a copy.") from error
    except UnicodeDecodeError as error:
        raise RatersegError(f"{path}: damaged ({error.reason}). Restore it from a copy.") from error
    return document if isinstance(document, dict) else {}


def check_version(path: Path, version: object, newest: int) -> int:
    if type(version) is not int or version < 1:
        raise RatersegError(f"{path}: has no valid format_version. It should be a whole number, such as {newest}.")
    if version > newest:
        raise RatersegError(
            f"{path}: has format version {version}, and this raterseg reads up to {newest}. Upgrade raterseg."
        )
    return version


@cache
def _adapter(schema: Any) -> Any:
    from pydantic import TypeAdapter  # slow to import, and an audit reads nothing back

    return TypeAdapter(schema)
