"""What is scored: a model's outputs, or masks that another tool wrote."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from raterseg.arrays import Floats, Mask
from raterseg.data.dataset import Dataset
from raterseg.errors import RatersegError, some, warn


@dataclass(frozen=True)
class Outputs:
    """For one image. Output 0 is the consensus and the variants follow; K counts the scored structures."""

    masks: Mask
    """`[1 + V, K, H, W]`"""
    probabilities: Callable[[int], Floats | Mask]
    """From an output's number to `[K, H, W]`."""
    samples: Mask | None = None
    """`[S, K, H, W]`"""
    classified: list[int] | None = None
    """The style that a classifier sees in each of the image's masks."""


class OutputSource(Protocol):
    label: str
    variants: tuple[str, ...]
    structures: list[int]
    """Those of the data set's structures that are scored."""

    def has(self, data: Dataset) -> bool:
        """Whether there are outputs for all these images."""

    def outputs(self, data: Dataset) -> Iterator[Outputs]: ...


def match_structures(data: Dataset, predicted: tuple[str, ...]) -> dict[int, int]:
    """From the data set's structures to the predicted ones: by name, or the only one to the only one."""
    names = data.structures.names
    if len(names) == len(predicted) == 1:
        return {0: 0}
    pairs = {index: predicted.index(name) for index, name in enumerate(names) if name in predicted}
    if not pairs:
        raise RatersegError(
            f"{data.origin}: its structures ({some(names, 6)}) are not those predicted ({some(predicted, 6)}). "
            "Give them the same names under [structures] in dataset.toml."
        )
    if unscored := [name for name in names if name not in predicted]:
        warn(f"Not predicted, so not scored: {some(unscored, 6)}.")
    return pairs
