"""Reading a mask file into one channel per structure, by rules settled for the whole data set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy  # loads ndimage, which is slow to import, only for the masks that need it
from PIL import Image

from raterseg.core.arrays import Array, Mask, Shape
from raterseg.core.crops import Box, Crop, box_around, box_shape, common_box, whole_box
from raterseg.core.digest import Plain, named
from raterseg.core.errors import some
from raterseg.core.objects import connected_parts, renumbered
from raterseg.core.sources import Derived, Source, UnreadableError
from raterseg.data.cases import Annotation, Case
from raterseg.data.masks.survey import survey_mask
from raterseg.data.structures import Structures
from raterseg.io.pictures import antialiasing
from raterseg.io.pictures.labels import LabelImage, distinct, label_text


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
    fill: bool = False
    """Pictures hold outlines, and stand for the area within."""
    instances: bool | None = None
    """Whether the masks number or list their objects. None: few do, and those keep theirs apart."""

    @classmethod
    def for_outputs(cls, structures: Structures, apply_exif: bool = True, instances: bool = False) -> "MaskReader":
        """A reader for masks from outside the data set, written as raterseg writes them."""
        declared = tuple(structures.all_labels) if structures.labels else ()
        return cls(structures, declared, len(structures) == 1, True, apply_exif=apply_exif, instances=instances)

    @property
    def content(self) -> Plain:
        """For stored checksums. A new rule may appear here only where it is in use, or unfinished runs start afresh."""
        rules = ("declared", "binary_maps", "binary_layers", "invert", "apply_exif", "soft", *["fill"] * self.fill)
        rules += ("instances",) * bool(self.instances)
        return named("MaskReader", structures=self.structures.content, **{rule: getattr(self, rule) for rule in rules})

    def read_checked(self, source: Source, structure: int | None, shape: Shape) -> Mask:
        """`[K, *spatial]` from a file that has not been surveyed with its data set."""
        reader, mask = self.checked(source, structure, shape)
        return reader.read(mask, shape)

    def checked(self, source: Source, structure: int | None, shape: Shape) -> tuple["MaskReader", Annotation]:
        """Such a file as a mask, with the reader for it. Among `instances`, a file of one structure may be numbered."""
        facts = survey_mask(source, self.apply_exif, self.declared)[0]
        if facts.shape != shape:
            raise UnreadableError(source, f"is {size_text(facts.shape)} but its image is {size_text(shape)}")
        mask = Annotation("", source, None, structure, {}, facts.reading)
        if self._is_binary(mask) and facts.on_off:
            return self, mask
        if self._is_binary(mask) and self.instances and not facts.lossy:
            return self, replace(mask, reading=facts.as_objects(255).reading)
        if strays := sorted(set(facts.classes) - set(self.declared)):
            expected = some(map(label_text, self.declared), 9) or "just on and off"
            raise UnreadableError(source, f"has the value {label_text(strays[-1])}; the masks should be {expected}")
        return replace(self, binary_maps=False, binary_layers=False), mask

    def read(self, mask: Annotation, shape: Shape) -> Mask:
        """`[K, *spatial]`, on the image's grid."""
        masks = np.zeros((len(self.structures), *shape), bool)
        covered = list(filter(mask.covers, range(len(masks))))
        for structure, crop in zip(covered, self.crops(mask, covered, shape), strict=True):
            masks[structure][crop.box] = crop.values
        return masks

    def read_all(self, case: Case) -> Mask:
        """`[N, K, *spatial]`"""
        return np.stack([self.read(mask, case.shape) for mask in case.annotations])

    def read_shares(self, mask: Annotation, shape: Shape) -> Array:
        """Like `read`, as floats from 0 to 1, with NaN where it is ignored."""
        if not self.soft or mask.settled:
            shares = self.read(mask, shape).astype(np.float32)
        else:
            shares = np.zeros((len(self.structures), *shape), np.float32)
            shares[mask.structure or 0] = np.max([self._shares(piece, shape) for piece in mask.pieces], axis=0)
        if ignored := self.ignored(mask, shape):
            shares[:, ignored.whole()] = np.nan
        return shares

    def crops(self, mask: Annotation, structures: Sequence[int], shape: Shape) -> Iterator[Crop]:
        """Its mask of each of these structures in turn. Its files are decoded once, when the first is asked for."""
        ignored = self.ignored(mask, shape)
        for pieces in zip(*(self._piece_crops(piece, structures, shape) for piece in mask.pieces), strict=True):
            yield without(union(pieces) or pieces[0], ignored)

    def objects(self, mask: Annotation, structure: int, shape: Shape) -> Crop:
        """Its objects of a structure, numbered from 1. Those of a plain mask are its connected parts."""
        crop = next(self.crops(mask, [structure], shape)).tight()
        return replace(crop, values=self.numbered(mask, structure, crop))

    def numbered(self, mask: Annotation, structure: int, inside: Crop) -> Array:
        """As `objects`, for what is `inside` the mask, or a part of that. A small object lies on top of a large one."""
        is_listed = mask.shapes and self.instances is not False
        if not (is_listed or any(piece.reading.numbered for piece in mask.pieces)) or self.fill:
            return connected_parts(inside.values) if inside.values.size else inside.values.astype(np.int32)
        pieces = [self._piece_numbers(piece, structure, inside.shape, bool(is_listed)) for piece in mask.pieces]
        numbers, taken = np.zeros(box_shape(inside.box), np.int32), 0
        for piece in sorted(pieces, key=lambda piece: -np.count_nonzero(piece.values)):
            if box := common_box(piece.box, inside.box):
                values = piece.part(box)
                Crop(numbers, inside.box, inside.shape).part(box)[values > 0] = values[values > 0] + taken
                taken += int(values.max())
        return renumbered(numbers * inside.values)

    def _piece_numbers(self, piece: Annotation, structure: int, shape: Shape, is_object: bool) -> Crop:
        if isinstance(piece.source, Derived) and piece.source.shapes:
            crop = _on_image(piece.source.numbers(), whole_box(shape), shape).tight()
        elif piece.reading.numbered:
            image, box = piece.reading.own_labels(piece.source, self.apply_exif, may_crop=len(shape) > 2)
            crop = _on_image(image.labels, box, shape).tight()
        else:
            crop = next(self._piece_crops(piece, [structure], shape)).tight()
            crop = crop if is_object or not crop.values.size else replace(crop, values=connected_parts(crop.values))
        return replace(crop, values=renumbered(crop.values))

    def ignored(self, mask: Annotation, shape: Shape) -> Crop | None:
        """The pixels on which it gives no opinion, if there are any."""
        regions = []
        for region in mask.ignored:
            image, box = region.reading.read(region.source, self.apply_exif, may_crop=len(shape) > 2)
            regions.append(_on_image(antialiasing.switched_on(image), box, shape).tight())
        return union([region for region in regions if region.values.size])

    def _piece_crops(self, piece: Annotation, structures: Sequence[int], shape: Shape) -> Iterator[Crop]:
        if settled := piece.settled:
            yield from (Crop.of(settled.channel(structure)) for structure in structures)
        elif self.soft:
            yield from (Crop.of(self._shares(piece, shape) > 0.5) for _ in structures)
        elif structures:
            may_crop = len(shape) > 2 and not self.invert and 0 in self.structures.background
            image, box = piece.reading.read(piece.source, self.apply_exif, may_crop)
            values = antialiasing.switched_on(image) != self.invert if self._is_binary(piece) else self._classes(image)
            if self.fill and len(shape) == 2:
                values = _filled(values, (0,) if self._is_binary(piece) else self.structures.background)
            crop = _on_image(values, box, shape)
            for structure in structures:
                inside = crop.values if self._is_binary(piece) else self.structures.select(crop.values, structure)
                yield Crop(inside, crop.box, shape)

    def _is_binary(self, mask: Annotation) -> bool:
        return self.binary_maps if mask.structure is None else self.binary_layers

    def _shares(self, piece: Annotation, shape: Shape) -> Array:
        image = piece.reading.read(piece.source, self.apply_exif)[0]
        return np.abs(self.invert - _resized(image.labels, shape) / np.float32(image.white))

    def _classes(self, image: LabelImage) -> Array:
        allowed = self.structures.all_labels
        if image.lossy or (image.labels.ndim == 2 and not set(distinct(image.labels)) <= set(allowed)):
            return antialiasing.snap(image.labels, allowed, image.lossy)
        return image.labels


def union(masks: Sequence[Crop]) -> Crop | None:
    if len(masks) < 2:
        return masks[0] if masks else None
    box = box_around(masks, masks[0].shape)
    return Crop(np.any([mask.within(box) for mask in masks], axis=0), box, masks[0].shape)


def without(crop: Crop, ignored: Crop | None) -> Crop:
    return replace(crop, values=crop.values * ~ignored.within(crop.box)) if ignored else crop


def size_text(shape: Shape) -> str:
    return "×".join(map(str, reversed(shape)))


def _filled(labels: Array, background: Sequence[int]) -> Array:
    """The area within each class's outline, with a smaller one on top of a larger."""
    areas = {
        label: scipy.ndimage.binary_fill_holes(labels == label) for label in set(distinct(labels)) - set(background)
    }
    filled = labels.copy()
    for label in sorted(areas, key=lambda label: -np.count_nonzero(areas[label])):
        filled[areas[label]] = label
    return filled


def _on_image(values: Array, box: Box, shape: Shape) -> Crop:
    return Crop.of(_resized(values, shape)) if len(shape) == 2 else Crop(values, box, shape)


def _resized(labels: Array, shape: Shape) -> Array:
    if labels.shape == shape:
        return labels
    resized = Image.fromarray(labels.astype(np.int32)).resize((shape[1], shape[0]), Image.Resampling.NEAREST)
    return np.asarray(resized).astype(labels.dtype)
