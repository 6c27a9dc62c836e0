"""How near a model's consensus comes to the masks, beside how near the raters come to each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from raterseg.core.crops import Crop
from raterseg.core.errors import argument, counted, some
from raterseg.data.cases import Case, rater_indices
from raterseg.data.masks.structure_masks import StructureMasks
from raterseg.metrics.overlap import areas, dice_matrix

_POOR = 0.7
"""Of the raters' own Dice."""
_USUAL_AGREEMENT = 0.7
"""Stands in for that where no image has two raters."""
_FEW_GROUPS = 5


@dataclass(frozen=True)
class Quality:
    """Of one structure, on the masks that are not empty."""

    structure: str
    dice: float
    raters_dice: float | None
    groups: int
    """How many images, or groups of them, it rests on."""
    is_held_out: bool

    @property
    def is_poor(self) -> bool:
        return self.dice < _POOR * (self.raters_dice or _USUAL_AGREEMENT)

    def __str__(self) -> str:
        peers = "" if self.raters_dice is None else f", and the raters {self.raters_dice:.2f} with each other"
        return f"the consensus has a Dice of {self.dice:.2f} with the masks{peers}"


class QualityCheck:
    def __init__(self, is_held_out: bool) -> None:
        self._is_held_out = is_held_out
        self._dice, self._peers = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
        self._groups = defaultdict[str, set[str]](set)

    def add(self, case: Case, structure: str, drawn: StructureMasks, consensus: Crop) -> None:
        sizes, raters = areas(drawn.masks), np.array(rater_indices(drawn.annotations))
        if not sizes.any():
            return
        shared = np.array([consensus.overlap(crop) for crop in drawn.crops()])
        self._dice[structure].append(fmean(2 * shared[sizes > 0] / (sizes[sizes > 0] + consensus.values.sum())))
        self._groups[structure].add(case.unit)
        if (pairs := (raters[:, None] != raters) & (sizes > 0)[:, None] & (sizes > 0)).any():
            self._peers[structure].append(fmean(dice_matrix(drawn.masks, drawn.masks)[pairs]))

    def result(self) -> tuple[Quality, ...]:
        return tuple(
            Quality(
                structure,
                round(fmean(scores), 4),
                round(fmean(self._peers[structure]), 4) if self._peers[structure] else None,
                len(self._groups[structure]),
                self._is_held_out,
            )
            for structure, scores in self._dice.items()
        )


def poor_lines(quality: Sequence[Quality]) -> Iterator[str]:
    if poor := [each for each in quality if each.is_poor]:
        worst = min(poor, key=lambda each: each.dice)
        which = f" at {some(each.structure for each in poor)}" if len(quality) > 1 else ""
        yield (
            f"This model is poor{which}: {f'for {worst.structure}, ' * (len(poor) > 1)}{worst}. Do not rely on those "
            f"masks, or on how its raters differ there. Train for longer ({argument('minutes')}), or on more images."
        )


def quality_lines(quality: Sequence[Quality]) -> Iterator[str]:
    if not quality:
        return
    groups = max(each.groups for each in quality)
    images = counted(groups, f"independent {'validation' if quality[0].is_held_out else 'training'} case")
    doubt = "" if groups >= _FEW_GROUPS and quality[0].is_held_out else ", which is only a rough guide"
    yield f"On {images}{doubt}:"
    for each in quality:
        yield f"  {each.structure}: {each}"
