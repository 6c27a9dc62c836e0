"""Who found which object, apart from how they outlined it. Objects are matched by where they are."""

from functools import cached_property

import numpy as np
from scipy import sparse

from raterseg.core.arrays import Array, Floats, Mask
from raterseg.core.objects import object_sizes
from raterseg.metrics.overlap import intersections, ratio

_SAME_PLACE = 0.25
"""Two marks are on one thing if they share this much of the smaller. Neighbours overlap by less."""


class Objects:
    """Of N numbered maps `[N, *spatial]`, each numbered from 1 with none missing.

    A mark is an object as one map has it. The marks of one thing, at most one from each map, are one of L objects.
    """

    def __init__(self, numbers: Array) -> None:
        self.numbers, self.counts = numbers, numbers.reshape(len(numbers), -1).max(axis=1).astype(int)
        self._starts = np.cumsum(self.counts) - self.counts
        self._owner = np.repeat(np.arange(len(numbers)), self.counts)
        self._sizes = np.concatenate([object_sizes(each) for each in numbers]).astype(float)
        self._first, self._second, self._shared = self._overlapping_marks()
        self._iou = self._shared / (self._sizes[self._first] + self._sizes[self._second] - self._shared)
        self._on_one = self._shared >= _SAME_PLACE * np.minimum(self._sizes[self._first], self._sizes[self._second])

    def __len__(self) -> int:
        return int(self._object.max(initial=-1)) + 1

    def f1(self) -> Floats:
        """`[N, N]`: 2 × matches / (marks in both), where a match has an IoU above a half. 1 if both are empty."""
        return self._per_mark(self._iou > 0.5)

    def panoptic_quality(self) -> Floats:
        """`[N, N]`: as `f1`, with each match counting its IoU (Kirillov et al. 2019)."""
        return self._per_mark(self._iou * (self._iou > 0.5))

    def splits(self) -> Floats:
        """`[N, N]`: how many of the first map's marks hold the larger part of two or more of the second's."""
        whole, part, shared = self._both_ways(self._shared)
        is_within = 2 * shared > self._sizes[part]
        pairs, parts = np.unique((whole * len(self.counts) + self._owner[part])[is_within], return_counts=True)
        marks, others = np.divmod(pairs[parts > 1], len(self.counts))
        return self._table(self._owner[marks], others, 1.0)

    def missed(self) -> tuple[Floats, Floats]:
        """`[N, N]`: the first map's marks on which the second has none, and their pixels."""
        mark, other, on_one = self._both_ways(self._on_one)
        seen = np.eye(len(self.counts), dtype=bool)[self._owner]
        seen[mark[on_one], self._owner[other[on_one]]] = True
        marks, others = np.nonzero(~seen)
        owners = self._owner[marks]
        return self._table(owners, others, 1.0), self._table(owners, others, self._sizes[marks])

    def shared_where_found(self) -> Floats:
        """`[N, N]`: the pixels that two maps share in marks that are on one thing."""
        mark, other, shared = self._both_ways(self._shared * self._on_one)
        return self._table(self._owner[mark], self._owner[other], shared)

    @cached_property
    def marks(self) -> Array:
        """`[N, L]`: the number that each map gives each object, or 0."""
        marks = np.zeros((len(self.counts), len(self)), int)
        marks[self._owner, self._object] = np.arange(len(self._owner)) - self._starts[self._owner] + 1
        return marks

    @cached_property
    def areas(self) -> Floats:
        """`[N, L]`: the pixels of those marks."""
        return np.append(0, self._sizes)[np.where(self.marks > 0, self.marks + self._starts[:, None], 0)]

    @cached_property
    def found(self) -> Mask:
        """`[N, L]`: whether each map marks each object, if only as a part of a larger one."""
        mark, other, on_one = self._both_ways(self._on_one)
        found = self.marks > 0
        found[self._owner[other[on_one]], self._object[mark[on_one]]] = True
        return found

    @property
    def dice(self) -> Floats:
        """`[L]`: 2·Σ|A ∩ B| / Σ(|A| + |B|) over the pairs of an object's marks; NaN if it has only one."""
        is_same = self._object[self._first] == self._object[self._second]
        shared = np.bincount(self._object[self._first], self._shared * is_same, len(self))
        return ratio(2 * shared, (np.count_nonzero(self.marks, axis=0) - 1) * self.areas.sum(axis=0), np.nan)

    @property
    def centres(self) -> Floats:
        """`[L, dimensions]`, as indices."""
        marks, pixels = self._pixels
        indices = np.unravel_index(pixels, self.numbers.shape[1:])
        sums = np.stack([np.bincount(self._object[marks], index, len(self)) for index in indices], axis=1)
        return sums / self.areas.sum(axis=0)[:, None]

    def common_part(self) -> Mask | None:
        """The masks without the objects that one left out though it marked another. None if there are no such."""
        if (is_common := self.found[self.counts > 0].all(axis=0)).all():
            return None
        kept = (np.append(False, part) for part in np.split(is_common[self._object], self._starts[1:]))
        return np.stack([part[numbers] for part, numbers in zip(kept, self.numbers, strict=True)])

    @cached_property
    def _object(self) -> Array:
        """For each mark. The best overlaps are joined first, and never two marks of one map."""
        leader, maps = list(range(len(self._owner))), [1 << owner for owner in self._owner.tolist()]

        def top(mark: int) -> int:
            while leader[mark] != mark:
                mark = leader[mark]
            return mark

        order = np.argsort(-self._iou, kind="stable")
        for pair in np.column_stack([self._first, self._second])[order[self._on_one[order]]].tolist():
            first, second = sorted(map(top, pair))
            if not maps[first] & maps[second]:
                leader[second], maps[first] = first, maps[first] | maps[second]
        return np.unique(np.array([top(mark) for mark in range(len(leader))], int), return_inverse=True)[1]

    @cached_property
    def _pixels(self) -> tuple[Array, Array]:
        """For every pixel of every mark: the mark, and the pixel's flat index."""
        flat = self.numbers.reshape(len(self.numbers), -1)
        pixels = [np.flatnonzero(each) for each in flat]
        marks = [each[inside] + (start - 1) for each, inside, start in zip(flat, pixels, self._starts, strict=True)]
        return np.concatenate(marks), np.concatenate(pixels)

    def _overlapping_marks(self) -> tuple[Array, Array, Floats]:
        """Each pair once, with the pixels that it shares."""
        if self.counts.max() <= 1 or len(self.counts) == 1:  # the usual case, which needs no pixel's number
            masks = self.numbers[self.counts > 0] > 0
            shared = np.triu(intersections(masks, masks), 1) if len(masks) > 1 else np.zeros((0, 0))
            first, second = shared.nonzero()
            return first, second, shared[first, second].astype(float)
        marks, pixels = self._pixels
        inside = sparse.csr_array((np.ones(len(marks), np.int32), (marks, np.unique(pixels, return_inverse=True)[1])))
        pairs = sparse.triu(inside @ inside.T, 1)
        return pairs.row.astype(int), pairs.col.astype(int), pairs.data.astype(float)

    def _both_ways(self, values: Array) -> tuple[Array, Array, Array]:
        return np.append(self._first, self._second), np.append(self._second, self._first), np.tile(values, 2)

    def _per_mark(self, values: Array) -> Floats:
        mark, other, both = self._both_ways(values)
        total = self._table(self._owner[mark], self._owner[other], both) + np.diag(self.counts)
        return ratio(2 * total, self.counts[:, None] + self.counts, 1.0)

    def _table(self, rows: Array, columns: Array, values: Array | float) -> Floats:
        table = np.zeros((len(self.counts),) * 2)
        np.add.at(table, (rows, columns), values)
        return table
