"""Text files in the encodings that editors and spreadsheets use."""

import re
from pathlib import Path

from raterseg.errors import RatersegError, warn
from raterseg.io.limits import check_text_bytes
from raterseg.io.names import composed

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_SPREADSHEET_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_STRAY_CONTROLS = bytes.maketrans(b"\x0b\x0c\x1a\x1b", b"    ")
"""Pasted line and page breaks, the end-of-file mark of DOS, and escapes. To chardet, they make a short text binary."""


def read_text(path: Path, legacy: str | None = None) -> str:
    """What a person or a tool wrote, with `\\n` line ends and with accents composed, so that equal names are equal."""
    return composed(re.sub(r"\r+\n?", "\n", read_exactly(path, legacy).replace("\ufeff", "").rstrip("\x1a")))


def read_exactly(path: Path, legacy: str | None = None) -> str:
    """The file's characters. `legacy` is its encoding if it is not Unicode; by default Windows-1252, with a warning."""
    import chardet

    try:
        check_text_bytes(path, path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise RatersegError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    if content.startswith(_SPREADSHEET_SIGNATURES):
        raise RatersegError(
            f"{path}: this is a workbook or an archive, not text. Save it as 'CSV UTF-8', or unpack it."
        )
    encoding = chardet.detect(
        content.rstrip(b"\x1a").translate(_STRAY_CONTROLS),
        max_bytes=len(content) + 1,
        include_encodings=(*_UNICODE, legacy or "cp1252"),
        no_match_encoding=legacy or "cp1252",
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise RatersegError(f"{path}: this is not a text file. Give a text file saved as UTF-8.")
    if encoding == "cp1252" and not legacy:
        warn(f"{path} is not UTF-8 and was read as Windows-1252. If names look wrong, save it as UTF-8.")
    return content.decode(encoding, errors="replace")
