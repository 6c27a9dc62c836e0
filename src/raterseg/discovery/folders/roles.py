"""Telling masks from images by their pixels. Words in the paths settle only what the pixels leave open."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import skimage

from raterseg.core.arrays import Array, Shape, some_values
from raterseg.core.sources import PICTURE_SUFFIXES, SLICER_SUFFIX, VOLUME_SUFFIXES, UnreadableError, split_suffix
from raterseg.data.words import IMAGE_WORDS, MASK_WORDS, RATER_WORDS, tokens, without_numbers, words
from raterseg.discovery.folders.matching import path_parts
from raterseg.io.listing import Listing
from raterseg.io.on_grid import is_volume
from raterseg.io.pictures.files import read_image, read_picture
from raterseg.io.volumes.files import read_channels, read_fields

MASK, PHOTO, EITHER, BLANK, BROKEN = "mask", "photo", "either", "blank", "broken"
"""Either is mostly dark or flat, as a soft mask is, and a stained slide too."""
FEW_VALUES = 32
_NEARLY_ALL = 0.93
_NOISE = 24
_MOST_KINDS = 12
"""More names than this in one place are those of cases or organs, and not of kinds of file."""
_SIZES_COMPARED = 24
_MASK_OR_RATER = MASK_WORDS | RATER_WORDS


def find_masks(listing: Listing, paths: Sequence[Path]) -> set[Path]:
    """An image can have few values too, so those that are called images are masks only if there are no others."""
    said = _said_to_be_masks(listing, paths)
    named, unsure, called_images = ([path for path in paths if said[path] is word] for word in (True, None, False))
    masks = _with_looks(listing, named, MASK, EITHER, BLANK, BROKEN) | looking_like_masks(listing, unsure)
    return masks or _with_looks(listing, called_images, MASK)


def sure_masks(listing: Listing) -> set[Path]:
    """Those that are masks both by their path and by what is in them."""
    said = _said_to_be_masks(listing, listing.pictures)
    return looking_like_masks(listing, [path for path in listing.pictures if said[path]])


def looking_like_masks(listing: Listing, paths: Sequence[Path]) -> set[Path]:
    return _with_looks(listing, paths, MASK, BLANK)


def shape_of(path: Path) -> Shape | None:
    """Without the channels."""
    with suppress(UnreadableError):
        return read_channels(path).grid.shape if is_volume(path, is_image=True) else read_picture(path).pixels.shape[:2]
    return None


def has_one_channel(path: Path) -> bool:
    with suppress(UnreadableError):  # reported when the image is read
        if path.name.lower().endswith(VOLUME_SUFFIXES):
            return read_fields(path)[0] == 1
        if path.name.lower().endswith(PICTURE_SUFFIXES):
            return read_image(path).shape[2] == 1
    return True


def is_slicer(path: Path) -> bool:
    return path.name.lower().endswith(SLICER_SUFFIX)


def _said_to_be_masks(listing: Listing, paths: Sequence[Path]) -> dict[Path, bool | None]:
    """None where the path does not say. A word that every path has says nothing."""
    parts = {path: tuple(map(words, path_parts(listing, path))) for path in paths}
    common = frozenset.intersection(*(frozenset().union(*names) for names in set(parts.values()))) if paths else set()

    def said(names: tuple[frozenset[str], ...]) -> bool | None:
        *folders, name = (part - common for part in names)
        telling = (part for part in folders[::-1] if part & (_MASK_OR_RATER | IMAGE_WORDS))
        by_folder = next((bool(part & _MASK_OR_RATER) for part in telling), None)
        return (None if by_folder is False else True) if name & _MASK_OR_RATER else by_folder

    by_words = {names: said(names) for names in set(parts.values())}
    bare = {path for path in paths if by_words[parts[path]] is None and _stem(path).lower() in IMAGE_WORDS}
    return {path: is_slicer(path) or (path not in bare and by_words[names]) for path, names in parts.items()}


def _with_looks(listing: Listing, paths: Sequence[Path], *wanted: str) -> set[Path]:
    """Only a few files of each kind are opened: those in like folders, and with like names."""
    known = {path for path in paths if path in listing.headers or is_slicer(path)}
    found = {path for path in known if is_slicer(path) or not listing.headers[path].is_image or EITHER in wanted}
    texts = {path: without_numbers(listing.relative(path)).split("/") for path in paths if path not in known}
    folders = defaultdict(set)
    for depth, folder in {item for parts in texts.values() for item in enumerate(parts[:-1])}:
        folders[depth].add(folder)

    def place(path: Path) -> object:
        *above, name = texts[path]
        return *(part * (len(folders[at]) <= _MOST_KINDS) for at, part in enumerate(above)), split_suffix(name)[1]

    def settle(group: list[Path], keys: list[Callable[[Path], object]]) -> Iterator[Path]:
        names = _grouped(group, lambda path: texts[path][-1])
        if 1 < len(names) <= _MOST_KINDS:
            yield from (path for kind in names for path in settle(kind, []))
        elif len(verdicts := {look in wanted for look in _extremes(listing, group, len(names) > 1)}) == 1:
            yield from group if verdicts.pop() else ()
        elif keys:
            yield from (path for part in _grouped(group, keys[0]) for path in settle(part, keys[1:]))
        else:  # a photograph among files that are called masks is reported when it is read
            yield from (path for path in group if EITHER in wanted or _look(listing, path) in (*wanted, BROKEN))

    ends: list[Callable[[Path], object]] = [
        lambda path: tokens(split_suffix(texts[path][-1])[0])[-1:],
        lambda path: texts[path][-1],
    ]
    return found | {path for group in _grouped(texts, place) for path in settle(group, ends)}


def _grouped(paths: Iterable[Path], key: Callable[[Path], object]) -> list[list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[key(path)].append(path)
    return list(groups.values())


def _extremes(listing: Listing, group: list[Path], is_mixed: bool) -> set[str]:
    """How the largest and the smallest files look. A mask packs far better than an image, so both kinds would show."""
    sizes = {path: _size(path) for path in (group if is_mixed else group[:: len(group) // _SIZES_COMPARED | 1])}
    ordered = sorted(sizes, key=sizes.__getitem__)
    largest = [path for path in ordered[-_MOST_KINDS:] if sizes[path] == sizes[ordered[-1]]]
    looks = {_look(listing, path) for path in (ordered[0], *(largest if is_mixed else largest[-1:]))}
    if looks & {BLANK, BROKEN}:
        looks.add(_look(listing, ordered[len(ordered) // 2]))
    return looks - {BLANK, BROKEN} or looks - {BROKEN} or looks


def _stem(path: Path) -> str:
    return split_suffix(path.name)[0]


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0


def _look(listing: Listing, path: Path) -> str:
    if path not in listing.looks:
        try:
            listing.looks[path] = _look_at(path)
        except UnreadableError:  # it is reported as what the others of its kind are
            listing.looks[path] = BROKEN
    return listing.looks[path]


def _is_mosaic(plane: Array) -> bool:
    """Whether each value is one patch, as where cells fill the image. A ramp's patches follow in order."""
    values = np.unique(plane, return_inverse=True)[1].reshape(plane.shape)
    steps = np.abs(np.concatenate([np.diff(values, axis=axis).ravel() for axis in (0, 1)]))
    return bool(skimage.measure.label(values).max() < 2 * values.max() and 2 * (steps > 1).sum() > (steps == 1).sum())


def _look_at(path: Path) -> str:
    is_stack = is_volume(path, is_image=True)
    pixels = read_channels(path).values if is_stack else read_picture(path, pages_are_channels=True).pixels
    values = some_values(pixels)
    low, high = float(values.min()), float(values.max())
    if low == high:
        return BLANK
    if len(np.unique(values[:: values.size >> 16 | 1])) <= FEW_VALUES:
        return MASK
    if pixels.dtype == np.uint8 and np.mean((values < _NOISE) | (values > 255 - _NOISE)) > _NEARLY_ALL:
        return MASK if np.mean(values > 255 - _NOISE) > np.mean((values > 64) & (values < 192)) else EITHER
    plane = pixels[0, pixels.shape[1] // 2] if is_stack else pixels[..., 0]
    inner = plane[1:, 1:]
    flat = (inner == plane[:-1, 1:]) & (inner == plane[1:, :-1])
    edges, rims = np.count_nonzero(inner != plane[1:, :-1]), np.count_nonzero((inner == 0) != (plane[1:, :-1] == 0))
    if edges and flat[inner != 0].sum() > 0.6 * np.count_nonzero(inner) and (4 * rims > edges or _is_mosaic(plane)):
        return MASK  # numbered objects
    is_dark = np.mean(values < low + (high - low) / 10) > 0.5
    return EITHER if is_dark or 2 * np.count_nonzero(flat) > flat.size else PHOTO
