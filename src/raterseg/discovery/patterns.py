"""A layout that the user spells out with patterns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from raterseg.core.errors import RatersegError, argument, some
from raterseg.core.sources import NoImage, bare_case, files_of
from raterseg.data.words import is_rater_like, is_side, is_structure_like, split_in, tokens
from raterseg.discovery.folders.imageless import case_images
from raterseg.discovery.folders.matching import ImageIndex, loosely, path_parts
from raterseg.discovery.folders.pairing import image_columns, strays
from raterseg.discovery.folders.roles import find_masks, sure_masks
from raterseg.discovery.layout import Columns, Layout
from raterseg.discovery.pattern_syntax import Fields, Pattern
from raterseg.discovery.published.pieces import piece_fields, settle_pieces
from raterseg.io.channel_files import ChannelFiles, ImageFiles
from raterseg.io.listing import Listing

NO_IMAGES = "none"
Readings = dict[Path, list[Fields]]
Pair = tuple[Path, ImageFiles | NoImage, Columns]
"""A mask, its image and its further columns."""


def pattern_layout(listing: Listing, mask_patterns: Sequence[str], image_pattern: str | None) -> Layout:
    layout = Layout(listing, f"masks that fit {' or '.join(mask_patterns)}")
    for mask, image, columns in pattern_pairs(layout, listing.pictures, mask_patterns, image_pattern):
        layout.add(image, mask, {"piece": piece_fields(mask).get("piece"), **columns})
    settle_pieces(layout)
    layout.reading += ", without images" * any(bare_case(row.image) for row in layout.rows)
    return layout


def pattern_pairs(layout: Layout, files: list[Path], mask_patterns: Sequence[str], images: str | None) -> list[Pair]:
    """Those of the files that fit. They have no images if the folder has none."""
    listing, readings = layout.listing, Readings()
    layout.leave_out(listing.pictures, "does not fit the pattern, and no mask names it")
    for pattern in map(Pattern, mask_patterns):
        readings = {**_fitting(listing, files, pattern), **readings}
    readings = {mask: _likeliest_first(mask, options) for mask, options in readings.items()}
    if images == NO_IMAGES:
        return _without_images(listing, readings)
    layout.leave_out(readings, "fits the pattern, but no image has its case")
    if images:
        return list(_with_images(listing, readings, _Spelt(listing, Pattern(images), readings)))
    finder = _Guessed(listing, readings)
    pairs = list(_with_images(listing, readings, finder))
    if not (pairs or finder.has_images):
        return _without_images(listing, readings)
    raters = {columns.get("rater") for _, _, columns in pairs}
    unwanted = strays(listing, {mask: image for mask, image, _ in pairs if isinstance(image, Path)}, raters)
    return [pair for pair in pairs if pair[0] not in unwanted]


def _likeliest_first(mask: Path, options: list[Fields]) -> list[Fields]:
    """In `a_b_c.png`, the case is the longest beginning that an image has for its name. A piece is a number."""
    structure = piece_fields(mask).get("structure")
    return sorted(
        options,
        key=lambda fields: (
            not fields.get("piece", "0").isdecimal(),
            bool(structure) and fields.get("structure") != structure,
            -len(fields["case"]),
            any(map(is_side, tokens(fields.get("rater", ""))[:-1])),  # the L of Parotid_L_ann
        ),
    )


def _with_images(listing: Listing, readings: Readings, finder: "_Guessed | _Spelt") -> Iterator[Pair]:
    for mask, options in readings.items():
        for fields in options:
            images = {image: columns for image, columns in finder.find(mask, fields).items() if image != mask}
            if len(images) > 1:
                raise RatersegError(
                    f"{listing.root}: {listing.relative(mask)} could be a mask of any of "
                    f"{some(listing.relative(files_of(image)[0]) for image in images)}. Give the images' pattern "
                    f"with {argument('images')}, and {{channel}} in it if they are the channels of one image."
                )
            if images:
                [(image, columns)] = images.items()
                yield mask, image, _columns(listing, mask, {**columns, **fields})
                break


def _without_images(listing: Listing, readings: Readings) -> list[Pair]:
    """Equal names in two splits or two groups are two cases."""
    fields = {
        mask: min(options, key=lambda found: is_rater_like(found["case"]) + is_structure_like(found["case"]))
        for mask, options in readings.items()
    }
    columns = {
        mask: _columns(listing, mask, {"split": split_in(path_parts(listing, mask)[:-1]), **found})
        for mask, found in fields.items()
    }
    cases = {mask: [columns[mask]["split"], found.get("group"), found["case"]] for mask, found in fields.items()}
    return [(mask, image, columns[mask]) for mask, image in case_images(listing, cases).items()]


class _Guessed:
    def __init__(self, listing: Listing, fitting: Readings) -> None:
        self._listing = listing
        masks = find_masks(listing, listing.pictures)
        images = [path for path in listing.pictures if path not in masks]
        # An image may fit by chance, as `case_01.png` fits `{case}_{rater}.png`, or have as few values as a mask.
        others = [path for path in images if path not in fitting]
        if not others and (unfit := set(listing.pictures) - set(fitting)):
            others = sorted(unfit - sure_masks(listing))
        self._index, self.has_images = ImageIndex(listing, others or images), bool(images)

    def find(self, mask: Path, fields: Fields) -> dict[ImageFiles, Columns]:
        images = self._index.named(fields["case"], path_parts(self._listing, mask)[:-1])
        return {image: image_columns(self._listing, self._index, image) for image in images}


class _Spelt:
    """Images and masks go together where all the fields that both patterns have agree."""

    def __init__(self, listing: Listing, pattern: Pattern, masks: Readings) -> None:
        self._by_case: dict[tuple[str, ...], list[tuple[Path, Fields]]] = defaultdict(list)
        fitting = _fitting(listing, listing.pictures, pattern)
        images = [path for path in fitting if path not in masks] or list(fitting)
        self._listing, self._index = listing, ImageIndex(listing, images)
        for image in images:
            for fields in fitting[image]:
                self._by_case[loosely(tokens(fields["case"]))].append((image, fields))

    def find(self, mask: Path, fields: Fields) -> dict[ImageFiles, Columns]:
        def agree(of_image: Fields, names: Iterable[str]) -> bool:
            return all(tokens(of_image[name]) == tokens(fields[name]) for name in names)

        alike = self._by_case[loosely(tokens(fields["case"]))]
        alike = [(image, found) for image, found in alike if agree(found, (found.keys() & fields.keys()) - {"case"})]
        images = dict([(image, found) for image, found in alike if agree(found, ["case"])] or alike)
        columns = {image: {**image_columns(self._listing, self._index, image), **images[image]} for image in images}
        channels = {str(found.pop("channel", "")): image for image, found in columns.items() if "channel" not in fields}
        if len(channels) == len(images) > 1:
            names, files = zip(*sorted(channels.items()), strict=True)
            return {ChannelFiles(files, names): columns[files[0]]}
        return dict(columns.items())


def _fitting(listing: Listing, files: list[Path], pattern: Pattern) -> Readings:
    found = {path: options for path in files if (options := pattern.readings(listing.relative(path)))}
    if not found:
        examples = files or listing.pictures
        raise RatersegError(
            f"{listing.root}: no file fits '{pattern.text}'. A pattern is a whole path from this folder, "
            f"as in {some(map(listing.relative, examples[:: len(examples) // 3 + 1]))}."
            + " A folder that raterseg wrote is read only if the pattern spells out its name."
            * bool(listing.results)
        )
    return found


def _columns(listing: Listing, mask: Path, fields: Columns) -> Columns:
    text = fields.get("split")
    if text and not split_in([text]):
        raise RatersegError(
            f"{listing.root}: in {listing.relative(mask)}, '{text}' is not train, val or test. "
            "Use another name than {split} for it."
        )
    return {name: value for name, value in fields.items() if name != "case"} | {"split": text and split_in([text])}
