"""`--pattern 'labels/{rater}/{case}.png'`: a layout that the user spells out."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path

from raterseg.data.layouts.layout import Layout
from raterseg.data.layouts.matching import ImageIndex, path_parts
from raterseg.data.layouts.roles import find_masks
from raterseg.data.layouts.usual import image_columns
from raterseg.data.layouts.words import split_in, tokens
from raterseg.data.manifest import column_name
from raterseg.errors import RatersegError, some
from raterseg.io.listing import Listing

Fields = dict[str, str]
_PIECE = re.compile(r"(\{[^{}]*\}|\*\*/|\*)")
_KNOWN = ("case", "rater", "structure", "split", "group")


class Pattern:
    """`{name}` stands for any text within one part of a path, `*` too, and `**/` for any folders."""

    def __init__(self, text: str) -> None:
        self.text = text
        clean = unicodedata.normalize("NFC", text.strip()).replace("\\", "/").removeprefix("./").rstrip("/")
        self._pieces = [piece for piece in _PIECE.split(clean) if piece]
        self.fields = {_field(piece) for piece in self._pieces if piece.startswith("{")}
        if "case" not in self.fields:
            raise RatersegError(f"The pattern '{text}' lacks {{case}}. Put it where the path names the image.")
        for name in self.fields - set(_KNOWN):
            if name in ("", "image", "mask") or get_close_matches(name, _KNOWN, cutoff=0.79):
                raise RatersegError(
                    f"The pattern '{text}' has {{{name}}}. Use {some(_KNOWN, 5)} or an attribute's name."
                )

    def readings(self, path: str) -> list[Fields]:
        """Each way in which the path fits."""
        return list(_fit(self._pieces, unicodedata.normalize("NFC", path), {}))


def pattern_layout(listing: Listing, mask_patterns: Sequence[str], image_pattern: str | None) -> Layout:
    layout = Layout(listing, f"masks that fit {' or '.join(mask_patterns)}")
    layout.leave_out(listing.pictures, "does not fit the pattern, and no mask names it")
    readings: dict[Path, list[Fields]] = {}
    for pattern in map(Pattern, mask_patterns):
        readings = {**_fitting(listing, pattern), **readings}
    finder = _Spelt(listing, Pattern(image_pattern), readings) if image_pattern else _Guessed(listing, readings)
    for mask, options in readings.items():
        # In `a_b_c.png`, the case is the longest beginning that an image has for its name.
        for fields in sorted(options, key=lambda fields: -len(fields["case"])):
            images = {image: columns for image, columns in finder.find(mask, fields).items() if image != mask}
            if len(images) > 1:
                raise RatersegError(
                    f"{listing.root}: {listing.relative(mask)} could be a mask of any of "
                    f"{some(map(listing.relative, images))}. Give the images' pattern, "
                    "such as --images 'images/{case}.png'."
                )
            if images:
                [(image, columns)] = images.items()
                values = {**columns, **{name: value for name, value in fields.items() if name != "case"}}
                layout.add(image, mask, {**values, "split": _split(listing, mask, values.get("split"))})
                break
        else:
            layout.leave_out([mask], "fits the pattern, but no image has its case")
    return layout


class _Guessed:
    def __init__(self, listing: Listing, fitting: dict[Path, list[Fields]]) -> None:
        self._listing = listing
        masks = find_masks(listing, listing.pictures)
        images = [path for path in listing.pictures if path not in masks]
        # An image may fit by chance, as `case_01.png` fits `{case}_{rater}.png`.
        others = [path for path in images if path not in fitting] or [p for p in listing.pictures if p not in fitting]
        self._index = ImageIndex(listing, others or images)

    def find(self, mask: Path, fields: Fields) -> dict[Path, dict[str, str | None]]:
        images = self._index.named(fields["case"], path_parts(self._listing, mask)[:-1])
        return {image: image_columns(self._listing, self._index, image) for image in images}


class _Spelt:
    """Images and masks go together where all the fields that both patterns have agree."""

    def __init__(self, listing: Listing, pattern: Pattern, masks: dict[Path, list[Fields]]) -> None:
        self._by_case: dict[tuple[str, ...], list[tuple[Path, Fields]]] = defaultdict(list)
        fitting = _fitting(listing, pattern)
        for image in [path for path in fitting if path not in masks] or fitting:
            for fields in fitting[image]:
                self._by_case[tokens(fields["case"])].append((image, fields))

    def find(self, mask: Path, fields: Fields) -> dict[Path, dict[str, str | None]]:
        return {
            image: {name: value for name, value in of_image.items() if name != "case"}
            for image, of_image in self._by_case[tokens(fields["case"])]
            if all(tokens(of_image[name]) == tokens(fields[name]) for name in of_image.keys() & fields.keys())
        }


def _fitting(listing: Listing, pattern: Pattern) -> dict[Path, list[Fields]]:
    found = {path: options for path in listing.pictures if (options := pattern.readings(listing.relative(path)))}
    if not found:
        examples = some(map(listing.relative, listing.pictures[:: len(listing.pictures) // 3 + 1]))
        raise RatersegError(
            f"{listing.root}: no file fits '{pattern.text}'. A pattern is a whole path from this folder, "
            f"as in {examples}."
        )
    return found


def _split(listing: Listing, mask: Path, text: str | None) -> str | None:
    if text and not split_in([text]):
        raise RatersegError(
            f"{listing.root}: in {listing.relative(mask)}, '{text}' is not train, val or test. "
            "Use another name than {split} for it."
        )
    return text and split_in([text])


def _field(piece: str) -> str:
    return column_name(piece[1:-1])


def _fit(pieces: list[str], text: str, fields: Fields) -> Iterator[Fields]:
    if not pieces:
        yield from [] if text else [fields]
        return
    piece, rest = pieces[0], pieces[1:]
    within = len(text.partition("/")[0])
    if piece == "**/":
        for start in (0, *(match.end() for match in re.finditer("/", text))):
            yield from _fit(rest, text[start:], fields)
    elif piece == "*":
        for end in range(within + 1):
            yield from _fit(rest, text[end:], fields)
    elif piece.startswith("{") and _field(piece) not in fields:
        name = _field(piece)
        for end in range(1, within + 1):
            yield from _fit(rest, text[end:], {**fields, name: text[:end]})
    else:
        literal = fields[_field(piece)] if piece.startswith("{") else piece
        if text[: len(literal)].lower() == literal.lower():
            yield from _fit(rest, text[len(literal) :], fields)
