"""Which structures are nested or apart, where each has its own files and so no labels say it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations, permutations

import numpy as np

from raterseg.core.crops import Crop
from raterseg.data.cases import Case
from raterseg.data.dataset import Dataset


def with_observed_relations(data: Dataset) -> Dataset:
    """Find the pairs that each rater always keeps nested or apart."""
    count = len(data.structures)
    if count == 1 or data.structures.labels:
        return data
    together, meets, leaves = (np.zeros((count, count), bool) for _ in range(3))
    for crops in (crops for case in data.cases for crops in _by_rater(data, case)):
        areas = {structure: np.count_nonzero(crop.values) for structure, crop in crops.items()}
        for pair in combinations(crops, 2):
            shared = crops[pair[0]].overlap(crops[pair[1]])
            for first, second in (pair, pair[::-1]):
                together[first, second] |= bool(areas[first] and areas[second])
                meets[first, second] |= shared > 0
                leaves[first, second] |= shared < areas[first]
    structures = replace(
        data.structures,
        nested=tuple(pair for pair in permutations(range(count), 2) if together[pair] and not leaves[pair]),
        exclusive=tuple(pair for pair in combinations(range(count), 2) if together[pair] and not meets[pair]),
    )
    return replace(data, reader=replace(data.reader, structures=structures))


def _by_rater(data: Dataset, case: Case) -> Iterable[dict[int, Crop]]:
    """Each rater's masks by structure. Of repeats, or of several unnamed masks, nobody knows which belong together."""
    drawn = Counter((mask.rater, mask.structure) for mask in case.annotations)
    crops: dict[str | None, dict[int, Crop]] = defaultdict(dict)
    for mask in case.annotations:
        if drawn[mask.rater, mask.structure] == 1 and mask.structure is not None:
            crops[mask.rater][mask.structure] = next(data.reader.crops(mask, [mask.structure], case.shape)).tight()
    return crops.values()
