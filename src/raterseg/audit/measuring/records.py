"""The tables of numbers that one pass over the masks leaves for each structure.

Each is a NumPy record array, so memory grows by a few numbers per mask and never by its pixels.
"""

from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from raterseg.core.arrays import Array, Floats, Mask

UNNAMED = -1
Columns = Mapping[str, ArrayLike]
"""Some rows of a table, column by column. One number stands for all of the rows."""

_WHOLE_NUMBERS = {
    *("case", "mask", "masks", "rater", "raters", "value", "fingerprint", "object", "objects", "lone_objects"),
    *(
        "first",
        "second",
        "first_rater",
        "second_rater",
        "found_by",
        "marked_by",
        "opinion",
        "splits_of_first",
        "splits_of_second",
    ),
}


@dataclass(frozen=True, eq=False)
class Measurements:
    """For one structure. `case`, `mask`, `first` and `second` count the data set's cases and annotations."""

    images: Array
    pairs: Array
    masks: Array
    values: Array
    """Agreement among the masks of one image that share a `--by` value."""
    objects: Array
    finders: dict[int, Mask]
    """By case, `[2, masks, objects]`: which mask found which, and which has it as an object of its own."""
    sizes: dict[str, Floats]
    """By column, such as `volume_ml` or a ratio's name: a value for each row of `masks`."""
    consensus_sizes: dict[str, Floats]
    """The same of that image's consensus, if it is the reference, and else NaN."""
    is_countable: bool
    """Whether the structure comes as many objects."""


class GrowingTable:
    def __init__(self) -> None:
        self._numbers, self._columns = array("d"), ["case"]

    def add(self, count: int, columns: Columns) -> None:
        """Every call has the same columns."""
        rows = np.empty((count, len(columns)))
        for index, values in enumerate(columns.values()):
            rows[:, index] = values
        self._columns = list(columns)
        self._numbers.frombytes(rows.tobytes())

    def records(self) -> Array:
        records = np.frombuffer(self._numbers, [(name, float) for name in self._columns])
        return records.astype([(name, np.int64 if name in _WHOLE_NUMBERS else float) for name in self._columns])


def grouped(records: Array, *columns: str) -> Iterator[tuple[tuple[int, ...], Array]]:
    """The records for each combination of the columns' values, in rising order."""
    if not len(records):
        return
    order = np.lexsort([records[column] for column in reversed(columns)])
    keys = np.stack([records[column][order] for column in columns], axis=1)
    for rows in np.split(order, np.flatnonzero(np.diff(keys, axis=0).any(axis=1)) + 1):
        yield tuple(int(records[column][rows[0]]) for column in columns), records[rows]


def per_image(rows: Array, column: str) -> tuple[Array, Array]:
    """The images that have a value, and the mean on each."""
    known = ~np.isnan(rows[column])
    cases, which = np.unique(rows["case"][known], return_inverse=True)
    return cases, np.bincount(which, rows[column][known]) / np.bincount(which)
