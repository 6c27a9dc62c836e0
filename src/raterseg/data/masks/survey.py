"""Opening each file once, to learn what is in it before any work starts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from raterseg.core.arrays import Array, Shape, border_values
from raterseg.core.crops import Crop
from raterseg.core.digest import pixel_digest
from raterseg.core.grids import Grid
from raterseg.core.image import Image
from raterseg.core.sources import Source, UnreadableError
from raterseg.data.manifest import Row
from raterseg.data.masks.packed import PackedLabels
from raterseg.data.masks.reading import Reading
from raterseg.io.pictures import antialiasing
from raterseg.io.pictures.labels import IndexedColours, LabelImage, distinct, read_labels, to_rgb

_MOST_BLENDED = 0.4
"""The share of a mask's pixels that can pass for anti-aliased edges."""
_WHOLE_BORDER = 0.9
_BLENDS_KEPT = 16


@dataclass(frozen=True, slots=True)
class ImageFacts:
    grid: Grid
    channels: int
    dtype: str
    rotated: bool
    digest: str
    channel_names: tuple[str, ...] = ()
    identity: str = ""


@dataclass(frozen=True, slots=True)
class MaskFacts:
    shape: Shape
    classes: tuple[int, ...]
    """The labels that are no blends. Unknown, so empty, for a lossy or soft one."""
    on_off: bool
    blends: tuple[int, ...]
    """The first few of the other labels."""
    lossy: bool
    rotated: bool
    border: int | None
    """The label of nearly the whole border, if there is one."""
    reading: Reading
    palette: IndexedColours | None = None

    @property
    def labels(self) -> tuple[int, ...]:
        """Its classes, and the declared labels that it may hold besides."""
        expected = (0, *(self.reading.known or [255])) if self.lossy else set(self.blends) & set(self.reading.known)
        return tuple(self.reading.values.values()) or (*self.classes, *expected)

    def as_objects(self, label: int, unnumbered: Collection[int] = (0,)) -> "MaskFacts":
        """With all values but the `unnumbered` ones as objects of one class."""
        classes = {value if value in unnumbered else label for value in (*self.classes, *self.blends)}
        reading = replace(self.reading, numbered=label, unnumbered=tuple(unnumbered))
        on_off = classes <= {0, 1} or classes <= {0, 255}
        return MaskFacts(self.shape, tuple(sorted(classes)), on_off, (), False, self.rotated, None, reading)

    def translated(self, values: Mapping[int, int]) -> "MaskFacts":
        """With each of these labels standing for another."""
        if not values:
            return self
        before = self.reading.values or {label: label for label in self.labels}
        after = {label: values.get(meant, meant) for label, meant in before.items()}
        if after == before:
            return self
        classes = () if self.lossy else tuple(sorted(set(after.values())))
        return replace(
            self,
            classes=classes,
            on_off=set(after.values()) <= {0, 1} or set(after.values()) <= {0, 255},
            blends=tuple(label for label in self.blends if label not in after),
            border=None if self.border is None else values.get(self.border, self.border),
            reading=replace(self.reading, values=after),
        )


Surveyed = list[tuple[Row, MaskFacts]]


def survey_image(image: Image) -> ImageFacts:
    return ImageFacts(
        image.grid,
        len(image.values),
        image.values.dtype.name,
        image.rotated,
        image.digest,
        image.channel_names,
        image.identity,
    )


def survey_mask(source: Source, apply_exif: bool, known: Collection[int], soft: bool = False) -> tuple[MaskFacts, Crop]:
    """The facts of a mask, and its labels for whoever compares it with its neighbours."""
    return survey_labels(source, read_labels(source, apply_exif, known), known, soft)


def survey_labels(
    source: Source, image: LabelImage, known: Collection[int], soft: bool, channel: int | None = None
) -> tuple[MaskFacts, Crop]:
    is_volume = image.labels.ndim > 2
    crop = Crop.of(image.labels).tight() if is_volume else Crop.of(image.labels)
    present = sorted({*distinct(crop.values), *[0] * (crop.values.size < image.labels.size)})
    classes, on_off = _classes(source, image, present, known, soft)
    blends = () if image.lossy or soft else tuple(sorted(set(present) - set(classes)))
    if blends and np.isin(image.labels, [*classes, *known], invert=True).mean() > _MOST_BLENDED:
        raise UnreadableError(
            source,
            f"has {len(present):,} values, like a photograph or a soft mask. Give a mask with a value per "
            "class, or put `soft = true` under [masks] in dataset.toml",
        )
    content = PackedLabels(crop, image.white) if is_volume or channel is not None else pixel_digest(image.labels)
    if image.lossy and on_off:
        crop = Crop.of(antialiasing.switched_on(image) * np.uint8(255))
    border = 0 if 2 * crop.values.size < image.labels.size else _border_label(crop.whole())
    reading = Reading(content, tuple(known), channel)
    facts = MaskFacts(
        crop.shape,
        tuple(classes),
        on_off,
        blends[:_BLENDS_KEPT],
        image.lossy,
        image.rotated,
        border,
        reading,
        image.palette,
    )
    return facts, crop


def _classes(
    source: Source, image: LabelImage, present: list[int], known: Collection[int], soft: bool
) -> tuple[list[int], bool]:
    """The labels that are classes, and whether the mask is just on and off."""
    if soft:
        if present[-1] > image.white:
            raise UnreadableError(source, "is in colour, and `soft = true` in dataset.toml asks for grey values")
        return [], True
    if image.lossy:
        if not (on_off := _lossy_is_on_off(image)):
            _check_lossy_classes(source, image, known)
        return [], on_off
    classes = antialiasing.class_labels(image.labels, present)
    return classes, set(classes) <= {0, 1} or set(classes) <= {0, image.white}


def _lossy_is_on_off(image: LabelImage) -> bool:
    if image.labels.any() and not antialiasing.switched_on(image).any():
        return False  # cutting at mid-range would wipe out whatever is there
    brightness = to_rgb(image.labels[::4, ::4]).max(axis=-1)
    if np.mean((brightness > 64) & (brightness < 190)) > _MOST_BLENDED:
        return False  # a photograph may have no flat area to judge it by
    colours = antialiasing.plateau_colours(image.labels)
    lit = colours[~antialiasing.near_any(colours, [0])]
    if not len(lit):
        return True
    return bool((lit.max(axis=1) > 190).all() and np.ptp(lit, axis=0).max() < 64)


def _check_lossy_classes(source: Source, image: LabelImage, declared: Collection[int]) -> None:
    if not declared:
        raise UnreadableError(
            source,
            "a JPEG mask that is not plain white on black. Declare its values under [structures] in dataset.toml, "
            "or export it as PNG",
        )
    labels = sorted(declared)
    colours = antialiasing.plateau_colours(image.labels)
    if strays := colours[~antialiasing.near_any(colours, labels)].tolist():
        raise UnreadableError(
            source, f"a JPEG mask with an area near RGB {tuple(strays[0])}, which dataset.toml does not declare"
        )


def _border_label(labels: Array) -> int | None:
    border = border_values(labels)
    commonest = np.sort(border)[len(border) // 2]
    return int(commonest) if np.count_nonzero(border == commonest) >= _WHOLE_BORDER * len(border) else None
