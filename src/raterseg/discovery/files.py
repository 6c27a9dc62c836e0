"""Finding a file by a path that was written elsewhere: in a table, on a server or in another tool."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from raterseg.core.names import folded
from raterseg.core.sources import split_suffix

_UPLOAD_PREFIX = re.compile(r"^([0-9a-f]{8}__)?([0-9a-f]{8}-)?")
"""What Label Studio puts before a file's name: the first when it exports the file, the second when it is uploaded."""
_UPLOAD_ENDING = re.compile(r"_(?![A-Z]?[a-z]*\d*$)[A-Za-z0-9]{7}$")
"""The random letters that its older versions add to a name that is taken."""


class FileIndex:
    def __init__(self, paths: Iterable[Path]) -> None:
        self._files: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        """By a way to spell the name, that spelling, and any number of the folders above, nearest first."""
        for path in paths:
            stem, folders = split_suffix(path.name)[0], [folded(part) for part in path.parts[-2::-1]]
            for key in (("plain", folded(stem)), ("uploaded", _as_uploaded(stem))):
                for depth in range(len(folders) + 1):
                    self._files[*key, *folders[:depth]].append(path)
        self._found: dict[str, list[Path]] = {}

    def find(self, text: str) -> list[Path]:
        """The files of that name, if several then those with the most of its folders, and then with its suffix."""
        if text not in self._found:
            folders, name = folders_and_name(text)
            key = next((key for key in _spellings(text, split_suffix(name)[0]) if key in self._files), ())
            for folder in map(folded, reversed(folders)):
                if (*key, folder) not in self._files:
                    break
                key = (*key, folder)
            found = self._files.get(key, [])
            best = max((likeness(text, path) for path in found), default=None) if found[1:] else None
            self._found[text] = [path for path in found if best is None or likeness(text, path) == best]
        return self._found[text]


def folders_and_name(text: str) -> tuple[list[str], str]:
    *folders, name = text.replace("\\", "/").split("/")
    return [folder for folder in folders if folder not in ("", ".", "..")], name


def likeness(text: str, path: Path) -> tuple[int, int, bool, bool]:
    """How many folders agree from the end on, how many in all, whether the suffix does, and the whole name."""
    folders, name = folders_and_name(text)
    pairs = zip(reversed(folders), reversed(path.parts[:-1]), strict=False)
    same = [folded(wanted) == folded(found) for wanted, found in pairs]
    has_suffix = folded(path.name).endswith(folded(split_suffix(name)[1]))
    return [*same, False].index(False), sum(same), has_suffix, path.name == name


def is_file(path: Path) -> bool:
    """False too for a name that this system cannot have, where `Path.is_file` raises."""
    return os.path.isfile(path)  # noqa: PTH113


def is_upload(text: str) -> bool:
    """Whether Label Studio chose this path, so that its folders say nothing of the image."""
    folders, name = folders_and_name(text)
    return "upload" in folders[-2:] or name != without_upload_prefix(name)


def without_upload_prefix(name: str) -> str:
    return _UPLOAD_PREFIX.sub("", name)


def _spellings(text: str, stem: str) -> list[tuple[str, ...]]:
    """The likeliest first. An upload's name has lost letters, so `a_b` is no nearer to `a_b` than to `a b`."""
    plain = without_upload_prefix(stem)
    shorter = [_UPLOAD_ENDING.sub("", plain)] * is_upload(text)
    return [("plain", folded(stem)), *(("uploaded", _as_uploaded(name)) for name in (plain, *shorter))]


def _as_uploaded(stem: str) -> str:
    """By Django's rule for file names, which Label Studio follows."""
    return re.sub(r"[^-\w.]", "", folded(stem).strip().replace(" ", "_"))
