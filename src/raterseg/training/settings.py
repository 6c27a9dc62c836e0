"""What the user asked `train` for. None leaves the choice to the plan."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from raterseg.errors import RatersegError, unknown
from raterseg.model.preprocessing import SIZE_STEP

AUGMENTATIONS = ("full", "no-flips", "none")


@dataclass(frozen=True)
class Settings:
    method: str | None
    recipe: str
    options: Mapping[str, object]
    minutes: float | None
    steps: int | None
    epochs: int | None
    size: int | None
    patches: bool | None
    batch_size: int | None
    augment: str | None
    encoder: str | None
    encoder_weights: Path | None
    pretrained: bool
    styles: int | None
    seed: int
    device: str

    def __post_init__(self) -> None:
        budgets = [f"--{name}" for name in ("minutes", "steps", "epochs") if getattr(self, name) is not None]
        if len(budgets) > 1:
            raise RatersegError(f"{' and '.join(budgets)} are each a budget. Give only one.")
        for name in ("minutes", "steps", "epochs", "batch_size", "styles"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise RatersegError(f"--{name.replace('_', '-')} is {value}. Give a number above 0.")
        if not 0 <= self.seed < 2**32:
            raise RatersegError(f"--seed is {self.seed}. Give a number from 0 to {2**32 - 1}.")
        if self.size is not None and (self.size < 2 * SIZE_STEP or self.size % SIZE_STEP):
            nearest = max(2, round(self.size / SIZE_STEP)) * SIZE_STEP
            raise RatersegError(f"--size must be a multiple of {SIZE_STEP}, from {2 * SIZE_STEP} up. Try {nearest}.")
        if self.augment not in (None, *AUGMENTATIONS):
            raise unknown("augmentation", str(self.augment), AUGMENTATIONS)
        if self.encoder_weights is not None and not self.pretrained:
            raise RatersegError("--encoder-weights and --no-pretrained contradict each other. Give only one.")
