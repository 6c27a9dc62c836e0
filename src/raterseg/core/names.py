"""File names: finding the ones people mean, and making safe ones from their text."""

import os
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from raterseg.core.sources import split_suffix

_ROOT = re.compile(r"""(?<![^\s'"(\[,;=])(?:/|\\\\|[A-Za-z]:[/\\])""")
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", ".ds_store", "__macosx"}
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_LONGEST_NAME = 60


def is_system_file(name: str) -> bool:
    """Whether an operating system left this file behind."""
    return name.casefold() in _SYSTEM_FILES or name.startswith("._")


def composed(name: str) -> str:
    """Equal for names that differ only in how their accents are encoded, as a Mac's file names do from typed ones."""
    return unicodedata.normalize("NFC", name)


def folded(name: str) -> str:
    """Equal also for names that differ in case."""
    return composed(name).casefold()


def respelt(names: Iterable[str], known: Collection[str]) -> list[str]:
    """Each name as `known` encodes its accents, or as it is."""
    spellings = {composed(name): name for name in known} | {name: name for name in known}
    return [spellings.get(name) or spellings.get(composed(name), name) for name in names]


def first_spellings(names: Iterable[str]) -> dict[str, str]:
    """From each name to the first that differs from it only in case."""
    first: dict[str, str] = {}
    return {name: first.setdefault(folded(name), name) for name in names}


class PathFinder:
    """Finds files whose paths were written on another operating system."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, text: str) -> Path:
        """The file that `text` names; the path as written if there is none, or more than one."""
        written = Path(os.path.normpath(self._root / os.path.expanduser(text.replace("\\", "/"))))  # noqa: PTH111
        try:
            return self._respelt(written)
        except (OSError, ValueError):
            return written

    def _respelt(self, path: Path) -> Path:
        if path.exists() or path.parent == path:
            return path
        parent = self._respelt(path.parent)
        if parent not in self._listings:
            listing: dict[str, list[str]] = {}
            for entry in parent.iterdir():
                listing.setdefault(folded(entry.name), []).append(entry.name)
            self._listings[parent] = listing
        matches = self._listings[parent].get(folded(path.name), [])
        return parent / (matches[0] if len(matches) == 1 else path.name)


def safe_names(names: Iterable[str], reserved: Iterable[str] = ()) -> dict[str, str]:
    """A distinct folder name for each text, valid on Windows, macOS and Linux."""
    taken = {folded(name) for name in reserved}
    encoding = sys.getfilesystemencoding()  # which, under some locales, cannot spell every name
    spelt = {name: name.encode(encoding, "replace").decode(encoding) for name in names}
    cleaned = {name: re.sub(r"[^\w.\- ]", "_", text)[:_LONGEST_NAME].strip(". ") or "_" for name, text in spelt.items()}
    result = {}
    # Names that are fine as they are choose first, so that they keep their spelling.
    for name in sorted(cleaned, key=lambda name: cleaned[name] != name):
        base = f"_{cleaned[name]}" if _WINDOWS_DEVICE.fullmatch(cleaned[name]) else cleaned[name]
        result[name] = _first_free(base, taken)
    return {name: result[name] for name in cleaned}


def result_names(paths: Sequence[Path], root: Path | None = None) -> list[str]:
    """A distinct name for each file: its path below `root` (by default the shared folder), less the suffix.

    Files that differ only in their suffix keep it: `a.png` and `a.jpg` become `a_png` and `a_jpg`.
    """
    try:
        root = root or Path(os.path.commonpath([path.parent for path in paths]))
        relative = [path.relative_to(root) for path in paths]
    except ValueError:  # on several drives
        relative = [path.relative_to(path.anchor) for path in paths]
    parts = [split_suffix(path.as_posix()) for path in relative]
    uses = Counter(folded(stem) for stem, _ in parts)
    taken = {stem for stem, count in uses.items() if count == 1}
    return [
        stem if uses[folded(stem)] == 1 else _first_free(stem + suffix.replace(".", "_"), taken)
        for stem, suffix in parts
    ]


def original_name(result_name: str, path: Path) -> str:
    """The file's own name, under the folders of its result's."""
    return "/".join([*result_name.split("/")[:-1], path.name])


def _first_free(base: str, taken: set[str]) -> str:
    name, number = base, 1
    while folded(name) in taken:
        number += 1
        name = f"{base}-{number}"
    taken.add(folded(name))
    return name


def natural_order(names: Iterable[str]) -> list[str]:
    """`rater2` before `rater10`."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda m: m[0].zfill(12), name.casefold()), name))


def without_folders(text: str) -> str:
    """For a text that gets shared: with each absolute path cut to its last folder and its name."""
    for start in reversed([match.start() for match in _ROOT.finditer(text)]):
        # A folder's name can have spaces, so only the disk knows where the path ends.
        ends = [start + match.start() for match in re.finditer(r"[/\\]", text[start:])]
        if folders := [end for end in ends[1:] if os.path.isdir(text[start:end])]:  # noqa: PTH112  (never raises)
            text = text[:start] + Path(text[start : folders[-1]]).name + text[folders[-1] :]
    return text


def shown_path(path: str | os.PathLike[str]) -> str:
    """For a file that gets shared: a relative path as it was typed, and only the end of an absolute one."""
    given = Path(path)
    return Path(*given.parts[-2 if given.is_file() else -1 :]).as_posix() if given.is_absolute() else given.as_posix()
