"""One pass over a data set's masks, which leaves three tables of numbers per structure.

Each table is a NumPy record array, so memory grows by a few numbers per mask and never by its pixels.
"""

import hashlib
import math
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean, median

import numpy as np

from raterseg.arrays import Array, Floats, Mask, border_values
from raterseg.data.dataset import Annotation, Dataset, rater_indices
from raterseg.metrics.agreement import Overlaps, mean_over_pairs
from raterseg.metrics.shape import roughness
from raterseg.metrics.surface import Surface, compare_surfaces
from raterseg.progress import tracked

UNNAMED = -1
_SMOOTHING = 0.15
"""Of the structure's thickness, which for a disc is its radius."""


@dataclass(frozen=True, eq=False)
class Measurements:
    """For one structure. `case`, `mask`, `first` and `second` count the data set's cases and annotations."""

    images: Array
    pairs: Array
    masks: Array
    values: Array
    """Agreement among the masks of one image that share a `--by` value."""


_IMAGE = ("case", "masks", "dice", "fleiss_kappa", "cohen_kappa", "distance", "hd95")
_PAIR = ("case", "first", "second", "first_rater", "second_rater", "dice", "cohen_kappa", "distance", "hd95")
_VALUE = ("case", "value", "dice", "fleiss_kappa", "cohen_kappa", "distance", "hd95")
_MASK = ("case", "mask", "rater", "value", "area", "pixels", "edge", "border", "fingerprint", "relative_area")
_AGAINST_OTHERS = ("dice", "log_area", "offset", "log_roughness", "sensitivity", "specificity", "empty_gap")
_AGAINST_PEERS = ("peers", "peer_dice", "nearest_dice", "among_peers", "peer_log_area", "peer_spread", "inverse_dice")
_WHOLE_NUMBERS = {
    "case",
    "mask",
    "masks",
    "rater",
    "value",
    "first",
    "second",
    "first_rater",
    "second_rater",
    "fingerprint",
}


def measure(
    data: Dataset, reference: str | None, by: Sequence[str], verbose: bool
) -> tuple[list[Measurements], list[str]]:
    """The tables of each structure, and the `--by` values that their `value` columns count."""
    raters = {name: number for number, name in enumerate(data.raters)}
    values: dict[str, int] = defaultdict(lambda: len(values))
    tables = [[array("d") for _ in range(4)] for _ in data.structures.names]
    first_mask = 0
    for number, case in enumerate(tracked(data.cases, "Measuring", len(data), verbose)):
        canonical = case.grid.canonical(case.grid.plane)  # so that the last two axes are those drawn in
        masks, spacing = canonical.apply(data.read_masks(case)), tuple(case.grid.spacing[a] for a in canonical.order)
        for structure, annotated in enumerate(data.annotated(case).T):
            if not annotated.any():
                continue
            present = np.flatnonzero(annotated)
            annotations = [case.annotations[index] for index in present]
            labels = [
                (first_mask + index, raters.get(mask.rater or "", UNNAMED), values[case.describe(mask, by)])
                for index, mask in zip(present.tolist(), annotations, strict=True)
            ]
            image = _Image(
                number, np.ascontiguousarray(masks[present, structure]), annotations, labels, spacing, reference
            )
            parts = ([image.row()], image.pair_rows(), image.mask_rows(), image.value_rows() if by else ())
            for table, rows in zip(tables[structure], parts, strict=True):
                for row in rows:
                    table.extend(row)
        first_mask += len(case.annotations)
    columns = (_IMAGE, _PAIR, _MASK + _AGAINST_OTHERS + _AGAINST_PEERS, _VALUE)
    return [Measurements(*map(_records, parts, columns)) for parts in tables], list(values)


def _records(table: "array[float]", columns: tuple[str, ...]) -> Array:
    records = np.frombuffer(table, [(name, float) for name in columns])
    return records.astype([(name, np.int64 if name in _WHOLE_NUMBERS else float) for name in columns])


class _Image:
    """The masks `[N, H, W]` of one structure on one image, compared with each other."""

    def __init__(
        self,
        case: int,
        masks: Mask,
        annotations: list[Annotation],
        labels: list[tuple[int, int, int]],
        spacing: tuple[float, ...] | None,
        reference: str | None,
    ) -> None:
        self._case, self._masks, self._labels = case, masks, labels
        self._raters = rater_indices(annotations)
        self._trusted = [reference is None or mask.rater == reference for mask in annotations]
        self._overlaps = Overlaps.of(masks)
        self._areas: list[float] = self._overlaps.areas.tolist()
        self._log_areas = [math.log(area) if area else math.nan for area in self._areas]
        self._dice, self._kappa = self._overlaps.dice(), self._overlaps.cohen_kappa()
        self._surfaces = [Surface(mask, spacing) for mask in masks]
        self._distance, self._hd95, self._offset = np.zeros((3, len(masks), len(masks)))
        for i, j in combinations(range(len(masks)), 2):
            scores = compare_surfaces(self._surfaces[i], self._surfaces[j])
            self._distance[i, j] = self._distance[j, i] = scores.mean_distance
            self._hd95[i, j] = self._hd95[j, i] = scores.hd95
            self._offset[i, j], self._offset[j, i] = scores.offset, -scores.offset
        self._log_roughness = self._roughness(any(mask.rater for mask in annotations) and len(masks) > 1)

    def row(self) -> tuple[float, ...]:
        return self._case, len(self._masks), *self._agreement(np.arange(len(self._masks)))

    def pair_rows(self) -> Iterator[tuple[float, ...]]:
        """Only pairs of named raters are ever looked up."""
        for (i, first), (j, second) in combinations(enumerate(self._labels), 2):
            if UNNAMED not in (first[1], second[1]):
                scores = (matrix[i, j] for matrix in (self._dice, self._kappa, self._distance, self._hd95))
                yield self._case, first[0], second[0], *sorted((first[1], second[1])), *scores

    def value_rows(self) -> Iterator[tuple[float, ...]]:
        values = np.array([value for _, _, value in self._labels])
        for value in np.unique(values):
            yield self._case, value, *self._agreement(np.flatnonzero(values == value))

    def mask_rows(self) -> Iterator[tuple[float, ...]]:
        mean_area = fmean(self._areas)
        for i, (mask, labels, area) in enumerate(zip(self._masks, self._labels, self._areas, strict=True)):
            others = [j for j, rater in enumerate(self._raters) if rater != self._raters[i] and self._trusted[j]]
            border = border_values(mask)
            facts = (
                area,
                mask.size,
                len(self._surfaces[i]),
                np.count_nonzero(border) / len(border),
                _fingerprint(mask),
            )
            yield (
                self._case,
                *labels,
                *facts,
                area / mean_area if mean_area else math.nan,
                *self._against_others(i, others),
                *self._against_peers(i, [j for j in others if self._areas[j] > 0]),
            )

    def _agreement(self, chosen: Array) -> tuple[float, ...]:
        block = np.ix_(chosen, chosen)
        dice, *rest = (
            mean_over_pairs(matrix[block]) for matrix in (self._dice, self._kappa, self._distance, self._hd95)
        )
        return dice, self._overlaps.among(chosen).fleiss_kappa(), *rest

    def _against_others(self, i: int, others: list[int]) -> tuple[float, ...]:
        """The rater's habits, against the other raters, each of whom counts once."""
        if not others:
            return (math.nan,) * len(_AGAINST_OTHERS)
        drawn_by = [self._raters[j] for j in others]
        weights = {j: 1 / drawn_by.count(rater) for j, rater in zip(others, drawn_by, strict=True)}
        area, pixels = self._areas[i], self._overlaps.pixels
        both_drawn = [j for j in others if area and self._areas[j]]

        def mean(values: Floats | list[float], among: list[int] = others) -> float:
            return fmean([values[j] for j in among], [weights[j] for j in among]) if among else math.nan

        shared, their_area = mean(self._overlaps.shared[i]), mean(self._areas)
        return (
            mean(self._dice[i]),
            self._log_areas[i] - mean(self._log_areas, both_drawn),
            mean(self._offset[i], both_drawn),
            self._log_roughness[i] - mean(self._log_roughness, both_drawn),
            shared / their_area if their_area else math.nan,
            1 - (area - shared) / (pixels - their_area) if their_area < pixels else math.nan,
            (not area) - mean([float(not other) for other in self._areas]),
        )

    def _against_peers(self, i: int, peers: list[int]) -> tuple[float, ...]:
        """Against the other raters' masks that are not empty. Medians, so that one bad peer does not count."""
        if not peers:
            return 0, *(math.nan,) * (len(_AGAINST_PEERS) - 1)
        area, pixels, dice = self._areas[i], self._overlaps.pixels, self._dice[i, peers].tolist()
        log_areas = [self._log_areas[j] for j in peers]
        typical = median(log_areas)
        has_pairs = len(peers) > 1
        return (
            len(peers),
            median(dice),
            max(dice),
            median([self._dice[pair] for pair in combinations(peers, 2)]) if has_pairs else math.nan,
            self._log_areas[i] - typical,
            median([abs(value - typical) for value in log_areas]) if has_pairs else math.nan,
            median(
                [2 * (self._areas[j] - self._overlaps.shared[i, j]) / (pixels - area + self._areas[j]) for j in peers]
            ),
        )

    def _roughness(self, is_needed: bool) -> list[float]:
        if not (is_needed and any(self._areas)):
            return [math.nan] * len(self._masks)
        thickness = median(
            [2 * area / len(edge) for area, edge in zip(self._areas, self._surfaces, strict=True) if area]
        )
        return [math.log(roughness(mask, max(1.5, _SMOOTHING * thickness))) for mask in self._masks]


def _fingerprint(mask: Mask) -> int:
    """Equal for equal masks, in the 52 bits that a float holds exactly."""
    return int.from_bytes(hashlib.sha256(repr(mask.shape).encode() + np.packbits(mask).tobytes()).digest()[:7]) >> 4


def grouped(records: Array, *columns: str) -> Iterator[tuple[tuple[int, ...], Array]]:
    """The records for each combination of the columns' values, in rising order."""
    order = np.lexsort([records[column] for column in reversed(columns)])
    keys = np.stack([records[column][order] for column in columns], axis=1)
    for rows in np.split(order, np.flatnonzero(np.diff(keys, axis=0).any(axis=1)) + 1) if len(order) else ():
        yield tuple(int(records[column][rows[0]]) for column in columns), records[rows]
