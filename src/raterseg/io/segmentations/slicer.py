"""Reading 3D Slicer's `.seg.nrrd`: layers of labels, with the segments named in the header."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array
from raterseg.core.errors import some
from raterseg.core.image import Image
from raterseg.core.sources import UnreadableError
from raterseg.io.segmentations.segment import Segment, Selection, keeping_last
from raterseg.io.volumes.files import read_channels, read_fields, read_grid
from raterseg.io.volumes.placing import Placement

_SEGMENT_FIELD = re.compile(r"Segment(\d+)_(ID|Name)")


@dataclass(frozen=True)
class _Entry:
    name: str
    layer: int
    value: int


def is_segmentation(path: Path, fields: Mapping[str, str]) -> bool:
    """Whether it names its segments, or is the single voxel that Slicer saves when it has none."""
    is_slicers = any(key.startswith("Segmentation_") for key in fields)
    return any(map(_SEGMENT_FIELD.fullmatch, fields)) or (is_slicers and max(read_grid(path).shape) == 1)


def list_segments(path: Path, layers: int, fields: Mapping[str, str]) -> tuple[Segment, ...]:
    entries = _entries(path, layers, fields).items()
    return tuple(Segment(number, entry.name, entry.value if layers == 1 else None) for number, entry in entries)


def read_segments(selection: Selection, placement: Placement) -> Array:
    volume, entries = _read_layers(placement.path)
    voxels = np.zeros(volume.grid.shape, np.uint8)
    for number in selection.numbers if entries else ():
        entry = entries[number]
        layer = volume.values[entry.layer]
        is_alone = sum(other.layer == entry.layer for other in entries.values()) == 1
        voxels |= layer != 0 if is_alone else layer == entry.value
    return placement.place(voxels, volume.grid)


def _entries(path: Path, layers: int, fields: Mapping[str, str]) -> dict[int, _Entry]:
    entries = {}
    for number in sorted({int(match[1]) for key in fields if (match := _SEGMENT_FIELD.fullmatch(key))}):
        name, key, layer, value = (
            fields.get(f"Segment{number}_{field}", "").strip() for field in ("Name", "ID", "Layer", "LabelValue")
        )
        name = (name or key or f"Segment_{number + 1}").encode(errors="surrogateescape").decode(errors="replace")
        # Before version 4.11, each segment had a layer to itself, and the header did not say so.
        layer, value = layer or str(number * (layers > 1)), value or "1"
        if not (layer.isdecimal() and value.isdecimal() and 0 < int(value) < 1 << 16):
            raise UnreadableError(path, f"the layer or label of '{name}' is not valid. Save it again in Slicer")
        entries[number] = _Entry(name, int(layer), int(value))
    return entries


@keeping_last
def _read_layers(path: Path) -> tuple[Image, dict[int, _Entry]]:
    volume, entries = read_channels(path), _entries(path, *read_fields(path))
    if volume.values[0].size == 1 and (volume.grid.is_unplaced or not volume.values.any()):  # how Slicer saves nothing
        return volume, {}
    if len({(entry.layer, entry.value) for entry in entries.values()}) < len(entries):
        raise UnreadableError(path, "its header gives two segments the same layer and label. Save it again in Slicer")
    if lost := [entry.name for entry in entries.values() if entry.layer >= len(volume.values)]:
        raise UnreadableError(path, f"lacks the layer of {some(lost)}. Save it again in Slicer")
    for index, layer in enumerate(volume.values):
        named = {entry.value for entry in entries.values() if entry.layer == index}
        present = set(np.unique(layer[layer != 0]).tolist())
        # Scripts reuse a header for other voxels. One segment and one value can still only mean each other.
        if (strays := present - named) and not (len(named) == len(present) == 1 and min(present) >= 1):
            raise UnreadableError(
                path,
                f"has the value {some(sorted(strays))}, which no segment in its header has. "
                "Save it again in Slicer, or as a plain label map",
            )
    return volume, entries
