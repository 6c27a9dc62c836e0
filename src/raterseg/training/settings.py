"""What the user asked `train` for. None leaves the choice to the plan."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from raterseg.errors import RatersegError, unknown
from raterseg.model.preprocessing import SIZE_STEP

AUGMENTATIONS = ("full", "no-flips", "none")
_MOST_STYLES = 32


@dataclass(frozen=True)
class Settings:
    method: str | None = None
    recipe: str = "default"
    options: Mapping[str, object] = field(default_factory=dict)
    minutes: float | None = None
    steps: int | None = None
    epochs: int | None = None
    size: int | None = None
    patches: bool | None = None
    batch_size: int | None = None
    augment: str | None = None
    encoder: str | None = None
    encoder_weights: str | None = None
    pretrained: bool = True
    styles: int | Literal["auto"] | None = None
    ignore_raters: bool = False
    exclude_raters: tuple[str, ...] = ()
    exclude: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        budgets = [f"--{name}" for name in ("minutes", "steps", "epochs") if getattr(self, name) is not None]
        if len(budgets) > 1:
            raise RatersegError(f"{' and '.join(budgets)} are each a budget. Give only one.")
        for name in ("minutes", "steps", "epochs", "batch_size"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise RatersegError(f"--{name.replace('_', '-')} is {value}. Give a number above 0.")
        if self.styles not in (None, "auto", *range(1, _MOST_STYLES + 1)):
            raise RatersegError(f"--styles is {self.styles}. Give auto, or a number from 1 to {_MOST_STYLES}.")
        if not 0 <= self.seed < 2**32:
            raise RatersegError(f"--seed is {self.seed}. Give a number from 0 to {2**32 - 1}.")
        if self.size is not None and (self.size < 2 * SIZE_STEP or self.size % SIZE_STEP):
            nearest = max(2, round(self.size / SIZE_STEP)) * SIZE_STEP
            raise RatersegError(f"--size must be a multiple of {SIZE_STEP}, from {2 * SIZE_STEP} up. Try {nearest}.")
        if self.augment not in (None, *AUGMENTATIONS):
            raise unknown("augmentation", str(self.augment), AUGMENTATIONS)
        if self.encoder_weights is not None and not self.pretrained:
            raise RatersegError("--encoder-weights and --no-pretrained contradict each other. Give only one.")

    def to_json(self) -> dict[str, Any]:
        """Only what was asked for."""
        asked = {name: value for name, value in asdict(self).items() if value != getattr(Settings(), name)}
        return asked | ({"options": {key: str(value) for key, value in self.options.items()}} if self.options else {})

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Settings":
        return cls(**{**document, "exclude_raters": tuple(document.get("exclude_raters", ()))})


def parse_styles(text: str | None) -> int | Literal["auto"] | None:
    if text is None or text.strip().lower() == "auto":
        return None if text is None else "auto"
    if not text.strip().isdecimal():
        raise RatersegError(f"--styles is '{text}'. Give auto, or a number from 1 to {_MOST_STYLES}.")
    return int(text)
