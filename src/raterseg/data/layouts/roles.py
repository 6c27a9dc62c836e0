"""Telling masks from images: by their paths where those say, else by what is in them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from raterseg.arrays import some_values
from raterseg.data.layouts.matching import path_parts
from raterseg.data.layouts.words import IMAGE_WORDS, MASK_WORDS, RATER_WORDS, words
from raterseg.io.listing import Listing
from raterseg.io.pictures import read_picture
from raterseg.io.sources import UnreadableError, split_suffix
from raterseg.io.volumes import is_volume, read_volume

_FILES_TRIED = 3
_FEW_VALUES = 32
_NEARLY_ALL = 0.93
_NOISE = 24
_MASK_OR_RATER = MASK_WORDS | RATER_WORDS


def find_masks(listing: Listing, paths: Sequence[Path]) -> set[Path]:
    said = said_to_be_masks(listing, paths)
    unsure = [path for path in paths if said[path] is None]
    return {path for path in paths if said[path]} | looking_like_masks(listing, unsure)


def said_to_be_masks(listing: Listing, paths: Sequence[Path]) -> dict[Path, bool | None]:
    """None where the path does not say. A word that every path has says nothing."""
    parts = {path: [words(part) for part in path_parts(listing, path)] for path in paths}
    common = set.intersection(*(set().union(*names) for names in parts.values())) if paths else set()

    def said(names: list[set[str]], is_bare: bool) -> bool | None:
        *folders, name = (part - common for part in names)
        telling = (part for part in folders[::-1] if part & (_MASK_OR_RATER | IMAGE_WORDS))
        by_folder = next((bool(part & _MASK_OR_RATER) for part in telling), None)
        if name & _MASK_OR_RATER:
            return None if by_folder is False else True
        return False if by_folder is None and is_bare else by_folder

    return {path: said(names, split_suffix(path.name)[0].lower() in IMAGE_WORDS) for path, names in parts.items()}


def looking_like_masks(listing: Listing, paths: Sequence[Path]) -> set[Path]:
    """Files whose paths differ only in their numbers are of one kind, so only a few of each are opened."""
    families = defaultdict(list)
    for path in paths:
        families[re.sub(r"\d+", "0", listing.relative(path))].append(path)
    found = set()
    for family in families.values():
        tried = {_looks_like_mask(listing, path) for path in family[:: len(family) // _FILES_TRIED + 1]}
        if tried - {None} == {True}:
            found |= set(family)
        elif True in tried:
            found |= {path for path in family if _looks_like_mask(listing, path)}
    return found


def _looks_like_mask(listing: Listing, path: Path) -> bool | None:
    """None for a broken file, which is then reported as what its family is."""
    if path in listing.headers:
        return bool(listing.headers[path].segments)
    try:
        pixels = read_volume(path).values[0] if is_volume(path) else read_picture(path).pixels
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
