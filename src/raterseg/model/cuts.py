"""The share of the votes at which a volume's consensus is cut.

Where raters doubt that a small lesion is there at all, its expected share stays below a half, and a cut there leaves
nothing. Most raters' masks then agree better with a lower cut.
"""

from collections import defaultdict

import numpy as np

from raterseg.arrays import Floats
from raterseg.data.crops import Crop, box_around
from raterseg.data.structure_masks import StructureMasks
from raterseg.metrics.intervals import lower_bound
from raterseg.metrics.overlap import dice_matrix

FEWEST_GROUPS = 8
_CANDIDATES = np.array([0.5, 0.45, 0.4, 0.35, 0.3, 0.25, 0.55, 0.6], np.float32)
_LEAST_GAIN = 0.002


class CutTrials:
    """Each cut's mean Dice with the held-out masks of one structure, the empty ones included."""

    def __init__(self) -> None:
        self._dice: dict[str, list[Floats]] = defaultdict(list)

    def add(self, group: str, drawn: StructureMasks, probabilities: Crop) -> None:
        found = Crop(probabilities.values > _CANDIDATES.min(), probabilities.box, drawn.shape).tight()
        box = box_around([found, *drawn.crops()], drawn.shape)
        cut = np.less.outer(_CANDIDATES, probabilities.within(box))
        self._dice[group].append(dice_matrix(cut, np.stack([crop.within(box) for crop in drawn.crops()])).mean(axis=1))

    def best(self) -> float:
        """A half, unless the best cut is clearly better over the groups."""
        if len(self._dice) < FEWEST_GROUPS:
            return 0.5
        dice = np.array([np.mean(rows, axis=0) for rows in self._dice.values()])
        gains = dice - dice[:, :1]
        is_clear = np.array([lower_bound(column) > _LEAST_GAIN for column in gains.T])
        return round(float(_CANDIDATES[(gains.mean(axis=0) * is_clear).argmax()]), 2)
