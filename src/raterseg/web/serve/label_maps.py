"""Masks to and from the protocol's label maps, in which the structures are numbered from 1."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array, Mask
from raterseg.core.errors import RatersegError, some, unknown
from raterseg.core.grids import Grid, affine_from_lps
from raterseg.core.lazy import LazyMapping
from raterseg.core.sources import SLICER_SUFFIX, UnreadableError
from raterseg.data.structures import Structures
from raterseg.io.formats import write_map
from raterseg.io.on_grid import OnGrid, is_volume
from raterseg.io.pictures.labels import read_labels
from raterseg.io.segmentations.reading import read_contents
from raterseg.io.segmentations.segment import Result, Selection
from raterseg.io.segmentations.slicer_writer import write_slicer

_EXTENSIONS = (".nii.gz", ".nrrd", SLICER_SUFFIX, ".png")


def numbered(structures: Structures) -> dict[str, int]:
    return {name: number for number, name in enumerate(structures.names, 1)}


def label_file(
    masks: Mapping[str, Mask], structures: Structures, grid: Grid, extension: str | None
) -> tuple[str, bytes]:
    """A file's extension and content. Of nested structures, a label map shows the innermost.

    Masks that overlap otherwise get layers, whichever extension was asked for.
    """
    extension = extension or (".nii.gz" if grid.dimensions == 3 else ".png")
    if extension not in (possible := _EXTENSIONS[: 3 if grid.dimensions == 3 else None]):
        raise unknown("result_extension", extension, possible)
    labels = None if extension == SLICER_SUFFIX else _label_map(masks, structures)
    if labels is None:
        extension = SLICER_SUFFIX
    grid = grid if extension == ".png" else _as_volume(grid)
    with tempfile.TemporaryDirectory(prefix="raterseg-result-") as folder:
        if labels is not None and extension != ".nrrd":
            return extension, write_map(Path(folder), "label", labels.reshape(grid.shape), grid).read_bytes()
        numbers = {name: number for number, name in enumerate(masks, 1)}
        segments = LazyMapping(
            numbers, lambda name: (masks[name] if labels is None else labels == numbers[name]).reshape(grid.shape)
        )
        write_slicer(path := Path(folder, "label"), Result(segments, "raterseg serve", True), None, grid)
        return extension, path.read_bytes()


def read_masks(path: Path, numbers: Mapping[str, int], structures: Structures, grid: Grid) -> dict[str, Mask]:
    """The reverse of `label_file`, on the image's grid. A file that names its segments needs no `numbers`."""
    contents = read_contents(path)
    if contents and contents.kind != "channels":
        masks: dict[str, Mask] = {}
        for segment in contents.segments:
            drawn = OnGrid(path, _as_volume(grid), Selection(contents.kind, (segment.number,))).render() != 0
            masks[segment.name] = masks.get(segment.name, False) | drawn.reshape(grid.shape)
        return _with_inner(masks, structures)
    labels = _read_label_map(path, numbers, grid)
    present = set(np.unique(labels).tolist()) - {0}
    if len(numbers) == 1 and present == {255}:
        numbers = dict.fromkeys(numbers, 255)
    if strays := present - set(numbers.values()):
        known = some((f"{number} for {name}" for name, number in numbers.items()), 12)
        raise UnreadableError(path, f"has the value {some(sorted(strays))}. Use 0 for the background and {known}")
    return _with_inner({name: labels == number for name, number in numbers.items()}, structures)


def _read_label_map(path: Path, numbers: Mapping[str, int], grid: Grid) -> Array:
    if is_volume(path):
        # A picture has no place in space, and its viewer may have given it any.
        labels = OnGrid(path, _as_volume(grid), ignore_geometry=grid.dimensions == 2).render()
        return labels.reshape(grid.shape)
    labels = read_labels(path, known=(0, *numbers.values())).labels
    if labels.shape != grid.shape:
        raise UnreadableError(path, f"has the shape {labels.shape}. Send one of its image's shape, {grid.shape}")
    return labels


def _label_map(masks: Mapping[str, Mask], structures: Structures) -> Array | None:
    """None if it could not be read back as these masks."""
    if len(masks) > 255:
        raise RatersegError("A label map holds at most 255 structures. Ask for one, as the parameter 'label'.")
    names, inner = list(masks), [structures.names[inner] for inner, _ in structures.nested_pairs]
    labels = np.zeros(masks[names[0]].shape, np.uint8)
    for name in sorted(names, key=inner.count):
        labels[masks[name]] = names.index(name) + 1
    for name in names:
        numbers = [names.index(part) + 1 for part in (name, *_inner(name, structures)) if part in names]
        if (np.isin(labels, numbers) != masks[name]).any():
            return None
    return labels


def _inner(name: str, structures: Structures) -> list[str]:
    names = structures.names
    return [names[inner] for inner, outer in structures.nested_pairs if names[outer] == name]


def _with_inner(masks: dict[str, Mask], structures: Structures) -> dict[str, Mask]:
    return {
        name: np.any([masks[part] for part in (name, *_inner(name, structures)) if part in masks], axis=0)
        for name in masks
    }


def _as_volume(grid: Grid) -> Grid:
    """A picture where ITK, and so 3D Slicer, puts it."""
    if grid.dimensions == 3:
        return grid
    return Grid((1, *grid.shape), tuple(affine_from_lps(np.eye(3)[::-1], np.zeros(3)).ravel().tolist()))
