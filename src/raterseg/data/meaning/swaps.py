"""Images on which two raters drew the same two things, each under the other's value or name."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raterseg.core.arrays import Mask
from raterseg.core.crops import Crop
from raterseg.core.errors import counted, some
from raterseg.data.manifest import Row
from raterseg.data.masks.survey import MaskFacts
from raterseg.io.pictures.labels import label_text

_POINTS = {2: 4096, 3: 250_000}
"""Of the lattice on which the masks are compared, so that every image can be."""
_FEWEST_POINTS = 4
_SHOWN = 5
_SAME_DICE, _APART_DICE = 0.5, 0.05


@dataclass(frozen=True)
class Swap:
    rows: tuple[Row, Row]
    things: list[int | str]
    """Labels, or the names of structures."""


def find_swaps(masks: Sequence[tuple[Row, MaskFacts, Crop]]) -> list[Swap]:
    """Among one image's masks, in their files' own labels. Each rater is compared with the first."""
    things: dict[object, dict[int | str, tuple[Row, Crop]]] = defaultdict(dict)
    for row, facts, crop in masks:
        if facts.shape == masks[0][1].shape and not (row.piece or facts.border):
            if row.structure and row.rater:
                things[row.rater][row.structure] = row, crop
            elif not row.structure:
                things[row] = {label: (row, crop) for label in facts.classes if label}
    several = [found for found in things.values() if len(found) > 1]
    if len(several) < 2:
        return []
    first, *others = ({key: _sample(crop, key) for key, (_, crop) in found.items()} for found in several)
    swaps = []
    for found, other in zip(several[1:], others, strict=True):
        apart = [key for key in first if key in other and _dice(first[key], other[key]) < _APART_DICE]
        moved = [key for key in apart if any(_dice(first[key], other[rival]) > _SAME_DICE for rival in apart)]
        if len(moved) > 1:
            swaps.append(Swap((several[0][moved[0]][0], found[moved[0]][0]), moved))
    return swaps


def swaps_note(swaps: Sequence[Swap]) -> str:
    def place(swap: Swap) -> str:
        things = some((label_text(key) if isinstance(key, int) else key for key in swap.things), 4)
        return f"{things} in {swap.rows[0].mask_name} and {swap.rows[1].mask_name}"

    images = counted(len({swap.rows[0].case_key for swap in swaps}), "image")
    places = "; ".join(map(place, swaps[:_SHOWN])) + "; and more" * (len(swaps) > _SHOWN)
    return (
        f"On {images}, raters drew the same shapes with their values or names swapped ({places}). They are read as "
        "they stand, which lowers the agreement and mixes the structures up in a fusion. Correct the files that are "
        "wrong, or leave them out."
    )


def _sample(crop: Crop, key: int | str) -> Mask:
    step = math.ceil((math.prod(crop.shape) / _POINTS[len(crop.shape)]) ** (1 / len(crop.shape)))
    points = np.zeros([math.ceil(side / step) for side in crop.shape], bool)
    values = crop.values[tuple(slice(-span.start % step, None, step) for span in crop.box)]
    box = tuple(slice(math.ceil(span.start / step), math.ceil(span.stop / step)) for span in crop.box)
    points[box] = values == key if isinstance(key, int) else values != 0
    return points


def _dice(first: Mask, second: Mask) -> float:
    """NaN, which passes no test, where there is too little to tell."""
    sizes = np.count_nonzero(first), np.count_nonzero(second)
    return 2 * np.count_nonzero(first & second) / sum(sizes) if min(sizes) >= _FEWEST_POINTS else math.nan
