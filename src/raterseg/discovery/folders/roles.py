"""Telling masks from images: by their paths where those say, else by what is in them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array, some_values
from raterseg.core.sources import PICTURE_SUFFIXES, VOLUME_SUFFIXES, UnreadableError, split_suffix
from raterseg.data.words import IMAGE_WORDS, MASK_WORDS, RATER_WORDS, is_structure_like, without_numbers, words
from raterseg.discovery.folders.matching import path_parts
from raterseg.io.listing import Listing
from raterseg.io.on_grid import is_volume
from raterseg.io.pictures.files import read_picture
from raterseg.io.volumes.files import read_channels

_FILES_TRIED = 3
_FEW_VALUES = 32
_NEARLY_ALL = 0.93
_NOISE = 24
_SLICER_SUFFIX = ".seg.nrrd"
_MASK_OR_RATER = MASK_WORDS | RATER_WORDS


def find_masks(listing: Listing, paths: Sequence[Path]) -> set[Path]:
    said = said_to_be_masks(listing, paths)
    unsure = [path for path in paths if said[path] is None]
    return {path for path in paths if said[path]} | looking_like_masks(listing, unsure)


def sure_masks(listing: Listing) -> set[Path]:
    """Those that are masks both by their path and by what is in them."""
    said = said_to_be_masks(listing, listing.pictures)
    return looking_like_masks(listing, [path for path in listing.pictures if said[path]])


def said_to_be_masks(listing: Listing, paths: Sequence[Path]) -> dict[Path, bool | None]:
    """None where the path does not say. A word that every path has says nothing."""
    parts = {path: [words(part) for part in path_parts(listing, path)] for path in paths}
    common = set.intersection(*(set().union(*names) for names in parts.values())) if paths else set()

    def said(names: list[frozenset[str]], is_bare: bool) -> bool | None:
        *folders, name = (part - common for part in names)
        telling = (part for part in folders[::-1] if part & (_MASK_OR_RATER | IMAGE_WORDS))
        by_folder = next((bool(part & _MASK_OR_RATER) for part in telling), None)
        if name & _MASK_OR_RATER:
            return None if by_folder is False else True
        return False if by_folder is None and is_bare else by_folder

    return {
        path: is_slicer(path) or said(names, split_suffix(path.name)[0].lower() in IMAGE_WORDS)
        for path, names in parts.items()
    }


def looking_like_masks(listing: Listing, paths: Sequence[Path]) -> set[Path]:
    """Files whose paths differ only in their numbers are of one kind, so only a few of each are opened."""
    families = defaultdict(list)
    for path in paths:
        families[_family(listing, path)].append(path)
    found = set()
    for family in families.values():
        tried = {_looks_like_mask(listing, path) for path in family[:: len(family) // _FILES_TRIED + 1]}
        if tried - {None} == {True}:
            found |= set(family)
        elif True in tried:
            found |= {path for path in family if _looks_like_mask(listing, path)}
    return found


def overlap(first: Path, second: Path) -> float | None:
    """The Dice of two masks, whatever their values. None if they cannot be compared."""
    if not all(path.name.lower().endswith(PICTURE_SUFFIXES + VOLUME_SUFFIXES) for path in (first, second)):
        return None
    try:
        stored = [_values(path) for path in (first, second)]
    except UnreadableError:
        return None
    a, b = (values != np.median(some_values(values)) for values in stored)
    total = np.count_nonzero(a) + np.count_nonzero(b)
    return 2 * np.count_nonzero(a & b) / total if total and a.shape == b.shape else None


def _family(listing: Listing, path: Path) -> str:
    """A folder of masks may have a file for each of dozens of organs, and volumes are slow to open."""
    if words(path.parent.name) & MASK_WORDS and is_structure_like(path.name):
        return without_numbers(listing.relative(path.parent))
    return without_numbers(listing.relative(path))


def is_slicer(path: Path) -> bool:
    return path.name.lower().endswith(_SLICER_SUFFIX)


def _values(path: Path) -> Array:
    return read_channels(path).values if is_volume(path) else read_picture(path).pixels


def _looks_like_mask(listing: Listing, path: Path) -> bool | None:
    """None for a broken file, which is then reported as what its family is."""
    if path in listing.headers:
        return not listing.headers[path].is_image
    if is_slicer(path):
        return True
    try:
        pixels = _values(path)
    except UnreadableError:
        return None
    values = some_values(pixels)
    if len(np.unique(values)) <= _FEW_VALUES:
        return True
    is_black_and_white = np.mean((values < _NOISE) | (values > 255 - _NOISE)) > _NEARLY_ALL
    return bool(
        pixels.dtype == np.uint8
        and is_black_and_white
        and np.mean(values > 255 - _NOISE) > np.mean((values > 64) & (values < 192))
    )
