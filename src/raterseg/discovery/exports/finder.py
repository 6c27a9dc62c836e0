"""The files that an export's entry may mean."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

from raterseg.core.names import folded
from raterseg.data.words import MASK_WORDS, are_apart, is_rater_like, split_in, without_numbers, words
from raterseg.discovery.files import FileIndex, folders_and_name, is_upload
from raterseg.discovery.folders.roles import sure_masks
from raterseg.discovery.layout import Layout
from raterseg.io.tools.drawing import Drawing
from raterseg.io.tools.exports import Export


class ImageFinder:
    def __init__(self, layout: Layout, images: Sequence[Path]) -> None:
        self._layout, self._index = layout, FileIndex(images)
        folders = {folder for parent in {path.parent for path in images} for folder in (parent, *parent.parents)}
        self._folders = {(folder.parent, folded(folder.name)) for folder in folders}
        self._rivals: dict[str, dict[Path | str, list[Path]]] = {}
        self._folders_above: dict[Path, tuple[str, ...]] = {}
        self.checksums: dict[Path, str] = {}

    def find(self, export: Export, drawing: Drawing, address: str, listed: Collection[str] = ()) -> list[Path]:
        """One file, none, or several that nothing tells apart. `listed` are the folders that the export knows."""
        found = self._index.find(text := f"{drawing.subset}/{address}")
        if len(found) > 1:
            if text not in self._rivals:
                self._rivals[text] = self._by_folder(found)
            hints: list[Path | str] = [
                folded(drawing.task or ""),
                folded(drawing.rater or ""),
                *export.path.parents,
                "/",
            ]
            found = next(filter(None, map(self._rivals[text].get, hints)))
            if len(found) > 1 and (split := split_in([drawing.subset]) or split_in([export.path.stem])):
                found = [path for path in found if split_in(self._above(path)) == split] or found
        return [
            path
            for path in found
            if (is_upload(address) or not self._is_elsewhere(address, path, listed))
            and not self._is_anothers(export, drawing, path, listed)
            and not self._is_mask(export, path)
        ]

    def checksum(self, path: Path) -> str:
        if path not in self.checksums:
            try:
                with path.open("rb") as file:
                    self.checksums[path] = hashlib.file_digest(file, "sha256").hexdigest()
            except OSError:  # reported when the image is read
                self.checksums[path] = str(path)
        return self.checksums[path]

    @cached_property
    def masks(self) -> set[Path]:
        return sure_masks(self._layout.listing)

    def _above(self, path: Path) -> tuple[str, ...]:
        if path not in self._folders_above:
            self._folders_above[path] = tuple(self._layout.listing.relative(path).split("/")[:-1])
        return self._folders_above[path]

    def _is_anothers(self, export: Export, drawing: Drawing, path: Path, listed: Collection[str]) -> bool:
        """Whether the file lies with another patient or split than the export does, or in another of its subsets."""
        above = self._above(path)
        if not above or ".." in self._above(export.path):
            return False
        if are_apart((drawing.subset,), above[-1:]) and folded(above[-1]) in listed:
            return True
        home = self._above(export.path)
        return are_apart(home, above) and not are_apart(home, tuple(folders_and_name(drawing.image)[0]))

    def _is_mask(self, export: Export, path: Path) -> bool:
        """A mask often has the name of its image, and must not stand in for one that is missing."""
        if not any(map(_holds_masks, self._above(path)[-2:])) or path.parent == export.path.parent:
            return False
        return path in self.masks

    def _by_folder(self, found: list[Path]) -> dict[Path | str, list[Path]]:
        """Files of one name, by the path and the name of each folder that they are in. `/` has them all."""
        found = [path for path in found if path not in self.masks] or found
        if len({self.checksum(path) for path in found}) == 1:
            self._layout.leave_out(found[1:], f"a copy of {self._layout.listing.relative(found[0])}")
            found = found[:1]
        inside: dict[Path | str, list[Path]] = defaultdict(list)
        for path in found:
            names = map(folded, self._layout.listing.relative(path).split("/")[:-1])
            for folder in set[Path | str]([*path.parents, *names, "/"]):
                inside[folder].append(path)
        return dict(inside)

    def _is_elsewhere(self, address: str, path: Path, listed: Collection[str]) -> bool:
        """Whether the address names another folder of this study, and not the same folder on another machine."""
        pairs = zip(map(folded, reversed(folders_and_name(address)[0])), path.parents, strict=False)
        wanted, folder = next((pair for pair in pairs if pair[0] != folded(pair[1].name)), ("", path))
        if not wanted or not folder.is_relative_to(self._layout.root) or is_rater_like(wanted):
            return False
        found = folded(folder.name)
        return (
            without_numbers(wanted) == without_numbers(found)
            or are_apart((wanted,), (found,))
            or (folder.parent, wanted) in self._folders
            or (found in listed and found not in map(folded, folders_and_name(address)[0]))
        )


def _holds_masks(folder: str) -> bool:
    return not MASK_WORDS.isdisjoint(words(folder))
