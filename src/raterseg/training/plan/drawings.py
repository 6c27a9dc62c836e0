"""A few of the training masks, from which the plan judges sizes, intensities and sides."""

import math
from collections import defaultdict
from itertools import combinations

import numpy as np

from raterseg.core.arrays import Floats
from raterseg.core.crops import Crop
from raterseg.core.grids import Grid
from raterseg.core.objects import connected_parts, object_sizes, with_gaps
from raterseg.data.cases import Case
from raterseg.data.dataset import Dataset
from raterseg.metrics.agreement import mean_over_pairs
from raterseg.model.card import ObjectKind

Drawings = dict[Case, dict[int, Crop]]
"""For some images, one mask of each structure that is there."""

_IMAGES = 24
_NEARLY_ALWAYS = 0.9
_SEVERAL = 2
_THUMBNAIL = 64


def some_drawings(data: Dataset) -> Drawings:
    drawings: Drawings = {}
    for case in data.cases[:: math.ceil(len(data) / _IMAGES)]:
        drawings[case] = {}
        for drawn in data.structure_masks(case):
            for row in np.flatnonzero(drawn.masks.reshape(len(drawn.masks), -1).any(axis=1))[:1]:
                mask = with_gaps(drawn.numbers[row], case.grid.spacing) if data.instances else drawn.masks[row]
                drawings[case][drawn.structure] = Crop(mask, drawn.box, drawn.shape).tight()
    return drawings


def object_kind(data: Dataset, drawings: Drawings) -> ObjectKind:
    if data.instances:
        return "numbered"
    sizes = (object_sizes(connected_parts(crop.values)) for crops in drawings.values() for crop in crops.values())
    # Specks beside one large part do not make a mask one of several objects.
    counts = [each.sum() / each.max() for each in sizes if len(each)]
    return "connected" if counts and np.median(counts) >= _SEVERAL else "region"


def likeness(drawings: Drawings) -> float:
    """The mean correlation between the masks of different images, for the structure that varies least."""
    thumbnails = defaultdict(list)
    for structure, crop in (pair for crops in drawings.values() for pair in crops.items()):
        places = (((np.arange(_THUMBNAIL) + 0.5) * side / _THUMBNAIL).astype(int) for side in crop.shape)
        if np.ptp(shrunk := crop.whole()[np.ix_(*places)].ravel().astype(int)):
            thumbnails[structure].append(shrunk)
    return max((mean_over_pairs(np.corrcoef(masks)) for masks in thumbnails.values() if len(masks) > 1), default=0)


def one_sided(drawings: Drawings, plane: int) -> list[int | None]:
    """For each axis of the slices, a structure that keeps to one side of another, or of the image's middle.

    Flipped, a left kidney lies where the right one should, whatever the two are called.
    """
    gaps: dict[tuple[int, int | None], list[Floats]] = defaultdict(list)
    for case, crops in drawings.items():
        places = {structure: _place(crop, case.grid, plane) for structure, crop in sorted(crops.items())}
        for structure, (centre, reach) in places.items():
            gaps[structure, None].append((centre - np.array(case.grid.slice_shape(plane)) / 2) / reach)
        for (first, (centre, reach)), (second, (other, other_reach)) in combinations(places.items(), 2):
            gaps[first, second].append((centre - other) / np.maximum(reach, other_reach))
    sided: list[int | None] = [None] * 3
    for (structure, _), rows in reversed(gaps.items()):
        keeps_its_side = np.abs(np.sign(rows).mean(axis=0)) >= 2 * _NEARLY_ALWAYS - 1
        for axis in np.flatnonzero(keeps_its_side & (np.abs(np.median(rows, axis=0)) > 1)):
            sided[axis] = structure
    return sided


def _place(mask: Crop, grid: Grid, plane: int) -> tuple[Floats, Floats]:
    """Along each axis of the slices, its centre, and about its radius."""
    slices, centre, reach = grid.slices(mask.values, plane), np.zeros(3), np.zeros(3)
    for axis, span in enumerate(grid.box_in_slices(mask.box, plane)):
        counts = slices.sum(axis=tuple(other for other in range(3) if other != axis))
        positions = np.arange(span.start, span.stop) + 0.5
        centre[axis] = np.average(positions, weights=counts)
        reach[axis] = 0.5 + 2 * math.sqrt(np.average((positions - centre[axis]) ** 2, weights=counts))
    return centre, reach
