"""Less is More: Ribeiro et al. 2020. `naive`, without the images that raters dispute."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from raterseg.core.errors import RatersegError, argument
from raterseg.data.cases import Case
from raterseg.data.dataset import Dataset
from raterseg.methods.base import DiceOptions, TrainingSubsets
from raterseg.methods.batch import Batch
from raterseg.methods.unnamed.naive import Naive
from raterseg.metrics.agreement import Overlaps, mean_over_pairs

_SQUARE = 5


@dataclass(frozen=True)
class LessIsMoreOptions(DiceOptions):
    kappa: float = 0.5
    cleanup: Literal["none", "opening", "convex-hull"] = "none"


class LessIsMore(Naive):
    options_type = LessIsMoreOptions

    @classmethod
    def training_subsets(cls, data: Dataset, options: LessIsMoreOptions, seed: int) -> TrainingSubsets:
        agreed = data.with_cases(case for case in data.cases if _kappa(data, case) > options.kappa)
        if not agreed.cases:
            raise RatersegError(
                f"{data.origin}: no training image's masks agree with a kappa above {options.kappa}. "
                f"Lower it, as in {argument('options', {'kappa': 0.3})}."
            )
        return [(agreed,)]

    @classmethod
    def caveat(cls, data: Dataset) -> str | None:
        return None if data.most_masks > 1 else "with one mask per image it drops nothing, and equals naive"

    def loss(self, batch: Batch) -> Tensor:
        masks = batch.masks.where(batch.masks.isnan(), cleaned(batch.masks.nan_to_num(), self.options.cleanup))
        return super().loss(replace(batch, masks=masks))


def _kappa(data: Dataset, case: Case) -> float:
    """The mean pairwise Cohen's kappa, over the structures with several masks; 1 if there are none."""
    contested = np.flatnonzero(data.annotated(case).sum(axis=0) > 1).tolist()
    kappas = [
        mean_over_pairs(Overlaps(Overlaps.of(drawn.masks).shared, drawn.pixels).cohen_kappa())
        for drawn in data.structure_masks(case, contested)
        if drawn.pixels
    ]
    return sum(kappas) / len(kappas) if kappas else 1.0


def cleaned(masks: Tensor, cleanup: str) -> Tensor:
    if cleanup == "none":
        return masks
    eroded = -F.max_pool2d(-masks, _SQUARE, 1, _SQUARE // 2)
    opened = F.max_pool2d(eroded, _SQUARE, 1, _SQUARE // 2)
    if cleanup == "opening":
        return opened
    from skimage.morphology import convex_hull_image  # slow to import, and seldom needed

    planes = (opened > 0.5).flatten(0, 1).cpu().numpy()
    hulls = [torch.from_numpy(convex_hull_image(plane) if plane.any() else plane) for plane in planes]
    return torch.stack(hulls).view(masks.shape).to(masks)
