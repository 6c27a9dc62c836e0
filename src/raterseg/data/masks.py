"""Reading a mask file into one channel per structure, by rules settled for the whole data set."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from raterseg.arrays import Array, Mask, Shape
from raterseg.data.structures import Structures
from raterseg.io import rims
from raterseg.io.labels import LabelImage, distinct, read_labels
from raterseg.io.pictures import Source


@dataclass(frozen=True)
class MaskReader:
    structures: Structures
    declared: tuple[int, ...] = ()
    """The labels that `dataset.toml` names."""
    binary_maps: bool = False
    """Masks that cover all structures (there is then only one) are just on and off."""
    binary_layers: bool = False
    """Masks that cover one named structure are just on and off."""
    invert: bool = False
    apply_exif: bool = True

    def read(self, source: Source, structure: int | None, shape: Shape) -> Mask:
        """`[K, H, W]`, on the image's grid."""
        image = read_labels(source, self.apply_exif, self.declared)
        if self.binary_maps if structure is None else self.binary_layers:
            inside = _resized(switched_on(image) != self.invert, shape)
        else:
            masks = self.structures.from_labels(_resized(self._classes(image), shape))
            if structure is None:
                return masks
            inside = masks[structure]
        masks = np.zeros((len(self.structures), *shape), bool)
        masks[structure or 0] = inside
        return masks

    def _classes(self, image: LabelImage) -> Array:
        allowed = self.structures.all_labels
        if image.lossy or not set(distinct(image.labels)) <= set(allowed):
            return rims.snap(image.labels, allowed, image.lossy)
        return image.labels


def switched_on(image: LabelImage) -> Mask:
    """An on-and-off mask, cut halfway between off and on."""
    level = rims.brightness(image.labels)
    return level > (image.white if image.lossy else int(level.max())) // 2


def _resized(labels: Array, shape: Shape) -> Array:
    if labels.shape == shape:
        return labels
    resized = Image.fromarray(labels.astype(np.int32)).resize(shape[::-1], Image.Resampling.NEAREST)
    return np.asarray(resized).astype(labels.dtype)
