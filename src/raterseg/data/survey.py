"""Opening each file once, to learn what is in it before any work starts."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from raterseg.arrays import Array, Shape, border_values
from raterseg.io import antialiasing
from raterseg.io.digest import pixel_digest
from raterseg.io.grids import Grid
from raterseg.io.image import Image
from raterseg.io.labels import LabelImage, distinct, read_labels
from raterseg.io.sources import Source, UnreadableError

_MOST_BLENDED = 0.4
"""The share of a mask's pixels that can pass for anti-aliased rim."""
_WHOLE_BORDER = 0.9


@dataclass(frozen=True, slots=True)
class ImageFacts:
    grid: Grid
    channels: int
    dtype: str
    rotated: bool
    digest: str


@dataclass(frozen=True, slots=True)
class MaskFacts:
    shape: Shape
    classes: tuple[int, ...]
    """The labels that are no blends. Unknown, so empty, for a lossy or soft one."""
    on_off: bool
    blended: bool
    lossy: bool
    rotated: bool
    border: int | None
    """The label of nearly the whole border, if there is one."""
    digest: str


def survey_image(image: Image) -> ImageFacts:
    return ImageFacts(image.grid, len(image.values), image.values.dtype.name, image.rotated, image.digest)


def survey_mask(source: Source, apply_exif: bool, declared: Collection[int], soft: bool = False) -> MaskFacts:
    image = read_labels(source, apply_exif, declared)
    labels, present = image.labels, distinct(image.labels)
    classes: list[int]
    if soft:
        if present[-1] > image.white:
            raise UnreadableError(source, "is in colour, and `soft = true` in dataset.toml asks for grey values")
        classes, on_off = [], True
    elif image.lossy:
        classes, on_off = [], _lossy_is_on_off(image)
        if not on_off:
            _check_lossy_classes(source, image, declared)
    else:
        classes = antialiasing.class_labels(labels, present)
        on_off = set(classes) <= {0, 1} or set(classes) <= {0, image.white}
    blended = not (image.lossy or soft) and len(classes) < len(present)
    if blended and np.isin(labels, [*classes, *declared], invert=True).mean() > _MOST_BLENDED:
        raise UnreadableError(
            source,
            f"has {len(present):,} values, like a photograph or a soft mask. Give a mask with a value per "
            "class, or put `soft = true` under [masks] in dataset.toml",
        )
    border = _border_label(antialiasing.switched_on(image) * np.uint8(255) if image.lossy and on_off else labels)
    return MaskFacts(
        labels.shape, tuple(classes), on_off, blended, image.lossy, image.rotated, border, pixel_digest(labels)
    )


def _lossy_is_on_off(image: LabelImage) -> bool:
    if image.labels.any() and not antialiasing.switched_on(image).any():
        return False  # cutting at mid-range would wipe out whatever is there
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
