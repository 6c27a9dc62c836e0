"""A prediction's logits at the working size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from raterseg.core.arrays import Box, Shape
from raterseg.core.crops import slabs, whole_box

NOTHING = -8.0
"""The logit wherever a large volume keeps none."""


@dataclass(frozen=True, eq=False)
class WholeStacks:
    logits: Tensor
    """`[outputs, K, D, h, w]`"""

    @property
    def shape(self) -> Shape:
        return tuple(self.logits.shape)

    def read(self, outputs: int | slice, span: slice, structures: Iterable[int]) -> dict[int, Tensor]:
        """By structure, the logits `[..., d, h, w]` of these outputs on these slices."""
        return {structure: self.logits[outputs, structure, span] for structure in structures}


@dataclass(frozen=True, eq=False)
class SparseStacks:
    """Of a volume too large to hold every output of every structure. Most of it is far from each."""

    shape: Shape
    pieces: dict[int, list[tuple[Box, Tensor]]]
    """By structure: a box, and what it adds to `NOTHING` there, `[outputs, *box]`. Boxes may overlap."""

    def read(self, outputs: int | slice, span: slice, structures: Iterable[int]) -> dict[int, Tensor]:
        """As `WholeStacks.read`, without the structures of which nothing is kept there."""
        found: dict[int, Tensor] = {}
        for structure in structures:
            for (slices, rows, columns), values in self.pieces.get(structure, ()):
                if slices.start < span.stop and span.start < slices.stop:
                    start, stop = max(slices.start, span.start), min(slices.stop, span.stop)
                    part = values[outputs, start - slices.start : stop - slices.start]
                    if structure not in found:
                        shape = (*part.shape[:-3], span.stop - span.start, *self.shape[3:])
                        found[structure] = torch.full(shape, NOTHING)
                    found[structure][..., start - span.start : stop - span.start, rows, columns] += part
        return found


Stacks = WholeStacks | SparseStacks


def in_parts(stacks: Stacks, outputs: slice = slice(None)) -> Iterator[tuple[slice, int, Tensor]]:
    """Some slices, a structure, and its logits `[outputs, d, h, w]` there."""
    count = len(range(stacks.shape[0])[outputs]) * stacks.shape[1]
    for span, *_ in slabs(whole_box(stacks.shape[2:]), count):
        for structure, logits in stacks.read(outputs, span, range(stacks.shape[1])).items():
            yield span, structure, logits
