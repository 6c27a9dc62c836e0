"""The size below which a predicted part is no object.

A network leaves specks where it nearly found something, and each would be counted. One of under half the size of the
smallest drawn objects could not match any of them.
"""

import math

import numpy as np

from raterseg.core.objects import connected_parts, object_sizes, with_gaps
from raterseg.data.dataset import Dataset
from raterseg.data.matching import match_structures
from raterseg.model.card import ModelCard

_IMAGES = 12
_SMALLEST_PERCENT = 1
_FEWEST_OBJECTS = 100
"""Fewer do not show how small an object can be."""


def speck_sizes(data: Dataset, card: ModelCard) -> tuple[float, ...]:
    """Of nested structures none, since a part must not lose the part that holds it."""
    if card.objects == "region" or card.structures.nested_pairs:
        return ()
    channels, sizes = match_structures(data, card.structures.names), [list[float]() for _ in card.structures.names]
    for case in data.cases[:: math.ceil(len(data) / _IMAGES)]:
        share = card.preprocessing.working_share(case.grid)
        for drawn in data.structure_masks(case):
            masks = (with_gaps(each, case.grid.spacing) for each in drawn.numbers) if data.instances else drawn.masks
            for mask in filter(np.any, masks):
                sizes[channels[drawn.structure]] += (share * object_sizes(connected_parts(mask))).tolist()
    return tuple(float(np.percentile(x, _SMALLEST_PERCENT)) / 2 if len(x) >= _FEWEST_OBJECTS else 0.0 for x in sizes)
