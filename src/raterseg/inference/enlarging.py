"""From logits at the working size to probabilities and masks on the image's grid, a slab at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from raterseg.core.arrays import Box, Floats
from raterseg.core.crops import Crop, box_around, box_shape, joined, slabs, whole_box
from raterseg.core.grids import Grid
from raterseg.data.masks.slab_masks import SlabMasks
from raterseg.data.structures import Structures
from raterseg.inference.stacks import NOTHING, SparseStacks, Stacks
from raterseg.model.preprocessor import resize, slice_weights, touched


@dataclass(frozen=True, eq=False)
class Enlarger:
    stacks: Stacks
    grid: Grid
    plane: int
    device: torch.device | str = "cpu"
    """Where the work is done. The results are on the CPU."""

    def on_slices(self, outputs: int | slice, span: slice, structures: Sequence[int]) -> dict[int, Tensor]:
        """As `Stacks.read`, on the image's own slices."""
        depth, given = self.stacks.shape[2], self.grid.slice_shape(self.plane)[0]
        if depth == given:
            return self.stacks.read(outputs, span, structures)
        weights = slice_weights(depth, given)[span]
        start, stop = touched(weights)
        return {
            structure: torch.einsum("nd,...dhw->...nhw", weights[:, start:stop], logits)
            for structure, logits in self.stacks.read(outputs, slice(start, stop), structures).items()
        }

    def slabs(self, output: int, structures: Sequence[int] | None = None) -> Iterator[tuple[Box, Floats]]:
        """Boxes of the image, each with the structures' probabilities `[K, *box]`. Elsewhere they are 0."""
        wanted = range(self.stacks.shape[1]) if structures is None else structures
        for box in slabs(whole_box(self.grid.slice_shape(self.plane)), max(len(wanted), 4)):
            found = self.on_slices(output, box[0], wanted)
            # Logits vary smoothly across an edge, where probabilities would enlarge into steps.
            small = {row: found[k].to(self.device) for row, k in enumerate(wanted) if k in found}
            enlarged = {row: resize(logits, box_shape(box)[1:]) for row, logits in small.items()}
            if enlarged:
                yield self._probabilities(enlarged, len(wanted), box)

    def probabilities(self, output: int, structures: Sequence[int] | None = None) -> Floats:
        whole = np.zeros((len(structures or range(self.stacks.shape[1])), *self.grid.shape), np.float32)
        for box, part in self.slabs(output, structures):
            if part.shape == whole.shape:
                return part
            whole[:, *box] = part
        return whole

    def probability(self, output: int, structure: int) -> Crop:
        if not isinstance(self.stacks, SparseStacks):
            return Crop.of(self.probabilities(output, [structure])[0])
        parts = (Crop(part[0], box, self.grid.shape) for box, part in self.slabs(output, [structure]))
        return joined(parts, self.grid.shape, np.float32)

    def masks(self, output: int, structures: Structures, cuts: Sequence[float] = ()) -> SlabMasks:
        decided = ((box, structures.decide(part, cuts)) for box, part in self.slabs(output))
        return SlabMasks(decided, len(structures), self.grid.shape)

    def _probabilities(self, logits: dict[int, Tensor], count: int, box: Box) -> tuple[Box, Floats]:
        if isinstance(self.stacks, SparseStacks):
            logits = {row: each.masked_fill(each < NOTHING + 0.5, -torch.inf) for row, each in logits.items()}
            kept = (Crop.of(each.amax(dim=0).isfinite().cpu().numpy()).tight() for each in logits.values())
            box = box[0], *box_around(kept, box_shape(box)[1:])
        stored = self.grid.stored_box(box, self.plane)
        values = np.zeros((count, *box_shape(stored)), np.float32)
        slices = self.grid.slices(values, self.plane)
        for row, each in logits.items():
            slices[row] = each[:, *box[1:]].sigmoid().cpu().numpy()
        return stored, values
