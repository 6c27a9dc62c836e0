"""The masks of one image, a structure at a time, so that no array holds every rater's every structure."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raterseg.core.arrays import Array, Floats, Mask, Shape
from raterseg.core.crops import Box, Crop, box_around
from raterseg.core.objects import connected_parts
from raterseg.data.cases import Annotation, Case
from raterseg.data.masks.reader import MaskReader, union, without


@dataclass(frozen=True, eq=False)
class _Opinion:
    index: int
    annotation: Annotation
    mask: Crop
    ignored: Crop | None


@dataclass(frozen=True, eq=False)
class StructureMasks:
    """Every opinion on one structure in one image. They are compared on the pixels that none of them ignores."""

    structure: int
    indices: tuple[int, ...]
    """Of the masks among the case's annotations."""
    annotations: tuple[Annotation, ...]
    masks: Mask
    """`[n, *box]`, all False wherever any is ignored."""
    box: Box
    shape: Shape
    """The image's."""
    ignored: Crop | None = None
    _opinions: Sequence[_Opinion] = ()
    """Kept only where something is ignored."""
    _reader: MaskReader | None = None

    @classmethod
    def _of(cls, reader: MaskReader | None, structure: int, opinions: Sequence[_Opinion], box: Box) -> "StructureMasks":
        ignored = union([opinion.ignored for opinion in opinions if opinion.ignored])
        masks = np.stack([without(opinion.mask, ignored).within(box) for opinion in opinions])
        indices, annotations = zip(*((opinion.index, opinion.annotation) for opinion in opinions), strict=True)
        shape = opinions[0].mask.shape
        return cls(structure, indices, annotations, masks, box, shape, ignored, opinions if ignored else (), reader)

    @cached_property
    def numbers(self) -> Array:
        """`[n, *box]`: as `masks`, with the objects of each numbered from 1."""
        if not self._reader:
            return np.stack([connected_parts(mask) for mask in self.masks])
        pairs = zip(self.annotations, self.crops(), strict=True)
        return np.stack([self._reader.numbered(mask, self.structure, crop) for mask, crop in pairs])

    @property
    def pixels(self) -> int:
        """How many count. There are none if the raters judged no pixel in common."""
        return math.prod(self.shape) - (int(np.count_nonzero(self.ignored.values)) if self.ignored else 0)

    @property
    def outside(self) -> int:
        """What to add to the unmarked pixels of the box to get all that count. Ignored ones can make it negative."""
        return self.pixels - self.masks[0].size

    def crops(self) -> list[Crop]:
        return [Crop(mask, self.box, self.shape) for mask in self.masks]

    def whole(self) -> Mask:
        """`[n, *spatial]`."""
        masks = np.zeros((len(self.masks), *self.shape), bool)
        masks[(slice(None), *self.box)] = self.masks
        return masks

    def judged(self, prediction: Crop) -> Crop:
        """A mask or probabilities, with zeros where the masks are not compared."""
        return without(prediction, self.ignored)

    def pixelwise(self, score: Callable[["StructureMasks"], Floats]) -> Floats:
        """Scores within the box, each pixel's from the masks that do not ignore it, and 0 if all do."""
        if not self.ignored:
            return score(self)
        scores = np.zeros(self.masks.shape[1:], np.float32)
        parts: list[tuple[Mask, list[_Opinion], int]] = [(np.ones(scores.shape, bool), [], 0)]
        while parts:
            part, voters, asked = parts.pop()
            if asked < len(self._opinions):
                opinion = self._opinions[asked]
                abstains = opinion.ignored.within(self.box) if opinion.ignored else np.False_
                halves = [(part & abstains, voters, asked + 1), (part & ~abstains, [*voters, opinion], asked + 1)]
                parts += [half for half in halves if half[0].any()]
            elif voters:
                scores[part] = score(self._of(self._reader, self.structure, voters, self.box))[part]
        return scores


def read_structures(reader: MaskReader, case: Case, structures: Iterable[int], margin: int) -> Iterator[StructureMasks]:
    wanted = list(structures)
    covered = [list(filter(mask.covers, wanted)) for mask in case.annotations]
    # A label map is decoded once, and gives up its structures as their turns come.
    pending = {index: reader.crops(mask, covered[index], case.shape) for index, mask in enumerate(case.annotations)}
    ignored = [reader.ignored(mask, case.shape) for mask in case.annotations]
    for structure in wanted:
        opinions = []
        for index, mask in enumerate(case.annotations):
            if mask.covers(structure):
                is_last = structure == covered[index][-1]
                crop = next(pending.pop(index) if is_last else pending[index]).tight()
                opinions.append(_Opinion(index, mask, crop, ignored[index]))
        if opinions:
            box = box_around([opinion.mask for opinion in opinions], case.shape, margin)
            yield StructureMasks._of(reader, structure, opinions, box)
