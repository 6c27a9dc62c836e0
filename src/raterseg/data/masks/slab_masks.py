"""One output's masks of all structures, which are made a slab at a time and never held whole unless asked for."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from raterseg.core.arrays import Array, Box, Mask, Shape
from raterseg.core.crops import Crop, box_around, joined, slabs, stacked
from raterseg.core.lazy import LazyMapping
from raterseg.data.masks.packed import PackedLabels
from raterseg.data.structures import Structures


class SlabMasks:
    """Twenty whole masks of a CT take a gigabyte, and packed a few megabytes."""

    def __init__(self, parts: Iterable[tuple[Box, Mask]], structures: int, shape: Shape) -> None:
        """`parts` are boxes that do not overlap, each with its masks `[K, *box]`. The rest is empty."""
        self.shape, self.areas = shape, [0] * structures
        self._whole: Mask | None = None
        self._packed: list[dict[int, PackedLabels]] = []
        for box, masks in parts:
            counts = [int(np.count_nonzero(mask)) for mask in masks]
            self.areas = [before + count for before, count in zip(self.areas, counts, strict=True)]
            if masks.shape[1:] == shape:
                self._whole = masks
            else:
                packed = {k: PackedLabels(Crop(masks[k], box, shape).tight()) for k in np.flatnonzero(counts).tolist()}
                self._packed.append(packed)

    @classmethod
    def of(cls, crops: Mapping[int, Crop], structures: int, shape: Shape) -> "SlabMasks":
        boxes = slabs(box_around(crops.values(), shape), structures)
        return cls(((box, stacked(crops, structures, box)) for box in boxes), structures, shape)

    def __iter__(self) -> Iterator[Crop]:
        return map(self.crop, range(len(self.areas)))

    def crop(self, structure: int) -> Crop:
        if self._whole is not None:
            return Crop.of(self._whole[structure])
        parts = (packed[structure].unpack() for packed in self._packed if structure in packed)
        return joined(parts, self.shape, bool)

    def whole(self) -> Mask:
        """`[K, *spatial]`"""
        if self._whole is not None:
            return self._whole
        whole = np.zeros((len(self.areas), *self.shape), bool)
        for box, masks in self._unpacked():
            whole[:, *box] = masks
        return whole

    def named(self, indices: Mapping[str, int]) -> Mapping[str, Mask]:
        """Some structures' whole masks, by name."""
        return LazyMapping(indices, lambda name: self.crop(indices[name]).whole())

    def label_map(self, structures: Structures) -> Array:
        """As `Structures.to_picture`."""
        if self._whole is not None:
            return structures.to_picture(self._whole)
        outside = structures.to_picture(np.zeros((len(structures), 1), bool))[0]
        picture = np.full((*self.shape, *outside.shape), outside)
        for box, masks in self._unpacked():
            picture[box] = structures.to_picture(masks)
        return picture

    def _unpacked(self) -> Iterator[tuple[Box, Mask]]:
        for packed in self._packed:
            if crops := {structure: labels.unpack() for structure, labels in packed.items()}:
                box = box_around(crops.values(), self.shape)
                yield box, stacked(crops, len(self.areas), box)
