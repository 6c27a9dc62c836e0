"""Exports with a file for each image, as LabelMe's and ImageJ's. Their paths tell the raters, as masks' paths do."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from raterseg.core.arrays import Mask
from raterseg.core.errors import RatersegError
from raterseg.core.names import PathFinder
from raterseg.core.sources import UnreadableError
from raterseg.data.words import is_filler, tokens, without_numbers
from raterseg.discovery.exports.finder import ImageFinder
from raterseg.discovery.exports.placing import Placed, join_copies
from raterseg.discovery.files import folders_and_name, is_file
from raterseg.discovery.folders.evidence import Samples
from raterseg.discovery.folders.matching import ImageIndex, Match, path_parts
from raterseg.discovery.folders.pairing import beside_name, beyond, by_folder, by_name, strays
from raterseg.discovery.folders.raters import beyond_doubt, interpret, telling_parts
from raterseg.discovery.folders.roles import shape_of
from raterseg.discovery.layout import Layout
from raterseg.io.listing import Listing
from raterseg.io.tools.drawing import UNCLASSIFIED, UNNAMED
from raterseg.io.tools.exports import Export, painted

_KIND = re.compile(r"[\W_]*roiset$|^roiset[\W_]*", re.IGNORECASE)


def place_per_image(layout: Layout, finder: ImageFinder, exports: Sequence[Export], imageless: bool) -> list[Placed]:
    """An image that is only inside its export is placed where its file would be."""
    listing = layout.listing
    images = [path for path in listing.pictures if path not in finder.masks]
    by_file_name = _by_file_name(listing, images, exports)
    found = {export.path: _image(finder, export, by_file_name.get(export.path), imageless) for export in exports}
    on_disk = set(images)
    unwanted = strays(listing, {path: image for path, image in found.items() if image in on_disk})
    placed = []
    for export in exports:
        if (image := found[export.path]) and export.path not in unwanted:
            placed.append(Placed(export, export.drawings[0], image))
        else:
            layout.tables.discard(export.path)
            name = export.drawings[0].image
            layout.leave_out([export.path], f"its image {name} is not found" if name else "no image has its name")
    index = ImageIndex(listing, list(dict.fromkeys(item.image for item in placed)))
    rests = {item.export.path: _without_kind(_rest(listing, index, item)) for item in placed}
    copies = join_copies(layout, finder, placed)
    return _with_raters(layout, placed, rests, copies) if placed else []


def index_for(listing: Listing, images: list[Path], exports: Sequence[Path]) -> ImageIndex:
    """Previews that lie with the exports can hide the images. Then only the pictures that an export names count."""
    index, paths = ImageIndex(listing, images), [path_parts(listing, path) for path in exports]
    if any(map(index.matches, paths)):
        return index
    starts = {name[:end] for *_, last in paths for name in [tokens(last)] for end in range(1, len(name) + 1)}
    return ImageIndex(listing, [image for image in images if tokens(path_parts(listing, image)[-1]) in starts])


def _by_file_name(listing: Listing, images: list[Path], exports: Sequence[Export]) -> dict[Path, Path]:
    index, matches = index_for(listing, images, [export.path for export in exports]), dict[Path, Match]()
    with suppress(RatersegError):  # these name their images themselves
        matches |= by_name(listing, index, [export.path for export in exports if export.drawings[0].image])
    nameless = [export.path for export in exports if not export.drawings[0].image]
    matches |= by_name(listing, index, nameless)
    if matches:
        return {path: match.images[0] for path, match in matches.items()}
    return {
        path: image
        for path, image in by_folder(listing, images, nameless).items()
        if len({without_numbers(path_parts(listing, file)[-1]) for file in (path, image)}) > 1
    }


def _image(finder: ImageFinder, export: Export, by_file_name: Path | None, is_imageless: bool) -> Path | None:
    """LabelMe shows the copy in the file if there is one, and else the image at its path. Files get renamed, too."""
    drawing, folder = export.drawings[0], export.path.parent
    if not drawing.image:
        return by_file_name
    written = PathFinder(folder).find(drawing.image)
    found = [written] if is_file(written) else finder.find(export, drawing, written.as_posix())
    options = list(dict.fromkeys(filter(None, [*found[:1] * (len(found) == 1), by_file_name])))
    if options:
        same = (path for path in options if len(options) > 1 and finder.checksum(path) == drawing.checksum)
        return next(same, options[0])
    if not (drawing.checksum or (is_imageless and drawing.shape)):
        return None
    for path in (folder / folders_and_name(drawing.image)[1], export.path.with_suffix(".png")):
        checksum = drawing.checksum or f"{path.name} {drawing.shape}"
        if finder.checksums.setdefault(path, checksum) == checksum:
            return path
    return None


def _rest(listing: Listing, index: ImageIndex, item: Placed) -> list[str]:
    parts = path_parts(listing, item.export.path)
    match = index.in_file_name(parts, (item.image,))
    return beside_name(parts, match, index) if match else beyond(listing, item.export.path, item.image)


def _without_kind(rest: list[str]) -> list[str]:
    return [shorter for part in rest if (shorter := _KIND.sub("", part))]


def _with_raters(
    layout: Layout, placed: list[Placed], rests: dict[Path, list[str]], copies: list[list[Path]]
) -> list[Placed]:
    """A folder that holds a copy of another's image is a rater's, and no part of the image's name."""
    listing, items = layout.listing, {item.export.path: item for item in placed}
    of_raters = telling_parts((item.image, path_parts(listing, item.export.path)[:-1]) for item in placed)
    of_raters |= telling_parts((paths[0], path_parts(listing, path)[:-1]) for paths in copies for path in paths)
    # Where all files of an image have one name, that is the image's, whatever its own file is called.
    names_images = len({(item.image, item.export.path.name) for item in placed}) == len({item.image for item in placed})
    for path, rest in rests.items():
        *folders_above, name = path_parts(listing, path)
        rest[:0] = [part for part in folders_above if part in of_raters and part not in rest and not is_filler(part)]
        if names_images and rest[1:] and rest[-1] == name:
            rest.pop()
    # Without labels, the paths may name structures too, and the pixels have to tell.
    are_unnamed = {label for item in placed for label, _ in item.drawing.regions} in ({UNNAMED}, {UNCLASSIFIED})
    samples = Samples(lambda path: _pixels(items[path])) if are_unnamed else None
    pairs = {path: item.image for path, item in items.items()}
    outcome = beyond_doubt(listing, interpret(rests, pairs, samples, trusted=bool(copies)), pairs)
    layout.reasons |= outcome.left_out
    layout.tables -= outcome.left_out.keys()
    columns = outcome.readings[0]
    return [replace(item, columns=dict(columns[path])) for path, item in items.items() if path in columns]


def _pixels(item: Placed) -> Mask | None:
    with suppress(UnreadableError):  # reported when it is read
        if shape := item.drawing.shape or shape_of(item.image):
            return painted(item.export.path, item.drawing, shape[-2:])
    return None
