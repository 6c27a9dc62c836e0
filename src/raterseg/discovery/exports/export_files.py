"""Choosing and reading the exports: those that are given, that fit a pattern, or that lie in a folder."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from raterseg.core.errors import RatersegError, argument, counted, listed
from raterseg.core.sources import file_of
from raterseg.data.words import MASK_WORDS, split_in, words
from raterseg.discovery.exports.finder import ImageFinder
from raterseg.discovery.exports.per_image import index_for
from raterseg.discovery.exports.placing import Placed, join_copies
from raterseg.discovery.exports.tools import add_drawings, tools_layout
from raterseg.discovery.folders.matching import path_parts
from raterseg.discovery.folders.roles import looking_like_masks, sure_masks
from raterseg.discovery.layout import Layout
from raterseg.discovery.patterns import NO_IMAGES, pattern_pairs
from raterseg.io.listing import Listing, list_folder
from raterseg.io.on_grid import is_volume
from raterseg.io.tools.coco import COCO_NAME
from raterseg.io.tools.exports import KNOWN_EXPORTS, Export, may_be_export, read_exports
from raterseg.storage.results import is_results_folder

Broken = dict[Path, str]
_SOURCE_FOLDERS = MASK_WORDS | {"labelme", "json", "jsons"}


def given_exports(paths: list[Path], images: str | None, skip_unmarked: bool) -> Layout:
    exports, broken = _read_all(paths)
    home = Path(os.path.commonpath([path.parent for path in paths]))
    root = home.parent if home.name.lower() == "annotations" else home
    if images == NO_IMAGES or (not images and any(map(_is_result, exports))):
        return _with_broken(Listing(root), exports, broken, skip_unmarked, imageless=True)
    root = Path(os.path.normpath(Path(images).absolute())) if images else root
    if not root.is_dir():
        raise RatersegError(
            f"{images}: no such folder. With exports, {argument('images')} is the folder that holds the images."
        )
    return _with_broken(list_folder(root, series=False), exports, broken, skip_unmarked, imageless=False)


def exports_in_folder(
    listing: Listing, skip_unmarked: bool, imageless: bool, mask_files: Callable[[Listing], Layout]
) -> Layout | None:
    """Files for single images often lie beside the masks or the COCO file that they were converted to."""
    exports, broken = read_exports(_candidates(listing))
    tables = {export.path: bool(export.drawings[0].regions) for export in exports if export.is_bare_numbers}
    tables |= {path: False for path in broken if path.suffix.lower() == ".txt"}
    if tables and not _are_outlines(listing, tables):
        exports = [export for export in exports if export.path not in tables]
        broken = {path: problem for path, problem in broken.items() if path not in tables}
    if not (exports or broken):
        return None
    projects = [export for export in exports if not export.is_per_image]
    if not projects and (layout := _converted_masks(listing, mask_files)):
        reason = "the mask files are read instead. To read such files, run `raterseg scan` with a pattern for them"
        layout.leave_out((file for export in exports for file in export.files), reason)
        layout.reasons |= {path: problem.removeprefix(f"{path}: ") for path, problem in broken.items()}
        return layout
    sources = _converted_to_coco(listing, exports)
    kept = [export for export in exports if export.path not in sources]
    imageless |= any(map(_is_result, exports))
    layout = _with_broken(
        Listing(listing.root) if imageless else listing, kept, broken, skip_unmarked, imageless or not listing.pictures
    )
    layout.leave_out(sources, "taken for the source of the COCO export. To read both, give the files themselves")
    return layout


def export_patterns_layout(
    listing: Listing, patterns: Sequence[str], images: str | None, skip_unmarked: bool
) -> Layout:
    layout = Layout(listing, "")
    layout.leave_out(candidates := _candidates(listing), "does not fit the pattern")
    pairs = {path: (image, columns) for path, image, columns in pattern_pairs(layout, candidates, patterns, images)}
    exports, broken = _read_all(list(pairs))
    placed: list[Placed] = []
    for export in exports:
        image, columns = next(pairs[file] for file in export.files if file in pairs)
        if not export.is_per_image and len({drawing.image for drawing in export.drawings}) > 1:
            raise RatersegError(
                f"{export.path}: this {export.tool} export has several images, so no pattern can name its case. "
                "Give the exports without a pattern."
            )
        placed += [
            Placed(export, drawing, file_of(image) or export.path, {"rater": drawing.rater, **columns})
            for drawing in export.drawings
            if drawing.is_opinion
        ]
        layout.broken += export.problems
    layout.tables |= {file for export in exports for file in export.files}
    if placed:
        join_copies(layout, ImageFinder(layout, listing.pictures), placed)
        add_drawings(layout, placed, skip_unmarked)
    _note(layout, broken)
    return layout


def _is_result(export: Export) -> bool:
    """The files beside raterseg's own COCO file have its images' names, but are masks."""
    return export.path.name == COCO_NAME and any(map(is_results_folder, export.path.parents[:2]))


def _candidates(listing: Listing) -> list[Path]:
    return list(filter(may_be_export, listing.others))


def _read_all(paths: list[Path]) -> tuple[list[Export], Broken]:
    exports, broken = read_exports(paths)
    known = {file for export in exports for file in export.files}
    others = {path: f"{path}: not an export that raterseg knows. Give {KNOWN_EXPORTS}." for path in paths}
    return exports, {path: problem for path, problem in (others | broken).items() if path not in known}


def _are_outlines(listing: Listing, has_regions: dict[Path, bool]) -> bool:
    """Rows of numbers may as well be measurements, or the boxes of masks that are in files of their own."""
    masks = sure_masks(listing)
    images = [path for path in listing.pictures if path not in masks and not is_volume(path)]
    index = index_for(listing, images, list(has_regions))
    return any((found or not masks) and index.matches(path_parts(listing, path)) for path, found in has_regions.items())


def _with_broken(
    listing: Listing, exports: list[Export], broken: Broken, skip_unmarked: bool, imageless: bool
) -> Layout:
    if not exports:
        problems = list(dict.fromkeys(broken.values()))
        heading = f"{listing.root}: {counted(len(problems), 'export')} cannot be read."
        raise listed(heading, problems) if len(problems) > 1 else RatersegError(problems[0])
    layout = tools_layout(listing, exports, skip_unmarked, imageless, unread=list(broken))
    _note(layout, broken)
    return layout


def _note(layout: Layout, broken: Broken) -> None:
    layout.broken += broken.values()
    layout.leave_out(broken, "cannot be read")


def _converted_masks(listing: Listing, mask_files: Callable[[Listing], Layout]) -> Layout | None:
    try:
        layout = mask_files(listing)
    except RatersegError:
        return None
    masks = [row.mask for row in layout.rows if isinstance(row.mask, Path) and isinstance(row.image, Path)]
    return layout if 2 * len(looking_like_masks(listing, masks)) > len(masks) else None


def _converted_to_coco(listing: Listing, exports: list[Export]) -> set[Path]:
    """Files for single images beside COCO exports, unless they are in a folder of their own, as a rater's would be."""
    projects = [export for export in exports if not export.is_per_image]
    if {export.tool for export in projects} != {"COCO"}:
        return set()
    names, with_images = {export.path.stem for export in projects}, {path.parent for path in listing.pictures}
    return {
        export.path
        for export in exports
        if export.is_per_image
        and (
            (folder := export.path.parent) in with_images
            or folder.name in names
            or words(folder.name) & _SOURCE_FOLDERS
            or split_in([folder.name])
        )
    }
