"""Finding a file by a path that was written elsewhere: in a table, on a server or in another tool."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from raterseg.io.names import folded
from raterseg.io.sources import split_suffix

_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}-")
"""What Label Studio puts before the name of an uploaded file."""


class FileIndex:
    def __init__(self, paths: Iterable[Path]) -> None:
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in paths:
            self._by_stem[_stem(path.name)].append(path)

    def find(self, text: str) -> list[Path]:
        """The files of that name, if several then those with the most of its folders, and then with its suffix."""
        *folders, name = folded(text).replace("\\", "/").split("/")
        uploaded = name[prefix.end() :] if (prefix := _UPLOAD_PREFIX.match(name)) else name
        found = self._by_stem.get(_stem(name)) or self._by_stem.get(_stem(uploaded), [])

        def likeness(path: Path) -> tuple[int, int, bool]:
            pairs = zip(reversed(folders), reversed(path.parts[:-1]), strict=False)
            same = [wanted == folded(found) for wanted, found in pairs]
            return [*same, False].index(False), sum(same), folded(path.name).endswith(split_suffix(name)[1])

        best = max(map(likeness, found), default=None)
        return [path for path in found if likeness(path) == best]


def _stem(name: str) -> str:
    return folded(split_suffix(name)[0]).replace(" ", "_")
