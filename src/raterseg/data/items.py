"""What indexing a data set gives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raterseg.core.arrays import Array, Mask
from raterseg.core.errors import counted, some
from raterseg.core.image import Image
from raterseg.data.cases import Case
from raterseg.data.masks.reader import MaskReader


@dataclass(frozen=True, eq=False, repr=False)
class AnnotatedImage:
    """One image of a `Dataset` with its N masks of K structures. Files are read when first asked for.

    Example:
        >>> drawn = np.eye(4, dtype=bool)
        >>> item = raterseg.dataset_from_arrays([np.zeros((4, 4))], [{"ann": drawn, "bob": ~drawn}])[0]
        >>> item.raters, item.image.values.shape, item.masks.shape
        (('ann', 'bob'), (1, 4, 4), (2, 1, 4, 4))
    """

    _case: Case
    _reader: MaskReader
    _read_image: Callable[[Case], Image]

    def __repr__(self) -> str:
        size = "×".join(map(str, self._case.shape[::-1]))
        return f"{self.name}: {size}, {counted(len(self.raters), 'mask')} of {some(self.structures, 6)}"

    @property
    def name(self) -> str:
        """The name that its results get."""
        return self._case.name

    @property
    def split(self) -> str | None:
        """train, val, test, or None if the data set has no splits."""
        return self._case.split

    @property
    def group(self) -> str | None:
        """Its patient, if that is given."""
        return self._case.group

    @property
    def raters(self) -> tuple[str | None, ...]:
        """Who drew each of the N masks, or None where that is unknown."""
        return tuple(mask.rater for mask in self._case.annotations)

    @property
    def structures(self) -> tuple[str, ...]:
        """The names of the K structures."""
        return self._reader.structures.names

    @cached_property
    def image(self) -> Image:
        """Its values `[C, *spatial]` and their grid. Raises `RatersegError` if the masks came without images."""
        return self._read_image(self._case)

    @cached_property
    def masks(self) -> Mask:
        """`[N, K, *spatial]` booleans. They are an opinion only where `annotated` says so."""
        return self._reader.read_all(self._case)

    @cached_property
    def objects(self) -> Array:
        """`[N, K, *spatial]` integers: as `masks`, with the objects of each numbered from 1."""
        numbers = np.zeros((len(self.raters), len(self.structures), *self._case.shape), np.int32)
        for index, structure in np.argwhere(self.annotated).tolist():
            crop = self._reader.objects(self._case.annotations[index], structure, self._case.shape)
            numbers[index, structure][crop.box] = crop.values
        return numbers

    @cached_property
    def ignored(self) -> Mask:
        """`[N, *spatial]` booleans: the pixels on which each mask gives no opinion. `masks` is False there."""
        regions = (self._reader.ignored(mask, self._case.shape) for mask in self._case.annotations)
        return np.stack([region.whole() if region else np.zeros(self._case.shape, bool) for region in regions])

    @property
    def annotated(self) -> Mask:
        """`[N, K]` booleans: whether each mask gives an opinion on each structure."""
        return self._case.annotated(len(self.structures))
