"""Choosing the layout that fits a folder."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from raterseg.core.errors import RatersegError, argument, listed
from raterseg.core.names import PathFinder
from raterseg.data.config import CONFIG_NAME, read_config
from raterseg.data.manifest import MANIFEST_NAME, open_manifest
from raterseg.data.outputs import CONSENSUS
from raterseg.discovery.doubt import Doubt
from raterseg.discovery.exports.converted import labelme_folders, voc_folders
from raterseg.discovery.exports.export_files import export_patterns_layout, exports_in_folder, given_exports
from raterseg.discovery.folders.usual import usual_layout
from raterseg.discovery.label_maps import split_label_maps
from raterseg.discovery.layout import Layout
from raterseg.discovery.pattern_syntax import Pattern
from raterseg.discovery.patterns import NO_IMAGES, pattern_layout
from raterseg.discovery.published import pieces, riga
from raterseg.discovery.published import sets as published
from raterseg.discovery.published.nnunet import nnunet
from raterseg.discovery.published.predicted import predicted_layout
from raterseg.discovery.question import ask
from raterseg.io.formats import why_unread
from raterseg.io.listing import Listing, list_folder
from raterseg.io.tools.exports import EXPORT_SUFFIXES
from raterseg.storage.results import is_results_folder

_PUBLISHED = (
    nnunet,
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
    if len(paths) == 1 and not patterns and paths[0].suffix.lower() in (".csv", ".tsv"):
        return _manifest_layout(Listing(paths[0].parent), paths[0], "the manifest says")
    are_exports = bool(paths) and not patterns and all(path.is_file() for path in paths)
    if not (are_exports or (len(paths) == 1 and paths[0].is_dir())):
        raise RatersegError(
            f"Give one folder, with {argument('patterns')} if need be, "
            f"or else export files and {argument('images', 'FOLDER')}."
        )
    try:
        layout = (
            given_exports(paths, images, skip_unmarked)
            if are_exports
            else _folder(paths[0], patterns, images, skip_unmarked)
        )
    except Doubt as doubt:
        raise ask(doubt) from None
    settings = PathFinder(layout.root).find(CONFIG_NAME)
    if settings.exists():
        declared = read_config(settings)
        known = {key: getattr(layout.config, key) for key in ("structures", "channels", "modality")}
        layout.config = replace(declared, **{key: getattr(declared, key) or value for key, value in known.items()})
        layout.tables.add(settings)
    if not layout.rows and layout.broken:
        raise listed(f"{layout.root}: no mask can be used.", layout.broken)
    if not layout.rows:
        raise listed(
            f"{layout.root}: no mask could be matched to an image.",
            [f"{name}: {reason}" for name, reason in layout.unplaced.items()],
            f"Say where they are: run `raterseg scan` with {argument('patterns', ['labels/{rater}/{case}.png'])} "
            f"and {argument('images', 'images/{case}.png')}, and save its manifest.",
        )
    split_label_maps(layout)
    layout.even_out()
    return layout


def _folder(root: Path, patterns: Sequence[str], images: str | None, skip_unmarked: bool) -> Layout:
    if images and images != NO_IMAGES and not patterns:
        raise RatersegError(
            f"{argument('images')} with a folder is a pattern, and needs {argument('patterns')} for the masks too. "
            "Give both."
        )
    texts = [text for text in (*patterns, images) if text and text != NO_IMAGES]
    listing = list_folder(root, named=[folder for text in texts for folder in Pattern(text).named_folders])
    if patterns and all(text.strip().lower().endswith(EXPORT_SUFFIXES) for text in patterns):
        return export_patterns_layout(listing, patterns, images, skip_unmarked)
    if patterns:
        return pattern_layout(listing, patterns, images)
    if (root / MANIFEST_NAME).is_file() and is_results_folder(root):
        return _manifest_layout(listing, root / MANIFEST_NAME, f"raterseg's own results, by their {MANIFEST_NAME}")
    if (root / CONSENSUS).is_dir() and is_results_folder(root):
        return predicted_layout(listing)
    return (
        next(filter(None, (recognise(listing) for recognise in _PUBLISHED)), None)
        or exports_in_folder(listing, skip_unmarked, images == NO_IMAGES, _mask_files)
        or _mask_files(listing)
    )


def _mask_files(listing: Listing) -> Layout:
    if not listing.pictures:
        archives = " Unpack its archives first." * any(path.suffix.lower() == ".zip" for path in listing.others)
        results = " A folder that raterseg wrote is read only if it is given itself." * bool(listing.results)
        unread = next((f" {why}." for why in map(why_unread, listing.others) if why), "")
        raise RatersegError(
            f"{listing.root}: holds no images. Give a folder of pictures, volumes or DICOM.{archives}{results}{unread}"
        )
    if layout := pieces.label_studio_regions(listing) or pieces.kits(listing) or labelme_folders(listing):
        return layout
    return voc_folders(listing) or usual_layout(listing)


def _manifest_layout(listing: Listing, manifest: Path, reading: str) -> Layout:
    table, config = open_manifest(manifest), read_config(PathFinder(listing.root).find(CONFIG_NAME))
    layout = Layout(listing, reading, table.rows, config, broken=table.broken)
    layout.tables.add(manifest)
    layout.leave_out([*listing.pictures, *listing.others], "part of the results, and not in the manifest")
    return layout
