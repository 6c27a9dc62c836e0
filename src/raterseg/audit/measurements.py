"""One pass over a data set's masks, which leaves a few tables of numbers per structure."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from raterseg.arrays import Array, Floats, Mask
from raterseg.audit import columns
from raterseg.audit.records import UNNAMED, GrowingTable, Measurements
from raterseg.audit.stack import MARGIN, Stack
from raterseg.data.dataset import Dataset
from raterseg.metrics.pairs import pair_distances
from raterseg.metrics.sizes import measure_drawings
from raterseg.progress import tracked


def measure(
    data: Dataset, reference: str | None, by: Sequence[str], tolerance: float, verbose: bool
) -> tuple[list[Measurements], list[str]]:
    """The tables of each structure, and the `--by` values that their `value` columns count."""
    raters = {name: number for number, name in enumerate(data.raters)}
    values: dict[str, int] = defaultdict(lambda: len(values))
    tables = [_Tables(tolerance, bool(by)) for _ in data.structures.names]
    first_mask = 0
    for number, case in enumerate(tracked(data.cases, "Measuring", len(data), verbose)):
        structures = list(data.structure_masks(case, margin=MARGIN))
        for drawn, sizes in zip(structures, measure_drawings(data, case, structures), strict=True):
            labels = {
                "mask": first_mask + np.array(drawn.indices),
                "rater": np.array([raters.get(mask.rater or "", UNNAMED) for mask in drawn.annotations]),
                "value": np.array([values[case.describe(mask, by)] for mask in drawn.annotations]),
            }
            tables[drawn.structure].add(number, Stack(case, drawn, reference), labels)
            tables[drawn.structure].add_sizes(labels["mask"], sizes)
        first_mask += len(case.annotations)
    return [structure.finished() for structure in tables], list(values)


class _Tables:
    """Those of one structure."""

    def __init__(self, tolerance: float, has_values: bool) -> None:
        self._tolerance, self._has_values = tolerance, has_values
        self._images, self._pairs, self._masks, self._values, self._lesions = (GrowingTable() for _ in range(5))
        self._finders: dict[int, Mask] = {}
        self._sizes: dict[str, GrowingTable] = defaultdict(GrowingTable)

    def add(self, case: int, stack: Stack, labels: dict[str, Array]) -> None:
        distances = pair_distances(stack.masks, stack.surfaces, stack.spacing, self._tolerance)
        matrices = columns.pair_matrices(stack, distances)
        agreement = columns.agreement_columns(stack, matrices, np.arange(len(stack)))
        self._images.add(1, {"case": case, "masks": len(stack), **agreement, **columns.spread_columns(stack)})
        for value in np.unique(labels["value"]) if self._has_values else ():
            agreement = columns.agreement_columns(stack, matrices, np.flatnonzero(labels["value"] == value))
            self._values.add(1, {"case": case, "value": value, **agreement})
        added = distances.added_path_length
        self._add_pairs(case, labels, {**matrices, "added_to_first": added, "added_to_second": added.T})
        self._add_masks(case, stack, labels, matrices["dice"], distances.offset)
        if stack.raters.any():
            self._finders[case] = stack.lesions.found
            self._lesions.add(len(stack.lesions.dice), {"case": case, **columns.lesion_columns(stack)})

    def add_sizes(self, masks: Array, sizes: dict[str, Floats]) -> None:
        for column, values in sizes.items():
            self._sizes[column].add(len(masks), {"mask": masks, "size": values})

    def _add_pairs(self, case: int, labels: dict[str, Array], matrices: dict[str, Floats]) -> None:
        masks, raters = labels["mask"], labels["rater"]
        first, second = np.nonzero(masks[:, None] < masks)
        who = {
            "first": masks[first],
            "second": masks[second],
            "first_rater": np.minimum(raters[first], raters[second]),
            "second_rater": np.maximum(raters[first], raters[second]),
        }
        scores = {name: matrix[first, second] for name, matrix in matrices.items()}
        self._pairs.add(len(first), {"case": case, **who, **scores})

    def _add_masks(self, case: int, stack: Stack, labels: dict[str, Array], dice: Floats, offset: Floats) -> None:
        row = {
            "case": case,
            **labels,
            **columns.mask_columns(stack),
            **columns.habit_columns(stack, dice, offset),
            **columns.direction_columns(stack),
            **columns.detection_columns(stack),
        }
        self._masks.add(len(stack), row)

    def finished(self) -> Measurements:
        tables = (self._images, self._pairs, self._masks, self._values, self._lesions)
        images, pairs, masks, values, lesions = (table.records() for table in tables)
        sizes = {column: np.full(len(masks), np.nan) for column in self._sizes}
        for column, table in self._sizes.items():  # a ratio is missing where its denominator was not drawn
            rows = table.records()
            sizes[column][masks["mask"].searchsorted(rows["mask"])] = rows["size"]
        return Measurements(images, pairs, masks, values, lesions, self._finders, sizes)
