"""A volume with a channel per structure."""

from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array, Mask
from raterseg.core.grids import Grid
from raterseg.core.sources import UnreadableError
from raterseg.io.segmentations.segment import Segment, Selection, keeping_last
from raterseg.io.volumes.files import read_channels
from raterseg.io.volumes.placing import Placement

_MOST_CHANNELS = 256
_NEARLY_WHOLE = 0.02


def list_segments(path: Path, count: int) -> tuple[Segment, ...]:
    if count > _MOST_CHANNELS:
        raise UnreadableError(path, f"has {count:,} channels or time points. Save each mask as a volume of its own")
    return tuple(Segment(index, f"channel-{index + 1}") for index in range(count))


def filling_channel(path: Path) -> str | None:
    """In a one-hot file, whose every voxel is in one channel: the name of the first or last, whichever is larger."""
    try:
        masks, _ = _read_masks(path)
    except UnreadableError:  # reported when its channels are read
        return None
    if not (masks.sum(axis=0, dtype=np.uint16) == 1).all():
        return None
    return list_segments(path, len(masks))[0 if np.count_nonzero(masks[0]) >= np.count_nonzero(masks[-1]) else -1].name


def read_segments(selection: Selection, placement: Placement) -> Array:
    masks, grid = _read_masks(placement.path)
    return placement.place(masks[list(selection.numbers)].max(axis=0).view(np.uint8), grid)


@keeping_last
def _read_masks(path: Path) -> tuple[Mask, Grid]:
    volume = read_channels(path)
    masks = volume.values > 0.5
    for number, (values, mask) in enumerate(zip(volume.values, masks, strict=True), start=1):
        if np.abs(values - mask * np.rint(values.max()).astype(values.dtype)).max() > _NEARLY_WHOLE:
            raise UnreadableError(
                path,
                f"has a channel per structure, and channel {number} is not just on and off. "
                "Threshold it, or save each channel as a volume of its own",
            )
    return masks, volume.grid
