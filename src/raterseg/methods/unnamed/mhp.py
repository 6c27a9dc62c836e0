"""Multiple hypothesis prediction: Rupprecht et al. 2017."""

from dataclasses import dataclass

from torch import Tensor

from raterseg.core.errors import RatersegError
from raterseg.methods.batch import Batch
from raterseg.methods.unnamed.hypotheses import Hypotheses
from raterseg.nn.losses import dice_table, probabilities


@dataclass(frozen=True)
class MhpOptions:
    epsilon: float = 0.05
    """The weight that the outputs which lose a mask share."""

    def __post_init__(self) -> None:
        if self.epsilon >= 1:
            raise RatersegError(f"The option epsilon is {self.epsilon}. Give a number below 1.")


class Mhp(Hypotheses):
    options_type = MhpOptions

    def loss(self, batch: Batch) -> Tensor:
        styles = probabilities(self.styles(batch.images))
        losses = 1 - dice_table(styles, batch.masks, batch.image_index, batch.annotated, as_loss=True)
        if self.task.styles == 1:
            return losses.mean()
        best = losses.min(dim=1).values
        others = (losses.sum(dim=1) - best) / (self.task.styles - 1)
        return ((1 - self.options.epsilon) * best + self.options.epsilon * others).mean()
