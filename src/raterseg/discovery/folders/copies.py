"""Raters who each handed in a folder with their masks and their own copy of the images."""

import filecmp
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from raterseg.data.words import are_apart, is_rater_like
from raterseg.discovery.layout import Layout

_IMAGES_TRIED = 3


def with_copies_joined(layout: Layout) -> Layout:
    """`ann/images/1.png` and `bob/images/1.png` are one image, if that holds for these folders' images throughout."""
    if any(row.rater for row in layout.rows):
        return layout
    images = {row.image for row in layout.rows if isinstance(row.image, Path)}
    parts = {image: layout.listing.relative(image).split("/") for image in sorted(images)}
    for depth in range(max(map(len, parts.values()), default=0) - 1):
        folders = {image: names[depth] for image, names in parts.items() if depth < len(names) - 1}
        namesakes = defaultdict(list)
        for image in folders:
            namesakes[*parts[image][:depth], *parts[image][depth + 1 :]].append(image)
        groups = [group for group in namesakes.values() if len(group) > 1]
        if len(folders) == len(images) < 2 * sum(map(len, groups)) and _are_copies(groups, folders):
            _join(layout, groups, folders)
            break
    return layout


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


def _join(layout: Layout, groups: list[list[Path]], folders: dict[Path, str]) -> None:
    firsts = {image: group[0] for group in groups for image in group[1:]}
    for image, first in firsts.items():
        layout.leave_out([image], f"a copy of {layout.listing.relative(first)}")
    layout.rows = [
        replace(row, image=firsts.get(row.image, row.image), rater=folders[row.image])
        for row in layout.rows
        if isinstance(row.image, Path)
    ]
    layout.reading = "a folder for each rater, with the masks and a copy of the images"
