"""What is scored: a model's outputs, or masks that another tool wrote."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from raterseg.arrays import Floats, Mask
from raterseg.data.dataset import Annotation, Dataset
from raterseg.metrics.intervals import Estimate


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
    ranges: Sequence[Mapping[str, Estimate]] | None = None
    """For each structure, the measurements with the range that raters would give."""


class OutputSource(Protocol):
    label: str
    variants: tuple[str, ...]
    structures: list[int]
    """Those of the data set's structures that are scored."""
    is_hard: bool
    """Whether none of the outputs so far came with probabilities."""

    def has(self, data: Dataset) -> bool:
        """Whether there are outputs for all these images."""

    def outputs(self, data: Dataset) -> Iterator[Outputs]: ...


def given_outputs(read: list[tuple[Mask, Floats | None]], channels: list[int], has_consensus: bool) -> Outputs:
    """From each output's masks and probabilities. Without a consensus among them, their mean stands in for it.

    `read` is emptied along the way, so that a large volume is not held twice.
    """
    masks, shares = np.empty((len(read), len(channels), *read[0][0].shape[1:]), bool), []
    for row in masks:
        hard, soft = read.pop(0)
        np.take(hard, channels, axis=0, out=row, mode="clip")  # which unlike the default makes no copy
        shares.append(row if soft is None else soft[channels])
    if has_consensus:
        return Outputs(masks, shares.__getitem__)
    mean = np.mean(shares, axis=0)
    return Outputs(np.concatenate([mean[None] > 0.5, masks]), [mean, *shares].__getitem__)


def output_of(mask: Annotation, source: OutputSource) -> int:
    """The number of its rater's output, or else of the consensus."""
    return 1 + source.variants.index(mask.rater) if mask.rater in source.variants else 0
