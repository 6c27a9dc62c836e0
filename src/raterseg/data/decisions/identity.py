"""Whether stored masks are about today's structures, and lie on today's grid."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raterseg.core.crops import Crop, box_around
from raterseg.core.grids import Grid, Orientation
from raterseg.core.lattices import Location, locate
from raterseg.core.names import respelt
from raterseg.data.cases import Case
from raterseg.data.dataset import Dataset

_BY_VALUE = re.compile(r"value-\d+|colour-[0-9a-fA-F]{6}")


@dataclass(frozen=True)
class StoredGrid:
    """The grid that a mask's indices refer to."""

    shape: tuple[int, ...]
    matrix: tuple[float, ...]
    unit: str

    def __post_init__(self) -> None:
        if len(self.matrix) != (len(self.shape) + 1) ** 2 or not np.isfinite(self.matrix).all():
            raise ValueError("the grid's matrix does not fit its shape")

    @classmethod
    def of(cls, grid: Grid) -> "StoredGrid":
        return cls(tuple(map(int, grid.shape)), tuple(map(float, grid.matrix)), grid.unit)

    def fits(self, grid: Grid) -> bool:
        """A picture that had no spacing, or has none now, contradicts nothing."""
        if self.shape != grid.shape:
            return False
        if grid.dimensions == 2:
            return self.unit != grid.unit or np.allclose(self.matrix, grid.matrix, rtol=1e-3, atol=0)
        in_place = Location(Orientation((0, 1, 2), ()), (0, 0, 0), self.shape)
        return locate(Grid(self.shape, self.matrix), grid) == in_place


def same_structures(stored: Collection[str], names: Sequence[str]) -> dict[str, int]:
    """From the stored names to today's structures. A lone one that nobody had named stands for another lone one."""
    if len(stored) == len(names) == 1:
        both = [*stored, *names]
        if "foreground" in both or sum(bool(_BY_VALUE.fullmatch(name)) for name in both) == 1:
            return {both[0]: 0}
    return {old: names.index(new) for old, new in zip(stored, respelt(stored, names), strict=True) if new in names}


def is_copy_of_drawn(data: Dataset, case: Case, masks: Mapping[int, Crop], rater: str | None) -> bool:
    """Whether some structure is just what the rater drew or, without one, what a certain number of raters marked.

    `rater` is a label on the review page. This shows that indices which were stored without a grid still hold.
    """
    filled = {structure: mask for structure, mask in masks.items() if mask.values.any()}
    for drawn in data.structure_masks(case, filled):
        mask, crops = filled[drawn.structure], drawn.crops()
        box = box_around([mask, *crops], case.shape)
        if rater is None:
            votes = np.sum([crop.within(box) for crop in crops], axis=0)
            sources = [votes >= least for least in range(1, len(crops) + 1)]
        else:
            pairs = zip(drawn.annotations, crops, strict=True)
            sources = [crop.within(box) for theirs, crop in pairs if rater.startswith(theirs.rater or "")]
        if any(np.array_equal(source, mask.within(box)) for source in sources):
            return True
    return not filled
