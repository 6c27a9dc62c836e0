"""Saying what a fusion has lost: whole images, and most of what every rater drew."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from raterseg.core.errors import argument, counted, listed, some, warn
from raterseg.data.dataset import Dataset
from raterseg.data.structures import Structures
from raterseg.fusion.merging import Merged

_LITTLE = 0.5
"""Of the smallest mask that went in."""


def shrunk_structures(merged: Merged, structures: Structures) -> dict[str, dict[str, int]]:
    """The structures that every rater drew, and of which little is left."""
    return {
        structures.names[structure]: {
            "area": area,
            "smallest_mask": merged.smallest[structure],
            "tied": int(np.count_nonzero(merged.scores[structure].values == 0.5)),
        }
        for structure, crop in merged.masks.items()
        if (area := int(np.count_nonzero(crop.values))) < _LITTLE * merged.smallest[structure]
    }


def warn_of_left_out(record: Path, data: Dataset) -> None:
    if lines := [f"{name}: {reason}" for name, reason in data.left_out.items()]:
        warn(str(listed(f"Not in the fused data set ({record} lists all {len(lines):,}):", lines)))


def warn_of_shrunk(record: Path, data: Dataset, shrunk: Mapping[str, Mapping[str, Mapping[str, int]]]) -> None:
    losses = {
        f"{name}, {structure}" if len(data.structures) > 1 else name: sizes
        for name, found in shrunk.items()
        for structure, sizes in found.items()
    }
    if not losses:
        return
    unit = "pixels" if data.dimensions == 2 else "voxels"
    examples = (f"{place}: {sizes['area']:,} of {sizes['smallest_mask']:,} {unit}" for place, sizes in losses.items())
    cause = "The masks overlap little"
    if any(sizes["tied"] for sizes in losses.values()):
        cause = "A tie goes to the background, so two raters keep only what both drew"
    warn(
        f"On {counted(len(shrunk), 'image')}, every rater drew something, and the fused mask is under half the size "
        f"of the smallest ({some(examples)}; {record} lists all). {cause}. Have another rater draw these, settle "
        f"them with `raterseg review`, or fuse with {argument('method', 'union')} or {argument('method', 'mean')}."
    )
