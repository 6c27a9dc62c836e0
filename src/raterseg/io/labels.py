"""A mask file as one label per pixel. A label is a grey value, a palette index or a colour."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from raterseg.arrays import Array
from raterseg.io.pictures import Picture, is_grey, read_picture
from raterseg.io.sources import Source, UnreadableError
from raterseg.io.volumes import OnGrid

_COLOUR = 1 << 30
"""Set in labels that are packed RGB colours, which keeps them apart from grey values."""
_NEAR_BLACK = 64
_NEARLY_WHOLE = 0.02
"""Labels stored under a scaling header come back as 0.9999 and the like."""
_COUNTED_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class LabelImage:
    labels: Array
    """`[H, W]` or `[D, H, W]` integers."""
    white: int
    """The largest value of the file's type."""
    lossy: bool
    rotated: bool


def read_labels(source: Source, apply_exif: bool = True, known: Collection[int] = ()) -> LabelImage:
    """Read a mask. `known` labels, if any, settle whether a palette file means its indices or its colours."""
    if isinstance(source, OnGrid):
        labels = _opaque_labels(source, source.render()[..., None])
        return LabelImage(labels, 65535 if labels.max() == 65535 else 255, lossy=False, rotated=False)
    picture = read_picture(source, apply_exif)
    pixels = picture.pixels
    white = 65535 if pixels.dtype == np.uint16 else 255
    if picture.palette is not None:
        labels = _palette_labels(pixels[..., 0], picture.palette, known)
    elif pixels.shape[2] in (2, 4):
        labels = _transparent_labels(source, picture, white)
    else:
        labels = _opaque_labels(source, pixels)
    return LabelImage(labels, white, picture.lossy, picture.rotated)


def distinct(labels: Array) -> list[int]:
    if labels.dtype == np.uint8:
        flat, starts = labels.ravel(), range(0, labels.size, _COUNTED_AT_ONCE)
        counts = sum(np.bincount(flat[start : start + _COUNTED_AT_ONCE], minlength=256) for start in starts)
        return np.flatnonzero(counts).tolist()
    return np.unique(labels).tolist()


def is_colour(label: int) -> bool:
    return label >= _COLOUR


def to_rgb(labels: Array) -> Array:
    """`[..., 3]`; a grey value stands in all three channels."""
    wide = np.asarray(labels, np.int32)[..., None]
    return np.where(wide >= _COLOUR, (wide >> np.array([16, 8, 0], np.int32)) & 255, wide)


def label_text(label: int) -> int | str:
    """The label as `dataset.toml` spells it: `128` or `#ff0000`."""
    return f"#{label - _COLOUR:06x}" if is_colour(label) else label


def parse_label(value: object) -> int | None:
    """The reverse of `label_text`, which also takes `[red, green, blue]`. None if it is no label."""
    if isinstance(value, str) and re.fullmatch(r"#[0-9a-fA-F]{6}", value.strip()):
        value = list(bytes.fromhex(value.strip()[1:]))
    elif (isinstance(value, str) and value.strip().isdecimal()) or (isinstance(value, float) and value.is_integer()):
        value = int(value)
    if isinstance(value, list) and len(value) == 3 and all(type(v) is int and 0 <= v < 256 for v in value):
        return int(_packed(np.array(value)))
    return value if type(value) is int and 0 <= value <= 65535 else None


def label_pixels(indices: Array, labels: list[int]) -> Array:
    """The picture that shows `labels[i]` wherever `indices` is i."""
    if any(is_colour(label) for label in labels):
        return to_rgb(np.array(labels)).astype(np.uint8)[indices]
    return np.array(labels, np.uint8 if max(labels) < 256 else np.uint16)[indices]


def _packed(rgb: Array) -> Array:
    red, green, blue = np.moveaxis(rgb.astype(np.int32), -1, 0)
    return np.where((red == green) & (green == blue), red, _COLOUR | red << 16 | green << 8 | blue)


def _opaque_labels(source: Source, pixels: Array) -> Array:
    if pixels.dtype.kind == "f":
        rounded = np.rint(pixels)
        if np.abs(pixels - rounded).max() > _NEARLY_WHOLE:
            raise UnreadableError(source, "holds fractions, and a mask needs whole values. Threshold it first")
        pixels = rounded
    if pixels.dtype not in (np.uint8, np.uint16) and (pixels.min() < 0 or pixels.max() > 65535):
        raise UnreadableError(source, "has values outside 0 to 65535. Renumber its labels")
    if is_grey(pixels):
        is_unsigned = pixels.dtype in (np.uint8, np.uint16)
        return pixels[..., 0] if is_unsigned else pixels[..., 0].astype(np.uint8 if pixels.max() < 256 else np.int32)
    return _packed(pixels // 257 if pixels.max() > 255 else pixels)


def _transparent_labels(source: Source, picture: Picture, white: int) -> Array:
    colours, alpha = _opaque_labels(source, picture.pixels[..., :-1]), picture.pixels[..., -1]
    if alpha.min() == alpha.max():
        # Nothing visible and one colour is an empty layer; otherwise the alpha channel is merely unused.
        return np.zeros_like(colours) if alpha.max() == 0 and colours.min() == colours.max() else colours
    visible = alpha > alpha.max() / 2
    if distinct(colours[visible]) in ([0], [white]):
        return visible * np.array(white, colours.dtype)
    return colours * visible


def _palette_labels(indices: Array, palette: Array, known: Collection[int]) -> Array:
    used, looks = distinct(indices), _packed(palette)
    seen = set(looks[used].tolist())
    # Optimisers store a grey picture under a palette in any order, so there the indices mean nothing.
    plain_grey = is_grey(palette) and palette.max() >= _NEAR_BLACK and len(seen) == len(used)
    by_look = (plain_grey and (max(seen) >= _NEAR_BLACK or seen == {0})) or (seen <= {0, 255} and looks[0] == 255)
    fits_looks, fits_indices = seen <= set(known), set(used) <= set(known)
    if fits_looks != fits_indices and len(seen) == len(used):
        by_look = fits_looks
    return looks[indices] if by_look else indices
