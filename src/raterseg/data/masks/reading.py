"""How one mask file's own labels become those of its data set."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from raterseg.core.crops import Box, box_around, whole_box
from raterseg.core.digest import digest
from raterseg.core.sources import Source
from raterseg.data.masks.packed import PackedLabels
from raterseg.io.pictures import antialiasing
from raterseg.io.pictures.labels import LabelImage, distinct, read_labels


@dataclass(frozen=True, eq=False, slots=True)
class Reading:
    content: str | PackedLabels = ""
    """The checksum of the file's labels, or a volume's labels themselves."""
    known: tuple[int, ...] = ()
    """The labels that are expected in the file, which settle what its palette means."""
    channel: int | None = None
    values: Mapping[int, int] = field(default_factory=dict)
    """From each of the file's classes to the data set's label. Empty where they are the same."""
    numbered: int = 0
    """Where the file's labels number objects: the one class that they are all read as."""
    unnumbered: tuple[int, ...] = (0,)
    """The labels that are no objects."""

    @property
    def digest(self) -> str:
        checksum = self.content if isinstance(self.content, str) else self.content.digest
        return digest((checksum, sorted(self.values.items())), len(checksum)) if self.values else checksum

    def read(self, source: Source, apply_exif: bool, may_crop: bool = False) -> tuple[LabelImage, Box]:
        """The data set's labels, and the box of the file that they fill. Outside it the label is 0."""
        image, box = self.own_labels(source, apply_exif, may_crop)
        if self.numbered:
            labels = np.where(np.isin(image.labels, self.unnumbered), image.labels, np.int32(self.numbered))
            image = replace(image, labels=labels, white=255)
        return _translated(image, self.values) if self.values else image, box

    def own_labels(self, source: Source, apply_exif: bool, may_crop: bool = False) -> tuple[LabelImage, Box]:
        if isinstance(self.content, str):
            image = read_labels(source, apply_exif, self.known, self.channel)
            box = whole_box(image.labels.shape)
        else:
            crop = self.content.unpack()
            box = box_around([crop], crop.shape) if may_crop and not self.values.get(0) else whole_box(crop.shape)
            image = LabelImage(crop.within(box), self.content.white, lossy=False, rotated=False)
        return image, box


def _translated(image: LabelImage, values: Mapping[int, int]) -> LabelImage:
    labels, classes = image.labels, sorted(values)
    if image.lossy or not set(distinct(labels)) <= set(classes):
        labels = antialiasing.snap(labels, classes, image.lossy)
    targets = np.array([values[label] for label in classes], np.uint8 if max(values.values()) < 256 else np.int32)
    return replace(image, labels=targets[np.searchsorted(classes, labels)], lossy=False)
