"""Which of a folder's files belongs to which image."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from raterseg.core.names import folded
from raterseg.core.sources import split_suffix
from raterseg.data.cases import Case
from raterseg.data.dataset import Dataset
from raterseg.evaluation.sources.array_files import ARRAY_SUFFIXES
from raterseg.io.listing import list_folder
from raterseg.io.nnunet import identifier

_CELLPOSE = re.compile(r"_cp_masks(_[^/]*)?$")


class PredictionFiles:
    def __init__(self, folder: Path, data: Dataset) -> None:
        self.folder = folder
        listing, names = list_folder(folder), {folded(case.name) for case in data.cases}
        # Cellpose writes beside the images, and may write one mask as both PNG and TIFF.
        numbered = {path.with_suffix(""): path for path in listing.pictures if _CELLPOSE.search(path.stem)}
        self.is_numbered = bool(numbered)
        self.has_pickles = any(path.name.endswith("_seg.npy") for path in listing.others)
        self._masks = self._by_image(numbered.values() or listing.pictures, names)
        self._arrays = self._by_image((path for path in listing.others if is_array_file(path)), names)
        self.is_empty = not (listing.pictures or self._arrays)

    def find(self, case: Case) -> list[Path]:
        """Its mask files. In a folder without any, its array files."""
        return (self._masks or self._arrays).get(folded(case.name), [])

    def arrays(self, case: Case) -> list[Path]:
        return self._arrays.get(folded(case.name), [])

    def _by_image(self, paths: Iterable[Path], names: set[str]) -> dict[str, list[Path]]:
        exact, loose, aliases = defaultdict(list), defaultdict(list), defaultdict(set)
        by_folder, in_folder = defaultdict(list), defaultdict(list)
        for name in names:
            in_folder[name.rpartition("/")[0]].append(name)
            # nnU-Net names a prediction without the number of the image's channel.
            for alias in (*_endings(name), *_endings(name.removesuffix("_0000")), identifier(name)):
                aliases[alias].add(name)
        for path in paths:
            stem = _CELLPOSE.sub("", folded(_stem(path.relative_to(self.folder).as_posix())))
            endings = _endings(stem)
            # The predictions may have been made from a folder above the images' shared one, or below it.
            if stem in names:
                exact[stem].append(path)
            elif above := next((ending for ending in endings if ending in names), None):
                loose[above].append(path)
            elif len(meant := aliases.get(stem) or _flattened(endings[-1], aliases)) == 1:
                loose[min(meant)].append(path)
            elif len(in_folder.get(stem, ())) == 1:  # `case1.nii.gz` for `case1/ct.nii.gz`
                by_folder[in_folder[stem][0]].append(path)
        return by_folder | loose | exact


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in ARRAY_SUFFIXES


def _flattened(file: str, aliases: dict[str, set[str]]) -> set[str]:
    """The images that nnU-Net knows by this name, whichever fold's folder the file is in."""
    return {name for name in aliases.get(file, ()) if file in (identifier(name), name.removesuffix("_0000"))}


def _stem(name: str) -> str:
    if name.lower().endswith(".seg.nrrd"):
        return name[: -len(".seg.nrrd")]
    return name.rpartition(".")[0] if name.lower().endswith(ARRAY_SUFFIXES) else split_suffix(name)[0]


def _endings(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
