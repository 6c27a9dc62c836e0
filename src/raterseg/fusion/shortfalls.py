"""Saying what a fusion has lost: whole images, and most of what every rater drew."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from raterseg.core.errors import counted, listed, some, warn
from raterseg.data.dataset import Dataset
from raterseg.data.structures import Structures
from raterseg.fusion.merging import Merged
from raterseg.fusion.midway import NUDGE

_LITTLE = 0.5
"""Of the smallest mask that went in."""


def shrunk_structures(merged: Merged, structures: Structures) -> dict[str, dict[str, int]]:
    """The structures that every rater drew, and of which little is left but for the ties that were split."""
    found = {}
    for structure, crop in merged.masks.items():
        tied = abs(merged.scores[structure].within(crop.box) - 0.5) < NUDGE
        if (area := int(np.count_nonzero(crop.values & ~tied))) < _LITTLE * (least := merged.smallest[structure]):
            found[structures.names[structure]] = {"area": area, "smallest_mask": least}
    return found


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
    warn(
        f"On {counted(len(shrunk), 'image')}, every rater drew something, and what they agree on is under half the "
        f"size of the smallest mask ({some(examples)}; {record} lists all). Have another rater draw these, or settle "
        "them with `raterseg review`."
    )
