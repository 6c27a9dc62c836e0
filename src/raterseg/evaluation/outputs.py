"""What is scored: a model's outputs, or masks that another tool wrote."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from raterseg.arrays import Floats, Mask
from raterseg.data.dataset import Dataset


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
