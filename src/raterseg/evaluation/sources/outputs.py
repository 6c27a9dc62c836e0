"""What is scored: a model's outputs, or masks that another tool wrote."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from raterseg.core.arrays import Array, Floats
from raterseg.core.crops import Crop, box_around, slabs, whole_box
from raterseg.core.grids import Grid
from raterseg.core.objects import connected_parts, renumbered
from raterseg.data.cases import Annotation, Case
from raterseg.data.dataset import Dataset
from raterseg.data.masks.slab_masks import SlabMasks
from raterseg.fusion.midway import split_ties
from raterseg.metrics.intervals import Estimate


@dataclass(frozen=True)
class Outputs:
    """For one image. Output 0 is the consensus and the variants follow; K counts the scored structures."""

    masks: Sequence[SlabMasks]
    channels: Sequence[int]
    """For each of the K structures, its place in `masks` and `samples`."""
    probabilities: Callable[[int, int], Crop]
    """From an output's number and such a place."""
    numbered: Callable[[int, int], Crop | None] = lambda output, channel: None
    """Likewise, where an output keeps touching objects apart."""
    samples: Sequence[SlabMasks] = ()
    classified: list[int] | None = None
    """The style that a classifier sees in each of the image's masks."""
    ranges: Sequence[Mapping[str, Estimate]] | None = None
    """For each structure, the measurements with the range that raters would give."""
    is_hard: bool = False
    """Whether none came with probabilities."""

    def mask(self, output: int, structure: int) -> Crop:
        return self.masks[output].crop(self.channels[structure]).tight()

    def objects(self, output: int, structure: int) -> Crop:
        """A numbered map."""
        if numbers := self.numbered(output, self.channels[structure]):
            return numbers
        mask = self.mask(output, structure)
        return replace(mask, values=connected_parts(mask.values)) if mask.values.size else mask

    def probability(self, output: int, structure: int) -> Crop:
        return self.probabilities(output, self.channels[structure])


class OutputSource(Protocol):
    label: str
    variants: tuple[str, ...]
    structures: list[int]
    """Those of the data set's structures that are scored."""
    with_objects: frozenset[int]
    """Those that come as many objects."""
    is_hard: bool
    """Whether none of the outputs so far came with probabilities."""

    def has(self, data: Dataset) -> bool:
        """Whether there are all outputs for all these images."""

    def has_any(self, case: Case) -> bool:
        """Whether the image has been predicted at all."""

    def outputs(self, data: Dataset) -> Iterator[Outputs]: ...


def given_outputs(
    read: Iterable[tuple[Array, Floats | None]], channels: list[int], has_consensus: bool, grid: Grid
) -> Outputs:
    """From each output's masks or numbered maps, and its probabilities. Their fusion stands in for a consensus."""
    # Packed one by one, so that only one output of a large volume is ever whole.
    masks, shares, numbers = map(list, zip(*map(_packed, read), strict=True))

    def given(output: int, channel: int) -> Crop:
        return masks[output].crop(channel) if shares[output] is None else Crop.of(shares[output][channel])

    def with_mean(output: int, channel: int) -> Crop:
        if output:
            return given(output - 1, channel)
        crops = [given(number, channel) for number in range(len(masks))]
        box = box_around(crops, crops[0].shape)
        return Crop(np.mean([crop.within(box) for crop in crops], axis=0), box, crops[0].shape)

    def numbered(output: int, channel: int) -> Crop | None:
        return numbers[output].get(channel)

    is_hard = all(each is None for each in shares)
    if has_consensus:
        return Outputs(masks, channels, given, numbered, is_hard=is_hard)
    variants, fused = Outputs(masks, channels, given, numbered), {}
    for structure, channel in enumerate(channels):
        if any(channel in found for found in numbers):
            from raterseg.fusion.objects import consensus_objects  # slow to import, and seldom needed

            maps = np.stack([variants.objects(output, structure).whole() for output in range(len(masks))])
            fused[channel] = Crop.of(consensus_objects(maps, None, grid.spacing)).tight()
    numbers.insert(0, fused)
    means = ((channel, with_mean(0, channel)) for channel in channels)
    midway = {k: replace(mean, values=split_ties(mean, grid.spacing) > 0.5).tight() for k, mean in means}
    midway |= {channel: replace(crop, values=crop.values > 0) for channel, crop in fused.items()}
    consensus = SlabMasks.of(midway, len(masks[0].areas), masks[0].shape)
    return Outputs([consensus, *masks], channels, with_mean, numbered, is_hard=is_hard)


def _packed(output: tuple[Array, Floats | None]) -> tuple[SlabMasks, Floats | None, dict[int, Crop]]:
    maps, shape = output[0], output[0].shape[1:]
    parts = ((box, maps[:, *box].astype(bool, copy=False)) for box in slabs(whole_box(shape), len(maps)))
    numbered = [] if maps.dtype == bool else [channel for channel, values in enumerate(maps) if values.max() > 1]
    numbers = {channel: Crop.of(renumbered(maps[channel])).tight() for channel in numbered}
    return SlabMasks(parts, len(maps), shape), output[1], numbers


def output_of(mask: Annotation, source: OutputSource) -> int:
    """The number of its rater's output, or else of the consensus."""
    return 1 + source.variants.index(mask.rater) if mask.rater in source.variants else 0
