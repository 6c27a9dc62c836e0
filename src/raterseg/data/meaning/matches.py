"""Which classes of one image's masks lie on the same pixels. It is found while the files are open, from a sample."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raterseg.core.arrays import Array
from raterseg.core.crops import Crop
from raterseg.data.config import IGNORED
from raterseg.data.manifest import Row
from raterseg.data.masks.survey import MaskFacts

SAME_DICE = 0.5
MOST_CLASSES = 32
"""More values than this, which nothing names, are usually numbered objects or grey levels."""
_LEAST_DICE = 0.1
_PIXELS_SEARCHED = {2: 16_384, 3: 250_000}
_MOST_POINTS, _FEWEST_POINTS = 64, 4
_MOST_REGIONS = 1024
_PEERS = 8
"""Each rater is compared with this many, so that a crowd costs no more than in proportion."""


class Region(NamedTuple):
    row: Row
    label: int | None
    """In the file's own labels. None where the row names its structure."""

    @property
    def owner(self) -> object:
        """Equal for the regions that one person drew together."""
        return self.row.rater if self.row.structure else self.row


class Match(NamedTuple):
    first: Region
    second: Region
    dice: float


def find_matches(masks: Sequence[tuple[Row, MaskFacts, Crop]], are_named: bool) -> list[Match]:
    """The regions that overlap. Masks of one and the same thing need none, unless lists may name it differently."""
    masks = [mask for mask in masks if mask[1].shape == masks[0][1].shape and mask[0].structure != IGNORED]
    masks = [mask for mask in masks if mask[0].structure or _may_be_classes(mask[1])]
    regions = {
        Region(row, label): (crop, facts.border or 0)
        for row, facts, crop in masks
        for label in ([None] if row.structure else filter(None, facts.classes))
    }
    is_one_thing = len({region.row.structure or region.label for region in regions}) < 2
    is_one_thing |= all(facts.on_off and not row.structure for row, facts, _ in masks)
    if len(masks) < 2 or (is_one_thing and not are_named):
        return []
    sampled = ((region, _points(region, *regions[region])) for region in list(regions)[:_MOST_REGIONS])
    points = {region: found for region, found in sampled if len(found) >= _FEWEST_POINTS}
    if not points:
        return []
    kept, counts, everywhere = list(points), list(map(len, points.values())), np.concatenate(list(points.values()))
    values = {row: _values_at(crop, everywhere) for row, _, crop in masks}
    inside = np.stack([_is_inside(values[region.row], region, regions[region][1]) for region in kept])
    # The share of each column's region that lies in each row's. Dice is the harmonic mean of the two shares.
    shares = np.add.reduceat(inside, np.cumsum([0, *counts[:-1]]), axis=1, dtype=np.float32) / counts
    dice = np.triu(2 * shares * shares.T / np.maximum(shares + shares.T, 1e-9), 1)
    peers = list(dict.fromkeys(region.owner for region in kept))[:_PEERS]
    return [
        Match(kept[first], kept[second], float(dice[first, second]))
        for first, second in np.argwhere(dice >= _LEAST_DICE).tolist()
        if kept[first].owner in peers or kept[second].owner in peers
    ]


def _may_be_classes(facts: MaskFacts) -> bool:
    return len(set(facts.classes) - {0, *facts.reading.known}) <= MOST_CLASSES


def _points(region: Region, crop: Crop, outside: int) -> Array:
    """`[n, dimensions]`, spread evenly over the region."""
    step = math.ceil((crop.values.size / _PIXELS_SEARCHED[len(crop.shape)]) ** (1 / len(crop.shape))) or 1
    coarse = crop.values[(slice(None, None, step),) * len(crop.shape)]
    found = np.flatnonzero(_is_inside(coarse, region, outside))
    count = min(len(found), _MOST_POINTS)
    chosen = found[np.arange(count) * len(found) // max(count, 1)]
    return step * np.stack(np.unravel_index(chosen, coarse.shape), axis=1) + [span.start for span in crop.box]


def _values_at(crop: Crop, points: Array) -> Array:
    within = points - [span.start for span in crop.box]
    is_in_box = ((within >= 0) & (within < crop.values.shape)).all(axis=1)
    values = np.zeros(len(points), crop.values.dtype)
    values[is_in_box] = crop.values[tuple(within[is_in_box].T)]
    return values


def _is_inside(values: Array, region: Region, outside: int) -> Array:
    return np.asarray(values != outside if region.label is None else values == region.label)
