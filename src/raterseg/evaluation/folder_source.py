"""Masks in a folder, as `predict`, `fuse` or another tool wrote them."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from raterseg.arrays import Mask
from raterseg.data.dataset import Case, Dataset, natural_order
from raterseg.data.masks import MaskReader
from raterseg.data.matching import match_structures
from raterseg.data.outputs import CONSENSUS, INDEX_FORMAT, INDEX_NAME, RESERVED
from raterseg.data.structures import Structures
from raterseg.errors import RatersegError, argument, counted, listed, some, warn
from raterseg.evaluation.outputs import Outputs
from raterseg.io.formats import on_grid
from raterseg.io.listing import list_folder
from raterseg.io.names import folded, safe_names
from raterseg.io.sources import UnreadableError, split_suffix


class FolderSource:
    """`DIR/<stem>.png` alone, or `DIR/consensus/<stem>.png` with `DIR/<variant>/<stem>.png`."""

    def __init__(self, folder: Path, data: Dataset) -> None:
        if not folder.is_dir():
            raise RatersegError(f"{folder}: no such folder. Give the folder that holds the predicted masks.")
        self.label = str(folder)
        self._all_names = {folded(case.name) for case in data.cases}
        structures, names = _read_index(folder, data)
        pairs = match_structures(data, structures.names)
        self.structures, self._channels = list(pairs), list(pairs.values())
        self._reader = MaskReader.for_outputs(structures)
        self._layers = list(safe_names(structures.names).values())

        subfolders = [entry.name for entry in folder.iterdir() if entry.is_dir() and entry.name not in RESERVED]
        self._has_consensus = (folder / CONSENSUS).is_dir()
        is_flat = not self._has_consensus and (self._is_layered(folder) or self._is_one_output(folder, data))
        variants = [] if is_flat else natural_order(name for name in subfolders if list_folder(folder / name).pictures)
        self._has_consensus |= not variants
        first = [folder / CONSENSUS if (folder / CONSENSUS).is_dir() else folder] if self._has_consensus else []
        self._indexes = [self._index_output(output) for output in (*first, *(folder / name for name in variants))]
        self.variants = tuple(names.get(name, name) for name in variants)
        if not self._has_consensus:
            warn(f"{folder} has no '{CONSENSUS}' folder, so the mean of {some(variants)} stands in for it.")

    def has(self, data: Dataset) -> bool:
        return all(len(index.find(case)) == 1 for output in self._indexes for index in output for case in data.cases)

    def outputs(self, data: Dataset) -> Iterator[Outputs]:
        problems = [
            f"{index.folder}: {'several files match' if found else 'nothing matches'} the image {case.name}"
            for output in self._indexes
            for index in output
            for case in data.cases
            if len(found := index.find(case)) != 1
        ]
        if problems:
            raise listed(
                f"{counted(len(problems), 'prediction')} cannot be found.",
                problems,
                f"Name each mask as its image is named (an empty mask too), or pick images with {argument('split')}.",
            )
        for case in data.cases:
            masks = np.stack([self._read(output, case) for output in self._indexes])[:, self._channels]
            if self._has_consensus:
                yield Outputs(masks, masks.__getitem__)
            else:
                mean = masks.mean(axis=0)
                yield Outputs(np.concatenate([mean[None] > 0.5, masks]), [mean, *masks].__getitem__)

    def _is_layered(self, output: Path) -> bool:
        return len(self._layers) > 1 and all((output / layer).is_dir() for layer in self._layers)

    def _is_one_output(self, folder: Path, data: Dataset) -> bool:
        """Whether its subfolders, if any, mirror the images' own rather than name variants."""
        index = _Index(folder, self._all_names)
        return max(len(index.find(case)) for case in data.cases) <= 1

    def _index_output(self, output: Path) -> list["_Index"]:
        folders = [output / layer for layer in self._layers] if self._is_layered(output) else [output]
        if len(folders) < len(self._layers) and not self._reader.structures.labels:
            raise RatersegError(f"{output}: needs a folder of masks for each structure: {some(self._layers, 6)}.")
        return [_Index(folder, self._all_names) for folder in folders]

    def _read(self, output: list["_Index"], case: Case) -> Mask:
        paths = (index.find(case)[0] for index in output)
        sources = [on_grid(path, case.grid) for path in paths]
        try:
            if len(sources) == 1:
                return self._reader.read_checked(sources[0], None, case.shape)
            return np.stack([self._reader.read_checked(source, k, case.shape)[k] for k, source in enumerate(sources)])
        except UnreadableError as error:
            raise RatersegError(f"{error}. Write predictions at the image's size, in the masks' values.") from error


class _Index:
    """The pictures of a folder, by the image that each belongs to."""

    def __init__(self, folder: Path, image_names: set[str]) -> None:
        self.folder = folder
        self._exact: dict[str, list[Path]] = defaultdict(list)
        self._loose: dict[str, list[Path]] = defaultdict(list)
        endings: dict[str, list[str]] = defaultdict(list)
        for name in image_names:
            for ending in _endings(name):
                endings[ending].append(name)
        for path in list_folder(folder).pictures:
            stem = folded(split_suffix(path.relative_to(folder).as_posix())[0])
            # The predictions may have been made from a folder above the images' shared one, or below it.
            if stem in image_names:
                self._exact[stem].append(path)
            elif above := next((ending for ending in _endings(stem) if ending in image_names), None):
                self._loose[above].append(path)
            elif len(endings.get(stem, ())) == 1:
                self._loose[endings[stem][0]].append(path)

    def find(self, case: Case) -> list[Path]:
        return self._exact.get(folded(case.name)) or self._loose.get(folded(case.name), [])


def _endings(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _read_index(folder: Path, data: Dataset) -> tuple[Structures, dict[str, str]]:
    """The structures and each subfolder's variant, where raterseg wrote the folder."""
    path = folder / INDEX_NAME
    if not path.exists():
        return data.structures, {}
    index = INDEX_FORMAT.read(path)
    return index.structures, index.variants
