"""Rows from the exports of annotation tools, whose images are somewhere in the folder."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from raterseg.data.layouts.files import FileIndex
from raterseg.data.layouts.layout import Layout
from raterseg.data.layouts.words import split_in
from raterseg.errors import RatersegError, counted, some, warn
from raterseg.io.listing import Listing
from raterseg.io.names import first_spellings
from raterseg.io.pictures import read_picture
from raterseg.io.regions import Painted
from raterseg.io.tools.drawing import Drawing
from raterseg.io.tools.exports import Export

Placed = list[tuple[Export, Drawing, Path]]


def tools_layout(listing: Listing, exports: Sequence[Export], skip_unmarked: bool) -> Layout:
    """A row for each label on each drawing: a label that a rater did not use on an image is an empty mask."""
    tools = " and ".join(dict.fromkeys(export.tool for export in exports))
    layout = Layout(
        listing, f"{counted(len(exports), 'export')} of {tools}", tables={export.path for export in exports}
    )
    layout.leave_out(listing.pictures, "no export has a mask for it")
    placed = _usable(_with_images(layout, exports), skip_unmarked)
    labels = first_spellings(label for _, drawing, _ in placed for label, _ in drawing.regions if label)
    if placed and not labels:
        raise RatersegError(f"{exports[0].path}: has no polygon, ellipse or mask. Export one with outlines.")
    files = dict(zip((export.path for export in exports), _telling_names(listing, exports), strict=True))
    by_file = _files_are_raters(placed, list(files.values()))
    seen: Counter[str] = Counter()
    for export, drawing, image in placed:
        shape = drawing.shape or read_picture(image).pixels.shape[:2]
        file_name = files[export.path]
        rater = file_name if by_file else drawing.rater
        for label in dict.fromkeys(labels.values()):
            name = "#".join(
                filter(None, [listing.relative(export.path), listing.relative(image), drawing.rater, label])
            )
            seen[name] += 1
            regions = tuple(
                (region, bool(marked)) for marked, region in drawing.regions if not marked or labels[marked] == label
            )
            values = {"rater": rater, "structure": label, "split": None if by_file else split_in([file_name])}
            layout.add(image, Painted(export.path, shape, regions), values, name + f"#{seen[name]}" * (seen[name] > 1))
    return layout


def _with_images(layout: Layout, exports: Sequence[Export]) -> Placed:
    index, placed = FileIndex(layout.listing.pictures), []
    for export in exports:
        for drawing in export.drawings:
            found = index.find(drawing.image)
            # Each rater's export may have come with its own copy of the images.
            if len(found) > 1 and len({path.read_bytes() for path in found}) > 1:
                raise RatersegError(
                    f"{export.path}: its image {drawing.image} could be any of "
                    f"{some(map(layout.listing.relative, found))}. "
                    "Run `raterseg scan` on the exports, with the images' folder as --images."
                )
            if found:
                placed.append((export, drawing, found[0]))
                layout.leave_out(found[1:], f"a copy of {layout.listing.relative(found[0])}")
            else:
                layout.leave_out([layout.root / Path(drawing.image).name], f"in {export.path.name}, but not found")
    if not placed:
        wanted = some(drawing.image for export in exports for drawing in export.drawings) or "none are annotated"
        raise RatersegError(
            f"{exports[0].path}: its images ({wanted}) are not in {layout.root}. "
            "Run `raterseg scan` on it, with the images' folder as --images."
        )
    return placed


def _usable(placed: Placed, skip_unmarked: bool) -> Placed:
    if skipped := Counter(kind for _, drawing, _ in placed for kind in drawing.skipped):
        kinds = ", ".join(f"{kind} ({count:,})" for kind, count in skipped.most_common())
        warn(f"Marks that outline no area were skipped: {kinds}.")
    named = {export.path for export, drawing, _ in placed if drawing.rater}
    usable, unmarked = [], []
    for export, drawing, image in placed:
        # Where marks carry their rater, an image without marks is nobody's opinion.
        is_opinion = not (drawing.skipped or (export.path in named and not drawing.rater))
        if drawing.regions or (is_opinion and (drawing.confirmed or not skip_unmarked)):
            usable.append((export, drawing, image))
            unmarked += [] if drawing.regions or drawing.confirmed else [image.name]
    if unmarked:
        warn(
            f"An export lists an image without any mark {counted(len(unmarked), 'time')} ({some(unmarked)}), which is "
            "read as an empty mask. If those were never annotated, run `raterseg scan` with --skip-unmarked."
        )
    return usable


def _telling_names(listing: Listing, exports: Sequence[Export]) -> list[str]:
    """The parts of each export's path that the others' do not all have."""
    parts = [listing.relative(export.path.with_suffix("")).split("/") for export in exports]
    common = set.intersection(*map(set, parts))
    names = ["/".join(part for part in names if part not in common) for names in parts]
    return names if len(set(names)) == len(names) else [export.path.name for export in exports]


def _files_are_raters(placed: Placed, names: list[str]) -> bool:
    """Several exports are one rater each, unless they are splits or tell their raters apart themselves."""
    if len(names) < 2 or all(split_in([name]) for name in names):
        return False
    drawn = {(export.path, drawing.rater, image) for export, drawing, image in placed}
    is_shared_account = len({(rater, image) for _, rater, image in drawn}) < len(drawn)
    has_several = len({(path, rater) for path, rater, _ in drawn if rater}) > len(
        {path for path, rater, _ in drawn if rater}
    )
    return not has_several and (is_shared_account or not all(rater for _, rater, _ in drawn))
