"""Reading a mask file into one channel per structure, by rules settled for the whole data set."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from raterseg.arrays import Array, Mask, Shape
from raterseg.data.structures import Structures
from raterseg.data.survey import survey_mask
from raterseg.errors import some
from raterseg.io import antialiasing
from raterseg.io.digest import Plain, named
from raterseg.io.labels import LabelImage, distinct, label_text, read_labels
from raterseg.io.sources import Source, UnreadableError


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
    soft: bool = False

    @classmethod
    def for_outputs(cls, structures: Structures, apply_exif: bool = True) -> "MaskReader":
        """A reader for masks from outside the data set, written as raterseg writes them."""
        declared = tuple(structures.all_labels) if structures.labels else ()
        return cls(structures, declared, len(structures) == 1, binary_layers=True, apply_exif=apply_exif)

    @property
    def content(self) -> Plain:
        """For stored checksums. A new rule may appear here only where it is in use, or unfinished runs start afresh."""
        rules = ("declared", "binary_maps", "binary_layers", "invert", "apply_exif", "soft")
        return named("MaskReader", structures=self.structures.content, **{rule: getattr(self, rule) for rule in rules})

    def read_checked(self, source: Source, structure: int | None, shape: Shape) -> Mask:
        """Like `read`, for a file that has not been surveyed with its data set."""
        facts = survey_mask(source, self.apply_exif, self.declared)
        if facts.shape != shape:
            raise UnreadableError(source, f"is {size_text(facts.shape)} but its image is {size_text(shape)}")
        binary = self.binary_maps if structure is None else self.binary_layers
        if binary and facts.on_off:
            return self.read(source, structure, shape)
        if strays := sorted(set(facts.classes) - set(self.declared)):
            expected = some(map(label_text, self.declared), 9) or "just on and off"
            raise UnreadableError(source, f"has the value {label_text(strays[-1])}; the masks should be {expected}")
        return replace(self, binary_maps=False, binary_layers=False).read(source, structure, shape)

    def read(self, source: Source, structure: int | None, shape: Shape) -> Mask:
        """`[K, H, W]`, on the image's grid."""
        if self.soft:
            return self.read_shares(source, structure, shape) > 0.5
        image = read_labels(source, self.apply_exif, self.declared)
        if self.binary_maps if structure is None else self.binary_layers:
            inside = _resized(antialiasing.switched_on(image) != self.invert, shape)
        else:
            masks = self.structures.from_labels(_resized(self._classes(image), shape))
            if structure is None:
                return masks
            inside = masks[structure]
        masks = np.zeros((len(self.structures), *shape), bool)
        masks[structure or 0] = inside
        return masks

    def read_shares(self, source: Source, structure: int | None, shape: Shape) -> Array:
        """Like `read`, as floats from 0 to 1."""
        if not self.soft:
            return self.read(source, structure, shape).astype(np.float32)
        image = read_labels(source, self.apply_exif)
        shares = np.zeros((len(self.structures), *shape), np.float32)
        shares[structure or 0] = np.abs(self.invert - _resized(image.labels, shape) / np.float32(image.white))
        return shares

    def _classes(self, image: LabelImage) -> Array:
        allowed = self.structures.all_labels
        if image.lossy or (image.labels.ndim == 2 and not set(distinct(image.labels)) <= set(allowed)):
            return antialiasing.snap(image.labels, allowed, image.lossy)
        return image.labels


def size_text(shape: Shape) -> str:
    return f"{shape[1]}×{shape[0]}"


def _resized(labels: Array, shape: Shape) -> Array:
    if labels.shape == shape:
        return labels
    resized = Image.fromarray(labels.astype(np.int32)).resize((shape[1], shape[0]), Image.Resampling.NEAREST)
    return np.asarray(resized).astype(labels.dtype)
