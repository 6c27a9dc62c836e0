"""Entries of one file name may be one image that was added for each rater, or different images. The marks tell."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import scipy

from raterseg.core.arrays import Mask
from raterseg.core.sources import UnreadableError
from raterseg.io.tools.drawing import Drawing
from raterseg.io.tools.exports import Export, painted

_FILES_COMPARED = 24
_SIDE = 96
_BY_CHANCE = 0.05


def are_one_image_each(files: Sequence[Sequence[tuple[Export, Drawing]]]) -> bool:
    """Whether the entries of a file are more alike than those of different files, far more often than by chance."""
    pairs = []
    for entries in files[:: -(-len(files) // _FILES_COMPARED)]:
        by_entry: dict[tuple[str, str], list[Mask]] = defaultdict(list)
        for export, drawing in entries:
            with suppress(UnreadableError):  # reported when it is read
                by_entry[drawing.subset, drawing.image] += _thumbnail(export, drawing)
        if len(marked := [found[0] for found in by_entry.values() if found]) > 1:
            pairs.append(marked[:2])
    if len(pairs) < 2:
        return False
    firsts, seconds = np.moveaxis(np.array(pairs, np.float32), 1, 0)
    dice = 2 * firsts @ seconds.T / (firsts.sum(axis=1)[:, None] + seconds.sum(axis=1))
    count = len(pairs)
    wins = np.count_nonzero((dice < dice.diagonal()[:, None]).sum(axis=1) == count - 1)
    return bool(2 * wins > count and scipy.stats.binom.sf(wins - 1, count, 1 / count) < _BY_CHANCE)


def _thumbnail(export: Export, drawing: Drawing) -> list[Mask]:
    """None, or one of all its marks."""
    if not (drawing.shape and drawing.regions):
        return []
    mask = painted(export.path, drawing, drawing.shape)
    for axis, side in enumerate(drawing.shape):
        mask = np.logical_or.reduceat(mask, np.arange(_SIDE) * side // _SIDE, axis=axis)
    return [mask.ravel()] if mask.any() else []
