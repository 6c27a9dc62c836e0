"""Raters who each handed in a folder with their masks and their own copy of the images."""

import filecmp
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from raterseg.data.words import are_apart, is_rater_like
from raterseg.io.listing import Listing

_IMAGES_TRIED = 3


def find_copies(listing: Listing, images: Collection[Path]) -> dict[Path, tuple[Path, str]]:
    """`ann/images/1.png` and `bob/images/1.png` are one image, if that holds for these folders' images throughout.

    Gives for each image the first of its copies, and its folder.
    """
    parts = {image: listing.relative(image).split("/") for image in images}
    for depth in range(min(map(len, parts.values()), default=0) - 1):
        folders = {image: names[depth] for image, names in parts.items()}
        namesakes = defaultdict(list)
        for image, names in parts.items():
            namesakes[*names[:depth], *names[depth + 1 :]].append(image)
        groups = [sorted(group) for group in namesakes.values() if len(group) > 1]
        if len(images) < 2 * sum(map(len, groups)) and _are_copies(groups, folders):
            return {image: (min(group), folders[image]) for group in namesakes.values() for image in group}
    return {}


def _are_copies(groups: list[list[Path]], folders: dict[Path, str]) -> bool:
    """An image that two patients or splits share is a fault of the data, which an audit must still see."""
    first, *others = sorted(set(folders.values()))
    if any(are_apart((first,), (other,)) for other in others):
        return False
    are_several = not _are_equal([group[0] for group in groups[:_IMAGES_TRIED]])
    return (are_several or all(map(is_rater_like, [first, *others]))) and all(map(_are_equal, groups))


def _are_equal(files: list[Path]) -> bool:
    try:
        return all(filecmp.cmp(files[0], other, shallow=False) for other in files[1:])
    except OSError:  # reported when the image is read
        return False
