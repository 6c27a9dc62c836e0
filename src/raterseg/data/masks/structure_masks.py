"""The masks of one image, a structure at a time, so that no array holds every rater's every structure."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from raterseg.core.arrays import Mask, Shape
from raterseg.core.crops import Box, Crop, box_around
from raterseg.data.cases import Annotation, Case
from raterseg.data.masks.reader import MaskReader


@dataclass(frozen=True, eq=False)
class StructureMasks:
    """Every opinion on one structure in one image."""

    structure: int
    indices: tuple[int, ...]
    """Of the masks among the case's annotations."""
    annotations: tuple[Annotation, ...]
    masks: Mask
    """`[n, *box]`."""
    box: Box
    shape: Shape
    """The image's."""

    @property
    def outside(self) -> int:
        """The pixels beyond the box, which nobody marked."""
        return int(np.prod(self.shape)) - self.masks[0].size

    def crops(self) -> list[Crop]:
        return [Crop(mask, self.box, self.shape) for mask in self.masks]

    def whole(self) -> Mask:
        """`[n, *spatial]`."""
        masks = np.zeros((len(self.masks), *self.shape), bool)
        masks[(slice(None), *self.box)] = self.masks
        return masks


def read_structures(reader: MaskReader, case: Case, structures: Iterable[int], margin: int) -> Iterator[StructureMasks]:
    wanted = list(structures)
    covered = [list(filter(mask.covers, wanted)) for mask in case.annotations]
    # A label map is decoded once, and gives up its structures as their turns come.
    pending = {index: reader.crops(mask, covered[index], case.shape) for index, mask in enumerate(case.annotations)}
    for structure in wanted:
        crops = {}
        for index, mask in enumerate(case.annotations):
            if mask.covers(structure):
                is_last = structure == covered[index][-1]
                crops[index] = next(pending.pop(index) if is_last else pending[index]).tight()
        if crops:
            box = box_around(crops.values(), case.shape, margin)
            masks = np.stack([crop.within(box) for crop in crops.values()])
            annotations = tuple(case.annotations[index] for index in crops)
            yield StructureMasks(structure, tuple(crops), annotations, masks, box, case.shape)
