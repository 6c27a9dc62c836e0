"""Text files in the encodings that editors and spreadsheets use."""

import codecs
import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from raterseg.errors import RatersegError, warn
from raterseg.io.limits import check_text_bytes

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SPREADSHEET_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_text(path: Path, legacy: str | None = None) -> str:
    """The file's text, with `\\n` line ends and composed accents. `legacy` is its encoding if it is not Unicode."""
    try:
        check_text_bytes(path, path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise RatersegError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    if content.startswith(_SPREADSHEET_SIGNATURES):
        raise RatersegError(
            f"{path}: this is a workbook or an archive, not text. Save it as 'CSV UTF-8', or unpack it."
        )
    text = _decode(content, path, legacy)
    if "\0" in text:
        raise RatersegError(f"{path}: this is not a text file. Give a text file saved as UTF-8.")
    text = text.replace("\ufeff", "").rstrip("\x1a")
    return unicodedata.normalize("NFC", re.sub(r"\r+\n?", "\n", text))


def read_versioned_json(path: Path, newest: int) -> dict[str, Any]:
    """A JSON file that raterseg wrote, unless its format is newer than this release knows."""
    try:
        document = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise RatersegError(f"{path}: damaged at line {error.lineno} ({error.msg}). Restore it from a copy.") from error
    version = document.get("format_version") if isinstance(document, dict) else None
    check_version(path, version, newest)
    return document


@contextmanager
def stored_fields(path: Path, fix: str = "Restore it from a copy.") -> Iterator[None]:
    """Around the unpacking of a file that raterseg wrote, where a missing or mistyped field means damage."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise RatersegError(f"{path}: damaged ({cause}). {fix}") from error


def check_version(path: Path, version: object, newest: int) -> None:
    if type(version) is not int or version < 1:
        raise RatersegError(f"{path}: has no valid format_version. It should be a whole number, such as {newest}.")
    if version > newest:
        raise RatersegError(
            f"{path}: has format version {version}, and this raterseg reads up to {newest}. Upgrade raterseg."
        )


def _decode(content: bytes, path: Path, legacy: str | None) -> str:
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in content[:2]:
        encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
    try:
        return content.decode(encoding)
    except UnicodeDecodeError:
        if b"\0" not in content and not legacy:
            warn(f"{path} is not UTF-8 and was read as Windows-1252. If names look wrong, save it as UTF-8.")
        return content.decode(legacy or "cp1252", errors="replace")
