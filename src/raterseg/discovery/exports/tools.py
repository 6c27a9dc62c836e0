"""Rows from the exports of annotation tools, whose images are somewhere in the folder."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Shape
from raterseg.core.errors import RatersegError, argument, counted, listed, some
from raterseg.core.sources import NoImage, Source, UnreadableError, bare_case, split_suffix
from raterseg.data.words import split_in
from raterseg.discovery.exports.authors import name_authors
from raterseg.discovery.exports.finder import ImageFinder
from raterseg.discovery.exports.opinions import opinions, without_parent_jobs
from raterseg.discovery.exports.per_image import place_per_image
from raterseg.discovery.exports.placing import Placed, join_copies, place_drawings
from raterseg.discovery.files import folders_and_name, is_file, is_upload, without_upload_prefix
from raterseg.discovery.layout import Layout
from raterseg.io.held import PaintedStack
from raterseg.io.listing import Listing
from raterseg.io.pictures.files import read_picture
from raterseg.io.regions import Painted, Polygon, parts_of
from raterseg.io.tools.exports import Export
from raterseg.io.tools.labelme import EmbeddedImage
from raterseg.io.volumes.files import read_grid
from raterseg.io.volumes.tiff_stacks import stack_pages


def tools_layout(
    listing: Listing, exports: Sequence[Export], skip_unmarked: bool, imageless: bool, unread: list[Path]
) -> Layout:
    """With `imageless`, the images are known only by the names and sizes that the exports give.

    The `unread` exports count in naming the raters, so that the others' names do not change once those are mended.
    """
    layout = Layout(listing, "")
    layout.broken += [problem for export in exports for problem in export.problems]
    exports = without_parent_jobs(layout, exports)
    layout.tables |= {file for export in exports for file in export.files}
    layout.leave_out(listing.pictures, "no export has a mask for it")
    projects = [export for export in exports if not export.is_per_image]
    finder = ImageFinder(layout, _named_images(listing, projects) if imageless else listing.pictures)
    placed = place_drawings(layout, finder, projects)
    join_copies(layout, finder, placed)
    per_image = [export for export in exports if export.is_per_image]
    singles = place_per_image(layout, finder, per_image, imageless) if per_image else []
    if placed:
        folders = [Path(os.path.commonpath([item.export.path.parent for item in singles]))] if singles else []
        names = name_authors(listing, placed, folders if per_image else unread)
        for item in singles:
            item.columns["rater"] = item.columns.get("rater") or names[folders[0]].strip(".") or item.export.tool
    if not placed + singles:
        raise _nothing_placed(layout, exports)
    add_drawings(layout, placed + singles, skip_unmarked)
    return layout


def add_drawings(layout: Layout, placed: Sequence[Placed], skip_unmarked: bool) -> None:
    """A row for each label that each drawing has an opinion on."""
    listing, images = layout.listing, _sources(layout, placed)
    shapes: dict[Path, Shape | None] = {item.image: item.drawing.shape for item in placed if item.drawing.shape}
    for item in placed:
        if item.image not in shapes:
            shapes[item.image] = _shape(layout, item, images[item.image])
    beyond = {item for item in placed if _lies_beyond(layout, item, shapes[item.image])}
    if layout.broken and not any(item.drawing.regions for item in placed):
        return
    names = {path: listing.relative(path) for path in {*images, *(item.export.path for item in placed)}}
    splits = {path: split_in(names[path].split("/")[:-1]) for path in images}
    seen: Counter[str] = Counter()
    for item, label, regions in opinions(layout, placed, skip_unmarked):
        image, where = images[item.image], names[item.image]
        if (shape := item.drawing.shape or shapes[item.image]) and item not in beyond:
            name = "#".join(filter(None, [names[item.export.path], where, item.drawing.rater, label]))
            seen[name] += 1
            values = {**item.columns, "structure": label}
            values["split"] = values.get("split") or splits[item.image]
            mask: Source = Painted(item.export.path, shape, regions)
            if len(shape) == 3:
                mask = PaintedStack(item.export.path, read_grid(item.image), [region for region, _ in regions])
            layout.add(image, mask, values, name + f"#{seen[name]}" * (seen[name] > 1))
    exports = {item.export.path: item.export.tool for item in placed}
    layout.reading = f"{counted(len(exports), 'export')} of {' and '.join(dict.fromkeys(exports.values()))}"
    layout.reading += ", without images" * all(map(bare_case, images.values()))


def _sources(layout: Layout, placed: Sequence[Placed]) -> dict[Path, Source]:
    files, sources = set(layout.listing.pictures), dict[Path, Source]()
    for item in sorted(placed, key=lambda item: not item.drawing.checksum):
        if item.image in sources:
            continue
        if item.image in files or (item.export.is_per_image and is_file(item.image)):
            sources[item.image] = item.image
        elif item.drawing.checksum:
            sources[item.image] = EmbeddedImage(item.image, item.export.path)
        else:
            sources[item.image] = NoImage(layout.root, split_suffix(layout.listing.relative(item.image))[0])
    return sources


def _shape(layout: Layout, item: Placed, image: Source) -> Shape | None:
    """For a drawing that does not give its image's size."""
    if bare_case(image):
        layout.broken.append(f"{item.export.path}: does not give the size of {item.image.name}. Add that image")
        return None
    try:
        if item.export.tool == "ImageJ" and stack_pages(item.image)[0]:
            return read_grid(item.image).shape
        return read_picture(image).pixels.shape[:2]
    except UnreadableError as error:
        layout.broken.append(str(error))
        return None


def _lies_beyond(layout: Layout, item: Placed, shape: Shape | None) -> bool:
    """Where a file gives no size, only the outlines can show that they were drawn on a larger image."""
    if item.drawing.shape or not (shape and item.export.is_per_image):
        return False
    regions = (part for _, region in item.drawing.regions for part in parts_of(region))
    outlines, shape = (region.points for region in regions if isinstance(region, Polygon)), shape[-2:]
    if is_beyond := any(
        (points.min(axis=0) + points.max(axis=0) > 2 * np.array(shape[::-1])).any() for points in outlines
    ):
        layout.broken.append(
            f"{item.export.path}: has outlines beyond {item.image.name}, which is {shape[1]}×{shape[0]}. "
            "Give the image that they were drawn on, whole and at full resolution"
        )
    return is_beyond


def _named_images(listing: Listing, exports: Sequence[Export]) -> list[Path]:
    """Where the images would be. The folders of another machine say nothing, unless they tell two entries apart."""
    paths = []
    for export in exports:
        entries = {(drawing.subset, drawing.image): drawing for drawing in export.drawings if drawing.image}
        uses = Counter(folders_and_name(address)[1] for _, address in entries)
        for (subset, address), drawing in entries.items():
            folders, name = folders_and_name(address)
            is_foreign = is_upload(address) or (uses[name] == 1 and (address.startswith("/") or ":" in address))
            if all(entries[subset, original].rater == drawing.rater for original in drawing.originals):
                folders = [subset] * bool(split_in([subset])) + folders * (not is_foreign)
                paths.append(listing.root.joinpath(*folders, without_upload_prefix(name)))
    return list(dict.fromkeys(paths))


def _nothing_placed(layout: Layout, exports: Sequence[Export]) -> RatersegError:
    if layout.broken:
        return listed(f"{layout.root}: no export can be used.", layout.broken)
    names = [
        drawing.image or export.path.stem for export in exports for drawing in export.drawings if drawing.is_opinion
    ]
    wanted = some(dict.fromkeys(names)) or "none are annotated"
    return RatersegError(
        f"{exports[0].path}: its images ({wanted}) are not in {layout.root}. "
        f"Run `raterseg scan` on it, with the images' folder as {argument('images')}"
        + f", or with {argument('images', 'none')} to read only the masks"
        * bool(exports[0].drawings and exports[0].drawings[0].image)
        + "."
    )
