"""A prediction that names its structures, such as a contouring program's structure set."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from raterseg.arrays import Mask
from raterseg.errors import some
from raterseg.io import dicom
from raterseg.io.grids import Grid
from raterseg.io.names import folded
from raterseg.io.segmentations.channels import filling_channel
from raterseg.io.segmentations.dicom_seg import FlatSegments
from raterseg.io.segmentations.reading import read_contents
from raterseg.io.segmentations.segment import Contents, Selection
from raterseg.io.sources import UnreadableError
from raterseg.io.volumes import OnGrid


def read_named_masks(path: Path, grid: Grid, names: Sequence[str]) -> Mask | None:
    """`[K, *spatial]`, where a structure that the file lacks is empty. None for a file to be read by its values."""
    contents = read_contents(path) if grid.dimensions == 3 or dicom.is_dicom(path) else None
    if not contents or not (numbers := _segments_by_name(path, contents, names)):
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


def _segments_by_name(path: Path, contents: Contents, names: Sequence[str]) -> list[list[int]]:
    """The numbers of each structure's segments. Channels have no names, and go by their order."""
    segments = contents.segments
    numbers = [[segment.number for segment in segments if folded(segment.name) == folded(name)] for name in names]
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
