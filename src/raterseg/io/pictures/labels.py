"""A mask file as one label per pixel. A label is a grey value, a palette index or a colour."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from raterseg.core.arrays import Array, Mask
from raterseg.core.channels import numbered_channels
from raterseg.core.sources import Derived, Source, UnreadableError
from raterseg.io.pictures.files import is_grey, read_picture
from raterseg.io.pictures.picture import Picture

_COLOUR = 1 << 30
"""Set in labels that are packed RGB colours, which keeps them apart from grey values."""
NEAR_BLACK = 64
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
    palette: "IndexedColours | None" = None
    """Where the file could also mean the other side of its palette."""


@dataclass(frozen=True, slots=True)
class IndexedColours:
    colours: bytes
    """All its entries, to tell the files that share it."""
    looks: dict[int, int]
    """From each index in use to the label of its colour."""
    by_look: bool
    """Whether the labels are the colours, and not the indices."""


class ChannelsError(UnreadableError):
    """A mask file has a channel for each class, and no one of them was asked for."""

    def __init__(self, source: Source, picture: Picture, names: tuple[str, ...]) -> None:
        super().__init__(source, f"has {len(names)} channels, where one is needed. Save each as its own picture")
        self.picture, self.names = picture, names


def read_labels(
    source: Source, apply_exif: bool = True, known: Collection[int] = (), channel: int | None = None
) -> LabelImage:
    """Read a mask. `known` labels, if any, settle whether a palette file means its indices or its colours."""
    if isinstance(source, Derived) and source.is_volume:
        labels = _opaque_labels(source, source.render()[..., None])
        return LabelImage(labels, 65535 if labels.max() == 65535 else 255, lossy=False, rotated=False)
    picture = read_picture(source, apply_exif, pages_are_channels=True)
    pixels, palette = picture.pixels, None
    white = 65535 if pixels.dtype == np.uint16 else 255
    if channel is not None:
        return channel_labels(source, picture, channel)
    if names := _class_channels(picture, known):
        raise ChannelsError(source, picture, names)
    if picture.palette is not None:
        labels, palette = _palette_labels(pixels[..., 0], picture.palette, known)
    elif pixels.shape[2] in (2, 4):
        labels = _transparent_labels(source, picture, white)
    else:
        labels = _opaque_labels(source, pixels)
    return LabelImage(labels, white, picture.lossy, picture.rotated, palette)


def channel_labels(source: Source, picture: Picture, channel: int) -> LabelImage:
    labels = _opaque_labels(source, np.ascontiguousarray(picture.pixels[..., channel : channel + 1]))
    return LabelImage(labels, 65535 if labels.max() > 255 else 255, picture.lossy, picture.rotated)


def distinct(labels: Array) -> list[int]:
    """Masks are long runs, so only the first value of each is looked at."""
    flat, found = labels.ravel(), set[int]()
    for start in range(0, flat.size, _COUNTED_AT_ONCE):
        part = flat[start : start + _COUNTED_AT_ONCE]
        firsts = part[1:][part[1:] != part[:-1]]
        values = np.flatnonzero(np.bincount(firsts)) if part.dtype == np.uint8 else np.unique(firsts)
        found.update([int(part[0])], values.tolist())
    return sorted(found)


def is_flat(labels: Array, step: int = 1) -> Mask:
    """Where a pixel of every `step`th row equals all its neighbours. Quicker than a minimum and a maximum filter."""
    padded = np.pad(labels, 1, mode="edge")
    rows, middle = padded[1:-1:step], labels[::step]
    down = (padded[:-2:step] == rows) & (padded[2::step] == rows)
    return down[:, :-2] & down[:, 1:-1] & down[:, 2:] & (rows[:, :-2] == middle) & (rows[:, 2:] == middle)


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


def _class_channels(picture: Picture, known: Collection[int]) -> tuple[str, ...]:
    """The names of its channels, if each is a class."""
    pixels = picture.pixels
    if len(picture.channels) == 3 and (any(map(is_colour, known)) or (pixels.any() and is_grey(pixels))):
        return ()  # colour planes, or grey three times over
    if picture.channels or pixels.shape[2] == 1 or picture.lossy or any(map(is_colour, known)):
        return picture.channels
    return numbered_channels(pixels.shape[2]) if _only_tagged_as_colour(pixels) else ()


def _only_tagged_as_colour(pixels: Array) -> bool:
    """Libraries tag any array of two to four channels as colours and alpha. Some contents cannot be meant so."""
    count = pixels.shape[2]
    if pixels.dtype.kind == "f" or not (top := pixels.max()):
        return False
    if top == 1:  # no real colour or alpha ends at 1 of 255
        if count == 4:
            return not (is_grey(pixels[..., :3]) and pixels[..., 0].any())
        if count == 3:
            return bool((pixels.sum(axis=-1, dtype=np.uint8) == 2).any())
        return bool(pixels[..., 0].any() and np.ptp(pixels[..., 1]) and not is_grey(pixels))
    if count != 4 or pixels[..., 3].all() or not pixels[..., 3].any() or is_grey(pixels[..., :3]):
        return False
    # Shapes in the colour channels, all of which the fourth would hide.
    shown = pixels[..., 3] > 0
    return (
        not pixels[shown][:, :3].any()
        and distinct(pixels) == [0, top]
        and len(distinct(_packed(pixels[~shown][:, :3]))) > 1
    )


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
    faint = (alpha > 0) & ~visible
    if faint.any():  # a class may be painted more faintly than another
        areas = faint & is_flat(colours) & is_flat(alpha)
        for colour in set(distinct(colours[areas])) - {0, *distinct(colours[visible])}:
            visible |= (colours == colour) & (alpha > alpha[colours == colour].max() / 2)
    painted = distinct(colours[visible])
    if painted in ([0], [white]):
        return visible * np.array(white, colours.dtype)
    black = visible & (colours == 0)
    if 0 in painted and white not in painted and visible.mean() < 0.5 and (black & is_flat(black)).any():
        return np.where(black, white, colours * visible)  # as in the files where black is the only class
    return colours * visible


def _palette_labels(indices: Array, palette: Array, known: Collection[int]) -> tuple[Array, IndexedColours | None]:
    used, looks = distinct(indices), _packed(palette)
    seen = set(looks[used].tolist())
    fits_looks, fits_indices = seen <= set(known), set(used) <= set(known)
    if fits_looks != fits_indices and len(seen) == len(used):
        return looks[indices] if fits_looks else indices, None
    # Optimisers store a grey picture under a palette in any order, so there the indices mean nothing.
    plain_grey = is_grey(palette) and palette.max() >= NEAR_BLACK and len(seen) == len(used)
    black_and_white = looks[0] == 255 and (seen == {0, 255} or (seen <= {0, 255} and is_grey(palette)))
    by_look = bool((plain_grey and (max(seen) >= NEAR_BLACK or seen == {0})) or black_and_white)
    choice = IndexedColours(palette.tobytes().rstrip(b"\0"), {index: int(looks[index]) for index in used}, by_look)
    return looks[indices] if by_look else indices, choice
