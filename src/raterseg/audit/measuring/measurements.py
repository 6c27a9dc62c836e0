"""One pass over a data set's masks, which leaves a few tables of numbers per structure."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from raterseg.audit.measuring import columns
from raterseg.audit.measuring.records import UNNAMED, Columns, GrowingTable, Measurements
from raterseg.audit.measuring.stack import MARGIN, Stack
from raterseg.audit.reference import Reference
from raterseg.core.arrays import Array, Floats, Mask
from raterseg.core.progress import tracked
from raterseg.data.dataset import Dataset
from raterseg.data.masks.structure_masks import StructureMasks
from raterseg.metrics.objects import is_countable
from raterseg.metrics.pairs import pair_distances
from raterseg.metrics.sizes import DrawnSizes, add_ratios

Choice = Callable[[StructureMasks], StructureMasks]
"""From an image's masks to those that count."""


def every_mask(drawn: StructureMasks) -> StructureMasks:
    return drawn


def measure(
    data: Dataset, reference: Reference, by: Sequence[str], tolerance: float, verbose: bool, choose: Choice = every_mask
) -> tuple[list[Measurements], list[str]]:
    """The tables of each structure, and the `--by` values that their `value` columns count."""
    raters = {name: number for number, name in enumerate(data.raters)}
    values: dict[str, int] = defaultdict(lambda: len(values))
    names, first_mask = data.structures.names, 0
    tables = {name: _Tables(tolerance, bool(by)) for name in names}
    for number, case in enumerate(tracked(data.cases, "Measuring", len(data), verbose)):
        sizes: dict[str, DrawnSizes] = {}
        for drawn in map(choose, data.structure_masks(case, margin=MARGIN)):  # one at a time, as they may be large
            if not drawn.pixels:
                continue
            labels = {
                "mask": first_mask + np.array(drawn.indices),
                "rater": np.array([raters.get(mask.rater or "", UNNAMED) for mask in drawn.annotations]),
                "value": np.array([values[case.describe(mask, by)] for mask in drawn.annotations]),
            }
            stack = Stack(case, drawn, reference, drawn.numbers if data.instances else None)
            judged = stack.with_consensus() if reference.is_consensus else stack
            tables[names[drawn.structure]].add(number, stack, judged, labels)
            sizes[names[drawn.structure]] = DrawnSizes.of(judged.drawn, case.grid)
            del stack, judged
        add_ratios(sizes, data.ratios, case.grid)
        for name, measured in sizes.items():
            tables[name].add_sizes(first_mask + np.array(measured.indices), measured.columns)
        first_mask += len(case.annotations)
    return [structure.finished(data.instances) for structure in tables.values()], list(values)


class _Tables:
    """Those of one structure."""

    def __init__(self, tolerance: float, has_values: bool) -> None:
        self._tolerance, self._has_values = tolerance, has_values
        self._images, self._pairs, self._masks, self._values, self._objects = (GrowingTable() for _ in range(5))
        self._finders: dict[int, Mask] = {}
        self._sizes: dict[str, GrowingTable] = defaultdict(GrowingTable)
        self._uncompared: tuple[Columns, Columns] | None = None
        """The columns of an image and of its mask where that is the only one, which are always the same."""

    def add(self, case: int, stack: Stack, judged: Stack, labels: dict[str, Array]) -> None:
        """`judged` is the stack, with its consensus last if that is the reference."""
        if len(stack) > 1 or self._has_values:
            agreement, habits = self._compare(case, stack, judged, labels)
        else:
            agreement, habits = self._uncompared = self._uncompared or self._compare(case, stack, judged, labels)
        self._images.add(1, {"case": case, "masks": len(stack), **agreement})
        alone = {**columns.mask_columns(stack), **_first(len(stack), columns.detection_columns(judged))}
        self._masks.add(len(stack), {"case": case, **labels, **alone, **habits})
        if stack.raters.any() and len(objects := stack.objects):
            self._finders[case] = np.stack([objects.found, objects.marks > 0])
            self._objects.add(len(objects), {"case": case, **columns.object_columns(stack)})

    def _compare(self, case: int, stack: Stack, judged: Stack, labels: dict[str, Array]) -> tuple[Columns, Columns]:
        """Add the rows of the pairs and the `--by` values, and give the columns of the image and of its masks."""
        distances = pair_distances(stack.masks, stack.surfaces, stack.spacing, self._tolerance)
        matrices, added, splits = (
            columns.pair_matrices(stack, distances),
            distances.added_path_length,
            stack.objects.splits(),
        )
        directed = {"added_to_first": added, "added_to_second": added.T}
        directed |= {"splits_of_first": splits, "splits_of_second": splits.T}
        self._add_pairs(case, labels, {**matrices, **directed, "copy": stack.copies})
        for value in np.unique(labels["value"]) if self._has_values else ():
            within = columns.agreement_columns(stack, matrices, np.flatnonzero(labels["value"] == value))
            self._values.add(1, {"case": case, "value": value, **within})
        if judged is not stack:
            distances = pair_distances(judged.masks, judged.surfaces, judged.spacing, self._tolerance)
        habits = columns.habit_columns(judged, judged.overlaps.dice(), distances.offset)
        return (
            {**columns.agreement_columns(stack, matrices, np.arange(len(stack))), **columns.spread_columns(stack)},
            _first(len(stack), {**habits, **columns.direction_columns(judged), **columns.counting_columns(judged)}),
        )

    def add_sizes(self, masks: Array, sizes: dict[str, Floats]) -> None:
        """A value beyond those of the masks is the consensus's."""
        for column, values in sizes.items():
            fused = values[-1] if len(values) > len(masks) else np.nan
            self._sizes[column].add(len(masks), {"mask": masks, "size": values[: len(masks)], "consensus": fused})

    def _add_pairs(self, case: int, labels: dict[str, Array], matrices: dict[str, Array]) -> None:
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

    def finished(self, is_numbered: bool) -> Measurements:
        tables = (self._images, self._pairs, self._masks, self._values, self._objects)
        images, pairs, masks, values, objects = (table.records() for table in tables)
        sizes, fused = ({column: np.full(len(masks), np.nan) for column in self._sizes} for _ in range(2))
        for column, table in self._sizes.items():  # a ratio is missing where its denominator was not drawn
            rows = table.records()
            places = masks["mask"].searchsorted(rows["mask"])
            sizes[column][places], fused[column][places] = rows["size"], rows["consensus"]
        countable = bool(len(masks)) and (is_numbered or is_countable(masks["crowding"]))
        return Measurements(images, pairs, masks, values, objects, self._finders, sizes, fused, countable)


def _first(count: int, rows: Columns) -> Columns:
    return {name: np.asarray(values)[:count] for name, values in rows.items()}
