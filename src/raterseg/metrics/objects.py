"""Who found which object, apart from how they outlined it. Objects are matched by where they are."""

from functools import cached_property

import numpy as np
from scipy import sparse

from raterseg.core.arrays import Array, Box, Floats, Mask
from raterseg.metrics.overlap import ratio

MISMATCHES = ("missed", "split", "outlined")
"""Why a mark has no match: the other map has nothing there, divides the pixels otherwise, or overlaps too little."""
_SAME_PLACE = 0.25
"""Two marks are on one thing if they share this much of the smaller. Neighbours overlap by less."""


def is_countable(crowding: Floats) -> bool:
    """Whether masks of this `Objects.crowding` hold many objects, and not one or two with a few specks."""
    known = crowding[~np.isnan(crowding)]
    return bool(len(known) and np.median(known) > 2)


class Objects:
    """Of N numbered maps `[N, *spatial]`, in which 0 is the background.

    A mark is an object as one map has it. The marks of one thing, at most one from each map, are one of L objects,
    which are in the order of their first pixels.
    """

    def __init__(self, numbers: Array) -> None:
        self.numbers = numbers
        starts, lengths, values = _runs(numbers)
        owner, run = np.nonzero(values)
        span = int(values.max(initial=0)) + 1
        keys, mark = np.unique(owner * span + values[owner, run].astype(np.int64), return_inverse=True)
        self._owner, self._number = np.divmod(keys, span)
        self._run_marks, self._run_starts, self._run_lengths = mark, starts[run], lengths[run]
        self._sizes = np.bincount(mark, self._run_lengths)
        self.counts = np.bincount(self._owner, minlength=len(numbers))
        """`[N]`: the marks of each map."""

        inside, weighted = (
            sparse.csr_array((each, (mark, run)), (len(keys), len(starts))) for each in (run * 0 + 1, lengths[run])
        )
        pairs = (inside @ weighted.T).tocoo()
        apart = pairs.row != pairs.col
        self._mark, self._other = pairs.row[apart].astype(int), pairs.col[apart].astype(int)
        self._shared = pairs.data[apart].astype(float)
        sizes = self._sizes[self._mark], self._sizes[self._other]
        self._iou = self._shared / (sizes[0] + sizes[1] - self._shared)
        self._holds = 2 * self._shared > sizes[1]
        # A mark that is most of its map has no neighbour to be mistaken for.
        is_main = 2 * self._sizes > np.bincount(self._owner, self._sizes)[self._owner]
        self._on_one = (self._shared >= _SAME_PLACE * np.minimum(*sizes)) | (is_main[self._mark] & is_main[self._other])

    def __len__(self) -> int:
        return int(self._object.max(initial=-1)) + 1

    @property
    def crowding(self) -> Floats:
        """`[N]`: each map's area over that of its largest mark; NaN if it is empty."""
        largest = np.zeros(len(self.counts))
        np.maximum.at(largest, self._owner, self._sizes)
        return ratio(np.bincount(self._owner, self._sizes, len(largest)), largest, np.nan)

    def f1(self) -> Floats:
        """`[N, N]`: 2 × matches / (marks in both), where a match has an IoU above a half. 1 if both are empty."""
        return self._per_mark(self._iou > 0.5)

    def panoptic_quality(self) -> Floats:
        """`[N, N]`: as `f1`, with each match counting its IoU (Kirillov et al. 2019)."""
        return self._per_mark(self._iou * (self._iou > 0.5))

    def splits(self) -> Floats:
        """`[N, N]`: how many of the first map's marks hold the larger part of two or more of the second's."""
        return self._by_map(self._against(self._holds) > 1)

    def mismatches(self) -> Floats:
        """`[3, N, N]`: the first map's marks that have no match in the second, for each reason in `MISMATCHES`."""
        is_divided = self._against(self._holds) > 1
        is_piece = self._holds & is_divided[self._mark, self._owner[self._other]]
        is_divided[self._other[is_piece], self._owner[self._mark[is_piece]]] = True
        is_left = ~self._missed & (self._against(self._iou > 0.5) == 0) & ~self._own
        return np.array([self._by_map(each) for each in (self._missed, is_left & is_divided, is_left & ~is_divided)])

    def missed_areas(self) -> Floats:
        """`[N, N]`: the pixels of the first map's marks on which the second has none."""
        return self._by_map(self._missed * self._sizes[:, None])

    def shared_where_found(self) -> Floats:
        """`[N, N]`: the pixels that two maps share in marks that are on one thing."""
        return self._by_map(self._against(self._shared * self._on_one))

    @cached_property
    def marks(self) -> Array:
        """`[N, L]`: the number that each map gives each object, or 0."""
        return self._by_object(self._number)

    @cached_property
    def areas(self) -> Floats:
        """`[N, L]`: the pixels of those marks."""
        return self._by_object(self._sizes)

    @cached_property
    def found(self) -> Mask:
        """`[N, L]`: whether each map marks each object, if only as a part of a larger one."""
        found = self.marks > 0
        found[self._owner[self._other[self._on_one]], self._object[self._mark[self._on_one]]] = True
        return found

    @property
    def dice(self) -> Floats:
        """`[L]`: 2·Σ|A ∩ B| / Σ(|A| + |B|) over the pairs of an object's marks; NaN if it has only one."""
        is_same = self._object[self._mark] == self._object[self._other]
        shared = np.bincount(self._object[self._mark], self._shared * is_same, len(self))
        return ratio(shared, (np.count_nonzero(self.marks, axis=0) - 1) * self.areas.sum(axis=0), np.nan)

    @cached_property
    def centres(self) -> Floats:
        """`[L, dimensions]`, as indices."""
        objects, middles = self._object[self._run_marks], np.mean(self._run_ends, axis=0)
        sums = [np.bincount(objects, index * self._run_lengths, len(self)) for index in middles.T]
        return np.stack(sums, axis=1) / self.areas.sum(axis=0)[:, None]

    @cached_property
    def boxes(self) -> list[Box]:
        """Around all of each object's marks."""
        objects, (first, last) = self._object[self._run_marks], self._run_ends
        low, high = np.tile(self.numbers.shape[1:], (len(self), 1)), np.zeros((len(self), first.shape[1]), int)
        np.minimum.at(low, objects, first)
        np.maximum.at(high, objects, last + 1)
        return [tuple(map(slice, *ends)) for ends in zip(low.tolist(), high.tolist(), strict=True)]

    def holdings(self) -> Array:
        """`[4, n]`: a map and an object whose mark holds the larger part of another object's, and then those of that.

        The largest overlaps are last.
        """
        whole, part = self._mark, self._other
        rows = np.flatnonzero(self._holds & (self._object[whole] != self._object[part]))
        rows = rows[np.argsort(self._shared[rows], kind="stable")]
        return np.array([table[marks[rows]] for marks in (whole, part) for table in (self._owner, self._object)])

    def common_part(self) -> Mask | None:
        """The masks without the objects that one left out though it marked another. None if there are no such."""
        if (is_common := self.found[self.counts > 0].all(axis=0)).all():
            return None
        kept = zip(self.numbers, self.marks * is_common, strict=True)
        return np.stack([np.isin(numbers, marks[marks > 0]) for numbers, marks in kept])

    @cached_property
    def _object(self) -> Array:
        """For each mark. The best overlaps are joined first, and never two marks of one map."""
        leader, maps = list(range(len(self._owner))), [1 << owner for owner in self._owner.tolist()]

        def top(mark: int) -> int:
            while leader[mark] != mark:
                mark = leader[mark]
            return mark

        rows = np.flatnonzero(self._on_one & (self._mark < self._other))
        pairs = np.column_stack([self._mark, self._other])
        # Equal overlaps go by position, so that neither the maps' order nor their numbers matter.
        begins = self._run_starts[np.unique(self._run_marks, return_index=True)[1]]
        for pair in pairs[rows[np.lexsort([begins[pairs[rows]].sum(axis=1), -self._iou[rows]])]].tolist():
            first, second = sorted(map(top, pair), key=begins.__getitem__)
            if not maps[first] & maps[second]:
                leader[second], maps[first] = first, maps[first] | maps[second]
        tops, which = np.unique(np.array([top(mark) for mark in range(len(leader))], int), return_inverse=True)
        return np.argsort(np.lexsort([np.bincount(which, self._sizes), begins[tops]]))[which]

    @cached_property
    def _own(self) -> Mask:
        return self._owner[:, None] == np.arange(len(self.counts))

    @cached_property
    def _missed(self) -> Mask:
        """`[marks, N]`"""
        return (self._against(self._on_one) == 0) & ~self._own

    @cached_property
    def _run_ends(self) -> tuple[Array, Array]:
        """The indices `[runs, dimensions]` of each run's first and last pixel."""
        first = np.stack(np.unravel_index(self._run_starts, self.numbers.shape[1:]), axis=1)
        return first, np.column_stack([first[:, :-1], first[:, -1] + self._run_lengths - 1])

    def _against(self, values: Array) -> Floats:
        """`[marks, N]`: the sums of a value for each overlap, by its first mark and its second mark's map."""
        count = len(self.counts)
        sums = np.bincount(self._mark * count + self._owner[self._other], values, len(self._owner) * count)
        return sums.reshape(-1, count).astype(float)

    def _by_map(self, values: Array) -> Floats:
        """`[N, N]`: the sums of `[marks, N]` over each map's marks."""
        return self._own.T @ values.astype(float)

    def _by_object(self, values: Array) -> Array:
        table = np.zeros((len(self.counts), len(self)), values.dtype)
        table[self._owner, self._object] = values
        return table

    def _per_mark(self, values: Array) -> Floats:
        total = self._by_map(self._against(values)) + np.diag(self.counts)
        return ratio(2 * total, self.counts[:, None] + self.counts, 1.0)


def _runs(numbers: Array) -> tuple[Array, Array, Array]:
    """The flat start, the length and the values `[N, runs]` of the stretches of a row in which no map changes.

    There are about as many as there are pixels on the objects' edges, so a large organ costs little.
    """
    flat = numbers.reshape(len(numbers), -1)
    is_start = np.zeros(flat.shape[1], bool)
    is_start[:: numbers.shape[-1]] = True
    for each in flat:
        is_start[1:] |= each[1:] != each[:-1]
    starts = np.flatnonzero(is_start)
    return starts, np.diff(starts, append=flat.shape[1]), flat[:, starts]
