"""The share of the votes at which a volume's consensus is cut.

Where raters doubt that a small lesion is there at all, its expected share stays below a half, and a cut there leaves
nothing. Most raters' masks then agree better with a lower cut.
"""

import numpy as np

from raterseg.core.arrays import Floats
from raterseg.core.crops import Crop, box_around
from raterseg.data.masks.structure_masks import StructureMasks
from raterseg.metrics.overlap import dice_matrix
from raterseg.metrics.trials import clearly_best, group_means

FEWEST_GROUPS = 8
_CANDIDATES = np.array([0.5, 0.45, 0.4, 0.35, 0.3, 0.25, 0.55, 0.6], np.float32)


class CutTrials:
    """Each cut's mean Dice with the held-out masks of one structure, the empty ones included."""

    def __init__(self) -> None:
        self._dice: list[Floats] = []
        self._groups: list[str] = []

    def add(self, group: str, drawn: StructureMasks, probabilities: Crop) -> None:
        found = Crop(probabilities.values > _CANDIDATES.min(), probabilities.box, drawn.shape).tight()
        box = box_around([found, *drawn.crops()], drawn.shape)
        cut = np.less.outer(_CANDIDATES, probabilities.within(box))
        self._groups.append(group)
        self._dice.append(dice_matrix(cut, np.stack([crop.within(box) for crop in drawn.crops()])).mean(axis=1))

    def best(self) -> float:
        """A half, unless the best cut is clearly better over the groups."""
        if len(set(self._groups)) < FEWEST_GROUPS:
            return 0.5
        return round(float(_CANDIDATES[clearly_best(group_means(self._dice, self._groups))]), 2)
