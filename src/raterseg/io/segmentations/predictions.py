"""A prediction that names its structures, such as a contouring program's structure set."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Mask
from raterseg.core.errors import some
from raterseg.core.grids import Grid
from raterseg.core.names import folded
from raterseg.core.sources import UnreadableError
from raterseg.io.dicom import files as dicom
from raterseg.io.on_grid import OnGrid
from raterseg.io.segmentations.channels import filling_channel
from raterseg.io.segmentations.dicom_seg import FlatSegments
from raterseg.io.segmentations.reading import read_contents
from raterseg.io.segmentations.segment import Contents, Selection


def read_named_masks(path: Path, grid: Grid, names: Sequence[str], meant: Callable[[str], str] = str) -> Mask | None:
    """`[K, *spatial]`, where a structure that the file lacks is empty. None for a file to be read by its values.

    `meant` gives the structure that a name in the file stands for.
    """
    contents = read_contents(path) if grid.dimensions == 3 or dicom.is_dicom(path) else None
    if not contents or not (numbers := _segments_by_name(path, contents, names, meant)):
        return None
    masks = np.zeros((len(names), *grid.shape), bool)
    for mask, found in zip(masks, numbers, strict=True):
        if found:
            selection = Selection(contents.kind, tuple(found))
            source = OnGrid(path, grid, selection) if grid.dimensions == 3 else FlatSegments(path, selection, "")
            if (pixels := source.render()).shape != grid.shape:
                raise UnreadableError(path, "is not of its image's size")
            mask[pixels != 0] = True
    return masks


def unmatched_names(path: Path, names: Sequence[str], meant: Callable[[str], str]) -> tuple[list[str], list[str]]:
    """The structures that a file of named masks lacks, and its names that stand for no structure."""
    contents = read_contents(path)
    assert contents
    numbers = _segments_by_name(path, contents, names, meant)
    used = {number for found in numbers for number in found}
    lacking = [name for name, found in zip(names, numbers, strict=True) if not found]
    return lacking, [segment.name for segment in contents.segments if segment.number not in used]


def _segments_by_name(
    path: Path, contents: Contents, names: Sequence[str], meant: Callable[[str], str]
) -> list[list[int]]:
    """The numbers of each structure's segments. Channels have no names, and go by their order."""
    segments = contents.segments
    spelt = {segment.number: {folded(segment.name), folded(meant(segment.name))} for segment in segments}
    numbers = [[number for number, found in spelt.items() if folded(name) in found] for name in names]
    if any(numbers):
        return numbers
    if contents.kind == "channels" and len(segments) == len(names) + 1:
        background = filling_channel(path)
        segments = tuple(segment for segment in segments if segment.name != background)
    if len(segments) == len(names) and (len(names) == 1 or contents.kind == "channels"):
        return [[segment.number] for segment in segments]
    if contents.kind == "seg.nrrd" and all(segment.value for segment in segments):
        return []
    found = some((segment.name for segment in segments), 6) or "none"
    raise UnreadableError(path, f"its structures ({found}) are not the masks' ({some(names, 6)}). Name them alike")
