"""Whether there are objects to score, and whether a prediction's values number them."""

import numpy as np
from skimage.measure import label

from raterseg.core.arrays import Array
from raterseg.core.objects import object_sizes
from raterseg.data.dataset import Dataset
from raterseg.io.pictures.labels import distinct
from raterseg.metrics.objects import Objects, is_countable

_IMAGES_TRIED = 6
_MOSTLY = 0.8


def with_objects(data: Dataset) -> frozenset[int]:
    """The structures that come as many objects. All splits have a say, so that every score takes the same view."""
    if data.instances:
        return frozenset(range(len(data.structures)))
    crowding: dict[int, list[Array]] = {}
    for case in data.cases[:: -(-len(data) // _IMAGES_TRIED)]:
        for drawn in data.structure_masks(case):
            crowding.setdefault(drawn.structure, []).append(Objects(drawn.numbers).crowding)
    return frozenset(structure for structure, found in crowding.items() if is_countable(np.concatenate(found)))


def is_numbered(labels: Array) -> bool:
    """An object is mostly in one piece, where a class of objects or a soft edge is scattered."""
    if labels.min() < 0 or set(distinct(labels)) <= {0, 1, 255}:
        return False
    parts = label(labels)
    sizes, values = object_sizes(parts), np.zeros(parts.max() + 1, labels.dtype)
    values[parts] = labels
    owners = np.unique(values[1:], return_inverse=True)[1]
    largest = np.zeros(owners.max() + 1)
    np.maximum.at(largest, owners, sizes)
    return bool(np.mean(largest / np.bincount(owners, sizes)) >= _MOSTLY)
