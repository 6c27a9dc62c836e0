"""Choosing the layout that fits a folder."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from raterseg.data.config import CONFIG_NAME, read_config
from raterseg.data.layouts import published, riga
from raterseg.data.layouts.layout import Layout
from raterseg.data.layouts.patterns import pattern_layout
from raterseg.data.layouts.tools import tools_layout
from raterseg.data.layouts.usual import usual_layout
from raterseg.data.outputs import FUSION_NAME, INDEX_NAME, derived_folder
from raterseg.errors import RatersegError, listed
from raterseg.io.listing import Listing, list_folder
from raterseg.io.names import PathFinder
from raterseg.io.sources import SUFFIXES, first_bytes
from raterseg.io.tools.exports import EXPORT_SUFFIXES, KNOWN_EXPORTS, read_export

_PUBLISHED = (
    riga.prepared_riga,
    riga.original_riga,
    published.ima,
    published.isic_challenge,
    published.ph2,
    published.qubiq,
    published.lidc,
)


def find_layout(
    paths: Sequence[Path], patterns: Sequence[str] = (), images: str | None = None, skip_unmarked: bool = False
) -> Layout:
    """`paths` are one folder, or exports. `images` is a pattern for the first, and a folder for the second."""
    paths = [Path(os.path.normpath(path.absolute())) for path in paths]
    for path in paths:
        if not path.exists():
            raise RatersegError(f"{path}: no such file or folder. Give a folder, or an annotation tool's exports.")
    if paths and not patterns and all(path.is_file() for path in paths):
        layout = _given_exports(paths, images, skip_unmarked)
    elif len(paths) == 1 and paths[0].is_dir():
        listing = list_folder(paths[0])
        results = [] if patterns else _set_aside_results(listing)
        layout = _folder(listing, patterns, images, skip_unmarked)
        layout.leave_out(results, "a folder that raterseg wrote")
    else:
        raise RatersegError("Give one folder, with --pattern if need be, or else export files and --images FOLDER.")
    settings = PathFinder(layout.root).find(CONFIG_NAME)
    if settings.exists():
        declared = read_config(settings)
        layout.config = replace(declared, structures=declared.structures or layout.config.structures)
        layout.tables.add(settings)
    if not layout.rows:
        raise listed(
            f"{layout.root}: no mask could be matched to an image.",
            [f"{name}: {reason}" for name, reason in layout.unplaced.items()],
            "Say where they are: raterseg scan FOLDER --pattern 'labels/{rater}/{case}.png' "
            "--images 'images/{case}.png' -o manifest.csv",
        )
    layout.even_out()
    return layout


def _set_aside_results(listing: Listing) -> list[Path]:
    """Take earlier results out of the listing, or a fused mask would pass for another rater's."""
    records = (
        path for path in listing.others if path.name in (INDEX_NAME, FUSION_NAME) and path.parent != listing.root
    )
    folders = {path.parent for path in records if path.stat().st_size and b"format_version" in first_bytes(path, 40)}
    folders |= {
        derived_folder(path) for path in listing.others if path.suffix == ".csv" and derived_folder(path).is_dir()
    }
    if folders:
        listing.pictures, listing.others = (
            [path for path in paths if folders.isdisjoint(path.parents)] for paths in (listing.pictures, listing.others)
        )
    return sorted(folders)


def _folder(listing: Listing, patterns: Sequence[str], images: str | None, skip_unmarked: bool) -> Layout:
    if images and not patterns:
        raise RatersegError("--images with a folder is a pattern, and needs --pattern for the masks too. Give both.")
    if patterns:
        return pattern_layout(listing, patterns, images)
    candidates = [path for path in listing.others if path.suffix.lower() in EXPORT_SUFFIXES]
    if layout := next(filter(None, (recognise(listing) for recognise in _PUBLISHED)), None):
        return layout
    if exports := [export for export in map(read_export, candidates) if export]:
        return tools_layout(listing, exports, skip_unmarked)
    if not listing.pictures:
        archives = " Unpack its archives first." * any(path.suffix.lower() == ".zip" for path in listing.others)
        raise RatersegError(
            f"{listing.root}: holds no images. Give a folder with {', '.join(SUFFIXES)} files.{archives}"
        )
    return usual_layout(listing)


def _given_exports(paths: list[Path], images: str | None, skip_unmarked: bool) -> Layout:
    exports = []
    for path in paths:
        if not (export := read_export(path)):
            raise RatersegError(f"{path}: not an export that raterseg knows. Give {KNOWN_EXPORTS}.")
        exports.append(export)
    home = Path(os.path.commonpath([path.parent for path in paths]))
    root = (
        Path(os.path.normpath(Path(images).absolute()))
        if images
        else home.parent
        if home.name.lower() == "annotations"
        else home
    )
    if not root.is_dir():
        raise RatersegError(f"{images}: no such folder. With exports, --images is the folder that holds the images.")
    return tools_layout(list_folder(root, series=False), exports, skip_unmarked)
