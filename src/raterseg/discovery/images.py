"""The images in a folder, for commands that need no masks, and why each other file is passed over."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from raterseg.core.sources import split_suffix
from raterseg.data.config import CONFIG_NAME
from raterseg.discovery.folders.matching import ImageIndex
from raterseg.discovery.folders.roles import find_masks, sure_masks
from raterseg.discovery.folders.usual import link_masks
from raterseg.io.formats import why_unread
from raterseg.io.listing import Listing
from raterseg.io.nnunet import DESCRIPTION_NAME

_MOST_NAMED = 12


def images_alone(listing: Listing) -> tuple[list[Path], dict[str, list[Path]]]:
    """An image can have few values too. So a file is a mask only if it belongs to an image, or is called a mask."""
    drawn = {path for path in listing.pictures if path in listing.headers and not listing.headers[path].is_image}
    likely = find_masks(listing, [path for path in listing.pictures if path not in drawn])
    others = [path for path in listing.pictures if path not in likely and path not in drawn]
    ways = link_masks(listing, ImageIndex(listing, others), others, sorted(likely)) if others and likely else []
    masks = drawn.union(sure_masks(listing), *ways)
    # One that cannot be read is reported as such, unless it is the source or the notes of one that can.
    names = {split_suffix(path.name)[0] for path in listing.pictures}
    unread = {path for path in listing.others if why_unread(path) and path.stem not in names}
    rest = [path for path in listing.others if path not in unread and path.name not in (CONFIG_NAME, DESCRIPTION_NAME)]
    passed_over = {"masks": sorted(masks), "no images": rest, "raterseg's own results": listing.results}
    images = [path for path in listing.pictures if path not in masks] + sorted(unread)
    return images, {reason: paths for reason, paths in passed_over.items() if paths}


def every(names: Iterable[str]) -> str:
    """Each of a few names. Many are counted by their folders and suffixes."""
    groups = {name: (name.split("/")[:-1], split_suffix(name)[1] or Path(name).suffix) for name in names}
    for depth in range(max(len(folders) for folders, _ in groups.values()), -1, -1):
        patterns = {
            name: "/".join([*folders[:depth], *["*"] * len(folders[depth:]), f"*{suffix}"])
            for name, (folders, suffix) in groups.items()
        }
        if len(counts := Counter(patterns.values())) <= _MOST_NAMED:
            break
    few = {name: counts[pattern] == 1 or len(groups) <= 2 * _MOST_NAMED for name, pattern in patterns.items()}
    return ", ".join(
        dict.fromkeys(name if few[name] else f"{counts[text]:,} of {text}" for name, text in patterns.items())
    )
