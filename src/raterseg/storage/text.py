"""Text files as editors, spreadsheets and tools save them."""

import re
from pathlib import Path

from raterseg.core.errors import RatersegError, warn
from raterseg.core.limits import check_text_bytes
from raterseg.core.names import composed


def read_text(path: Path) -> str:
    """With `\\n` line ends and with accents composed, so that equal names are equal."""
    import chardet

    content = read_bytes(path)
    encoding = chardet.detect(content, max_bytes=len(content) + 1)["encoding"] or "utf-8"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise RatersegError(
            f"{path}: this is not a text file. Save a workbook as 'CSV UTF-8', or unpack an archive."
        ) from error
    if not encoding.lower().startswith(("utf", "ascii")):
        warn(f"{path} is not UTF-8 and was read as {encoding}. If names look wrong, save it as UTF-8.")
    return composed(re.sub(r"\r+\n?", "\n", text.replace("\ufeff", "").rstrip("\x1a")))


def read_bytes(path: Path) -> bytes:
    try:
        check_text_bytes(path, path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise RatersegError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
