"""Masks and probabilities in a folder, as `predict`, `fuse` or another tool wrote them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array, Floats, Mask
from raterseg.core.errors import RatersegError, argument, counted, listed, some, warn
from raterseg.core.names import folded, natural_order, safe_names, shown_path
from raterseg.core.sources import VOLUME_SUFFIXES, UnreadableError
from raterseg.data.cases import Case
from raterseg.data.config import CONFIG_NAME, spelt_as
from raterseg.data.dataset import Dataset
from raterseg.data.masks.reader import MaskReader, size_text
from raterseg.data.matching import match_structures
from raterseg.data.outputs import CONSENSUS, INDEX_FORMAT, INDEX_NAME, PROBABILITIES, RESERVED, PredictionIndex
from raterseg.evaluation.sources.array_files import read_array
from raterseg.evaluation.sources.coding import Coding, CodingError, Labels, as_channels
from raterseg.evaluation.sources.file_index import PredictionFiles, is_array_file
from raterseg.evaluation.sources.numbering import is_numbered, with_objects
from raterseg.evaluation.sources.outputs import Outputs, given_outputs
from raterseg.io.formats import on_grid
from raterseg.io.nnunet import predicted_labels
from raterseg.io.pictures import antialiasing
from raterseg.io.pictures.labels import read_labels
from raterseg.io.segmentations.predictions import read_named_masks, unmatched_names
from raterseg.io.segmentations.reading import read_contents
from raterseg.io.volumes.files import read_grid
from raterseg.io.volumes.placing import Placement

_MOST_APART, _FEW_PIXELS = 0.05, 10
"""Probabilities belong to a mask if they give it back, but for this share of its pixels or this few."""
_FOR_CELLPOSE = " Run Cellpose with --save_tif: it writes no PNG where it finds nothing, and _seg.npy is never opened."


class UnusableProbabilitiesError(RatersegError):
    """The masks can still be scored without them."""


@dataclass(frozen=True)
class _Output:
    layers: list[PredictionFiles]
    """One for label maps, or one for each structure."""
    probabilities: PredictionFiles


class FolderSource:
    """`DIR/<stem>.png` alone, or `DIR/consensus/<stem>.png` with `DIR/<variant>/<stem>.png`."""

    def __init__(self, folder: Path, data: Dataset, labels: Labels | None = None) -> None:
        if not folder.is_dir():
            raise RatersegError(f"{folder}: no such folder. Give the folder that holds the predicted masks.")
        self.label, self.is_hard, self._reads_probabilities = shown_path(folder), True, True
        written = INDEX_FORMAT.read(folder / INDEX_NAME) if (folder / INDEX_NAME).exists() else None
        self._coding, names = _read_coding(folder, data, labels, written), written.variants if written else {}
        self._cuts = written.cuts if written and not labels else ()
        structures = self._coding.structures
        pairs = match_structures(data, structures.names)
        self.structures, self._channels = list(pairs), list(pairs.values())
        self.with_objects = with_objects(data)
        self._reader = MaskReader.for_outputs(structures)
        self._layers = list(safe_names(structures.names).values())
        self._meant = partial(spelt_as, spellings=data.spellings)
        self._lacking: dict[str, set[Path]] = defaultdict(set)
        self._other_names: set[str] = set()

        subfolders = [entry.name for entry in folder.iterdir() if entry.is_dir() and entry.name not in RESERVED]
        self._has_consensus = (folder / CONSENSUS).is_dir()
        is_flat = not self._has_consensus and (self._is_layered(folder) or _is_one_output(folder, data))
        variants = natural_order(
            name for name in subfolders if not is_flat and not PredictionFiles(folder / name, data).is_empty
        )
        self._has_consensus |= not variants
        first = [folder / CONSENSUS if (folder / CONSENSUS).is_dir() else folder] if self._has_consensus else []
        self._outputs = [self._index(output, data) for output in (*first, *(folder / name for name in variants))]
        self.variants = tuple(names.get(name, name) for name in variants)
        indexes = [index for output in self._outputs for index in output.layers]
        self._is_cellpose = any(index.is_numbered or index.has_pickles for index in indexes)
        self._is_numbered = self._is_cellpose or bool(written and written.instances)
        if not self._has_consensus:
            warn(f"{folder} has no '{CONSENSUS}' folder, so the mean of {some(variants)} stands in for it.")

    def has(self, data: Dataset) -> bool:
        return not self._not_found(data)

    def has_any(self, case: Case) -> bool:
        return any(index.find(case) for output in self._outputs for index in output.layers)

    def ignore_probabilities(self) -> None:
        self.is_hard, self._reads_probabilities = True, False

    def outputs(self, data: Dataset) -> Iterator[Outputs]:
        if problems := self._not_found(data):
            raise listed(
                f"{counted(len(problems), 'prediction')} cannot be found.",
                problems,
                "Name each mask as its image is named. Every image that is scored needs one, an empty one too. "
                f"To score only the images that have one, give {argument('partial', True)}."
                + _FOR_CELLPOSE
                * self._is_cellpose,
            )
        expects_probabilities = self._reads_probabilities and any(
            output.probabilities.arrays(case) for output in self._outputs for case in data.cases
        )
        for case in data.cases:
            read = (self._read(output, case, expects_probabilities) for output in self._outputs)
            outputs = given_outputs(read, self._channels, self._has_consensus, case.grid)
            self.is_hard &= outputs.is_hard
            yield outputs
        self._coding.warn_of_ignored_values()
        self._warn_of_lacking()

    def _warn_of_lacking(self) -> None:
        """A tool may leave out what it did not find, but it may also call it something else."""
        if not self._lacking:
            return
        found = some((f"{name} in {counted(len(paths), 'file')}" for name, paths in self._lacking.items()), 6)
        others = (
            f" If the files call it otherwise ({some(sorted(self._other_names), 6)}), "
            f"give that name under [spellings] in the data set's {CONFIG_NAME}."
        )
        warn(f"{self.label}: not in the predictions, so scored as empty: {found}.{others if self._other_names else ''}")

    def _not_found(self, data: Dataset) -> list[str]:
        return [
            f"{index.folder}: {'several files match' if found else 'nothing matches'} the image {case.name}"
            for output in self._outputs
            for index in output.layers
            for case in data.cases
            if len(found := index.find(case)) != 1
        ]

    def _is_layered(self, output: Path) -> bool:
        return len(self._layers) > 1 and all((output / layer).is_dir() for layer in self._layers)

    def _index(self, output: Path, data: Dataset) -> _Output:
        folders = [output / layer for layer in self._layers] if self._is_layered(output) else [output]
        layers, apart = (
            [PredictionFiles(folder, data) for folder in folders],
            output.parent / PROBABILITIES / output.name,
        )
        if apart.is_dir():  # where `predict` puts them
            return _Output(layers, PredictionFiles(apart, data))
        return _Output(layers, layers[0] if len(layers) == 1 else PredictionFiles(output, data))

    def _read(self, output: _Output, case: Case, expects_probabilities: bool) -> tuple[Array, Floats | None]:
        paths = [index.find(case)[0] for index in output.layers]
        if len(paths) == 1 and is_array_file(paths[0]):
            try:
                return self._coding.read(read_array(paths[0]), case.shape, bool(self.with_objects))
            except CodingError as error:
                raise RatersegError(f"{paths[0]}: {error}.") from error
        if len(paths) == 1:
            masks = self._read_masks(paths[0], None, case)
        else:
            masks = np.stack([self._read_masks(path, number, case)[0] for number, path in enumerate(paths)])
        return masks, self._read_probabilities(output, case, paths[0], masks > 0) if expects_probabilities else None

    def _read_masks(self, path: Path, structure: int | None, case: Case) -> Array:
        """The masks or numbered maps `[K, *spatial]`, or only that of the one `structure`."""
        structures = self._coding.structures
        if (
            structure is None
            and (named := read_named_masks(path, case.grid, structures.names, self._meant)) is not None
        ):
            lacking, others = unmatched_names(path, structures.names, self._meant)
            for name in lacking:
                self._lacking[name].add(path)
                self._other_names.update(others)
            return named
        if structure is None and len(structures) > 1 and not structures.labels:
            raise RatersegError(
                f"{path.parent}: needs a folder of masks for each structure: {some(self._layers, 6)}. "
                f"Or are its files label maps? {self._coding.hint}."
            )
        try:
            is_one = structure is not None or (len(structures) == 1 and not self._coding.is_declared)
            if is_one and (numbers := self._read_numbers(path, case)) is not None:
                return numbers[None]
            if structure is not None or not self._coding.is_declared:
                masks = self._reader.read_checked(on_grid(path, case.grid), structure, case.shape)
                return masks if structure is None else masks[structure, None]
            image = read_labels(on_grid(path, case.grid), known=structures.all_labels)
            if image.labels.shape != case.shape:
                raise UnreadableError(
                    path, f"is {size_text(image.labels.shape)} but its image is {size_text(case.shape)}"
                )
        except UnreadableError as error:
            has_other_values = error.cause.startswith("has the value")
            fix = (
                self._coding.hint if has_other_values else "Write predictions at the image's size, in the masks' values"
            )
            raise RatersegError(f"{error}. {fix}.") from error
        labels = antialiasing.snap(image.labels, structures.all_labels, True) if image.lossy else image.labels
        return self._coding.from_label_map(labels)

    def _read_numbers(self, path: Path, case: Case) -> Array | None:
        """None unless the file's values number objects."""
        if not (self.with_objects or self._is_numbered):
            return None
        image = read_labels(on_grid(path, case.grid))
        is_usable = image.labels.shape == case.shape and not image.lossy
        return image.labels if is_usable and (self._is_numbered or is_numbered(image.labels)) else None

    def _read_probabilities(self, output: _Output, case: Case, mask_file: Path, masks: Mask) -> Floats:
        if len(paths := output.probabilities.arrays(case)) != 1:
            problem = "several files hold probabilities" if paths else "other images have probabilities, but none are"
            raise UnusableProbabilitiesError(f"{output.probabilities.folder}: {problem} for {case.name}.")
        try:
            decided, probabilities = self._coding.from_probabilities(_placed(read_array(paths[0]), mask_file, case))
        except UnreadableError as error:
            raise UnusableProbabilitiesError(f"{error}.") from error
        except CodingError as error:
            raise UnusableProbabilitiesError(f"{paths[0]}: {error}.") from error
        if self._cuts and self._has_consensus and output is self._outputs[0] and len(self._cuts) == len(masks):
            decided = self._coding.structures.decide(probabilities, self._cuts)
        # An array says nothing of its axes or channels, so only the mask can show that they were understood.
        # The probabilities of numbered objects have gaps between them, which the masks have closed.
        differing = decided & ~masks if self._is_numbered else decided != masks
        if np.count_nonzero(differing) > max(_MOST_APART * np.count_nonzero(decided | masks), _FEW_PIXELS):
            raise UnusableProbabilitiesError(
                f"{paths[0]}: does not give the mask in {mask_file.name}. Its axes or channels are in another order, "
                "or the mask was changed afterwards."
            )
        return probabilities


def _placed(values: Array, mask_file: Path, case: Case) -> Array:
    """`[C, *spatial]` on the image's grid. Probabilities lie as the voxels of the mask file that they come with."""
    if case.grid.dimensions == 2 or not mask_file.name.lower().endswith(VOLUME_SUFFIXES) or read_contents(mask_file):
        return as_channels(values, case.shape)
    grid, placement = read_grid(mask_file), Placement(mask_file, case.grid, False, False, set())
    return np.stack([placement.place(channel, grid) for channel in as_channels(values, grid.shape)])


def _is_one_output(folder: Path, data: Dataset) -> bool:
    """Whether its subfolders, if any, mirror the images' own rather than name variants."""
    index = PredictionFiles(folder, data)
    return max(len(index.find(case)) for case in data.cases) <= 1


def _read_coding(folder: Path, data: Dataset, labels: Labels | None, written: PredictionIndex | None) -> Coding:
    """What the values stand for."""
    if labels:
        return Coding.asked(labels, data.structures)
    if written:
        return Coding(written.structures)
    values = predicted_labels(folder)
    is_named = {*map(folded, values)} & {*map(folded, data.structures.names)} and all(values.values())
    return Coding.declared(values, data.structures) if is_named else Coding(data.structures)
