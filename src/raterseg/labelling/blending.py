"""The model as one more opinion on a mask, and how much that opinion has earned on held-out masks.

Contours are mixed as signed distances, so a weight of a quarter moves an edge a quarter of the way.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy import ndimage

from raterseg.core.arrays import Floats, Mask
from raterseg.core.crops import Crop, box_around
from raterseg.data.cases import rater_indices
from raterseg.data.masks.structure_masks import StructureMasks
from raterseg.fusion.midway import consensus_mask
from raterseg.metrics.overlap import dice
from raterseg.metrics.trials import LEAST_GAIN, group_means, sure_gains
from raterseg.model.calibration.blend import Blend

FEWEST_GROUPS = 4
_CANDIDATES = tuple(product((0.0, 0.5, 1.0), (0.0, 0.15, 0.35, 0.6, 1.0, 1.5)))
_MASKS_TRIED = 8


class Contours:
    """A mask, the model's consensus, and what the model expects of those who drew the mask."""

    def __init__(self, drawn: Crop, expected: Crop, consensus: Crop, spacing: Sequence[float]) -> None:
        crops = [crop.tight() for crop in (drawn, expected, consensus)]
        self.box = box_around(crops, drawn.shape, margin=max(max(crop.values.shape) for crop in crops) // 8 + 2)
        mask, habitual, agreed = (crop.within(self.box) for crop in crops)
        self.dice = dice(mask, habitual)
        # Whether an object is there at all is for the raters to say, so only objects that both found are moved.
        self._kept = mask & ~_parts_meeting(mask, agreed)
        mask, agreed = mask & ~self._kept, _parts_meeting(agreed, mask)
        self.can_move = bool(mask.any())
        if self.can_move:
            habitual = _parts_meeting(habitual, agreed)
            self._drawn, self._consensus = _signed_distance(mask, spacing), _signed_distance(agreed, spacing)
            is_known = habitual.any() and not np.array_equal(habitual, agreed)
            self._habit = _signed_distance(habitual, spacing) - self._consensus if is_known else np.float32(0)

    def distances(self, habit: float, weight: float, raters: int = 1) -> Floats:
        """From the blended edge, above 0 inside."""
        share = weight / (raters + weight)
        blended = (1 - share) * (self._drawn - habit * self._habit) + share * self._consensus
        return np.where(self._kept, np.float32(np.inf), blended)


class Trials:
    """What each blend would have gained on the held-out masks of one structure."""

    def __init__(self) -> None:
        self._gains: list[Floats] = []
        self._groups: list[str] = []
        self._dice: list[float] = []

    def add(
        self, group: str, drawn: StructureMasks, expected: Sequence[Crop], consensus: Crop, spacing: Sequence[float]
    ) -> None:
        """`expected` has the model's output for the rater of each mask."""
        raters, masks = np.array(rater_indices(drawn.annotations)), drawn.crops()
        if not raters.any():
            return
        for row in np.unique(np.linspace(0, len(masks) - 1, _MASKS_TRIED).round().astype(int)):
            if not masks[row].values.any():
                continue
            contours, gains = Contours(masks[row], expected[row], consensus, spacing), np.zeros(len(_CANDIDATES))
            if contours.can_move:
                self._dice.append(contours.dice)
                others = np.flatnonzero(raters != raters[row])
                agreed = consensus_mask([masks[other] for other in others], raters[others].tolist(), spacing)
                box = box_around([Crop(agreed.values, contours.box, drawn.shape), agreed], drawn.shape)
                blends = (Crop(contours.distances(*each) > 0, contours.box, drawn.shape) for each in _CANDIDATES)
                target = agreed.within(box)
                gains = np.array([dice(blend.within(box), target) for blend in blends])
            self._gains.append(gains - gains[0])
            self._groups.append(group)

    def best(self) -> Blend:
        """The blend whose gain has the highest lower bound, over groups."""
        count = len(set(self._groups))
        if count < FEWEST_GROUPS:
            return Blend(groups=count)
        bounds = sure_gains(gains := group_means(self._gains, self._groups))
        if bounds[best := int(bounds.argmax())] <= LEAST_GAIN:
            return Blend(groups=count)
        gain, least_dice = np.round([gains[:, best].mean(), np.quantile(self._dice, 0.02)], 4).tolist()
        return Blend(*_CANDIDATES[best], gain, count, least_dice)


def _parts_meeting(mask: Mask, other: Mask) -> Mask:
    parts, count = ndimage.label(mask, np.ones((3,) * mask.ndim))
    meets = np.bincount(parts[other], minlength=count + 1) > 0
    meets[0] = False
    return meets[parts]


def _signed_distance(mask: Mask, spacing: Sequence[float]) -> Floats:
    """In units of the finest spacing."""
    steps = np.array(spacing) / min(spacing)
    if mask.all():
        return np.full(mask.shape, max(mask.shape), np.float32)
    inside, outside = (ndimage.distance_transform_edt(side, steps) for side in (mask, ~mask))
    return np.where(mask, inside - 0.5, 0.5 - outside).astype(np.float32)
