"""Asking which reading is meant: what each would give, and the patterns that give exactly that."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise, product, takewhile
from pathlib import Path

from raterseg.core.errors import RatersegError, argument, counted, some
from raterseg.core.names import folded, natural_order
from raterseg.core.sources import bare_case, files_of
from raterseg.data.manifest import MANIFEST_NAME
from raterseg.data.words import split_in, without_numbers
from raterseg.discovery.doubt import Doubt, Reading
from raterseg.discovery.folders.matching import RUN, path_parts
from raterseg.discovery.layout import Layout
from raterseg.discovery.patterns import NO_IMAGES, pattern_pairs
from raterseg.io.channel_files import ChannelFiles
from raterseg.io.listing import Listing

_MOST_OPTIONS, _MOST_PATTERNS = 4, 8
_MEANING = ("rater", "structure", "piece")
Fields = dict[str, str]
Template = tuple[str, ...]
"""A path in turns of plain text, and of a field or a slash."""


@dataclass(frozen=True)
class Option:
    gives: str
    patterns: list[str]
    images: str | None

    @property
    def arguments(self) -> str:
        return " ".join([argument("patterns", self.patterns), *([argument("images", self.images)] * bool(self.images))])


class Question(RatersegError):
    def __init__(self, root: Path, doubt: str, options: Sequence[Option]) -> None:
        self.root, self.doubt, self.options = root, doubt, options
        lines = [f"  {number}. {each.gives}\n     {each.arguments}" for number, each in enumerate(options, start=1)]
        advice = (
            "To choose one, give `raterseg scan` this folder and the line under that reading, with "
            f"{argument('output', str(root / MANIFEST_NAME))}. All commands then read that manifest."
            if options
            else f"Say what the paths mean with `raterseg scan` and {argument('patterns')}, or write a manifest."
        )
        super().__init__("\n".join([doubt, *lines, advice]))


def ask(doubt: Doubt) -> Question:
    distinct: dict[object, Reading] = {}
    for reading in filter(None, doubt.readings):
        distinct.setdefault(_meaning(reading), reading)
    options = filter(None, (_option(doubt.listing, reading) for reading in distinct.values()))
    return Question(doubt.listing.root, str(doubt), list(islice(options, _MOST_OPTIONS)))


def _option(listing: Listing, reading: Reading) -> Option | None:
    """The shortest patterns that give the reading, found by trying them. None if there are none."""
    files = listing.pictures if next(iter(reading)) in listing.pictures else listing.others
    of_masks, of_images = _fields(listing, reading)
    is_bare = any(bare_case(image) for image, _ in reading.values())
    spelt = [found[0] for found in _patterns(listing, of_images) if len(found) == 1] if of_images else []
    for patterns in _patterns(listing, of_masks):
        for images in [None, *([NO_IMAGES] if is_bare else spelt)]:
            with suppress(RatersegError):
                pairs = pattern_pairs(Layout(listing, ""), files, patterns, images)
                if _meaning({mask: (image, columns) for mask, image, columns in pairs}) == _meaning(reading):
                    return Option(_summary(listing, reading), patterns, images)
    return None


def _meaning(reading: Reading) -> frozenset[object]:
    """Equal for readings that give the same data set."""
    cases: dict[object, Path] = {}
    masks = {
        mask: (
            cases.setdefault(image, mask) if bare_case(image) else files_of(image),
            *(folded(columns.get(name) or "") for name in _MEANING),
        )
        for mask, (image, columns) in sorted(reading.items())
    }
    # A piece's name does not matter, but no other piece of its mask may have it.
    repeats = Counter(masks.values())
    return frozenset((mask, *key[:-1], key[-1] and repeats[key]) for mask, key in masks.items())


def _summary(listing: Listing, reading: Reading) -> str:
    images = {image for image, _ in reading.values() if isinstance(image, Path | ChannelFiles) or bare_case(image)}
    rows, first = [columns for _, columns in reading.values()], next(iter(reading.values()))[0]
    text = counted(len(images), "case" if bare_case(first) else "image")
    if isinstance(first, ChannelFiles):
        text += f" with the channels {some(first.names, 6)}"
    elif isinstance(first, Path):
        text += f" such as {listing.relative(first)}"
    text += f"; {counted(len(rows), 'file')}" + (" as pieces of masks" if rows[0].get("piece") else " as masks")
    for column in _MEANING[:2]:
        if names := natural_order({name for row in rows if (name := row.get(column))}):
            text += f"; {counted(len(names), column)} ({some(names, 6)})"
    used = {file for image in images for file in files_of(image)} | set(reading)
    if unused := [listing.relative(path) for path in listing.pictures if path not in used]:
        text += f"; {counted(len(unused), 'file')} not used ({some(unused, 1)})"
    return text


def _fields(listing: Listing, reading: Reading) -> tuple[dict[Path, Fields], dict[Path, Fields]]:
    """For the masks and for the images, the text of each field."""
    of_masks, of_images, homes = {}, {}, defaultdict(set)
    for mask, (image, columns) in reading.items():
        fields = {name: text for name, text in columns.items() if text and "/" not in text}
        of_masks[mask], files = fields, () if bare_case(image) else files_of(image)
        if files and "case" not in fields:
            names = (part for part in path_parts(listing, files[0])[::-1] if _places(listing.relative(mask), part))
            fields["case"] = next(names, "")
        homes[fields.get("case")].add(files)
        for file, channel in zip(files, image.names if isinstance(image, ChannelFiles) else [""], strict=False):
            of_images[file] = {"case": fields["case"]} | ({"channel": channel} if channel else {})
    # Where names recur, as in each patient's folder, that folder is a field of both patterns.
    for mask, (image, _) in reading.items() if any(len(found) > 1 for found in homes.values()) else ():
        for file in () if bare_case(image) else files_of(image):
            shared = [part for part in path_parts(listing, file)[:-1] if part in path_parts(listing, mask)[:-1]]
            for at, part in enumerate(part for part in shared if part != of_masks[mask]["case"]):
                name = "split" if split_in([part]) else "place" + f"{at + 1}" * (at > 0)
                of_masks[mask][name] = of_images[file][name] = part
    return of_masks, of_images


def _places(path: str, text: str) -> list[tuple[int, int]]:
    """Where the text is, whatever its case, separators and leading zeros, or else within a word."""
    runs = [f"0*{int(run)}" if run.isdecimal() else re.escape(run) for run in RUN.findall(text)]
    whole = (
        r"(?<!\d)" if text[:1].isdecimal() else r"(?<![^\W\d_])",
        r"(?!\d)" if text[-1:].isdecimal() else r"(?![^\W\d_])",
    )
    for form in (re.escape(text).join(whole), r"[^\w/]*_*".join(runs).join(whole), re.escape(text)):
        if runs and (found := [match.span() for match in re.finditer(form, path, re.IGNORECASE)]):
            return found
    return []


def _templates(path: str, fields: Fields) -> Iterator[Template]:
    for spans in product(*(_places(path, text)[::-1] for text in fields.values())):
        marks = [(span, f"{{{name}}}") for span, name in zip(spans, fields, strict=True)]
        marks = sorted([*marks, *((slash.span(), "/") for slash in re.finditer("/", path)), ((0, 0), "")])
        gaps = [(one[1], other[0], mark) for (one, _), (other, mark) in pairwise([*marks, ((len(path), 0), "")])]
        if all(start <= end for start, end, _ in gaps):
            yield tuple(text for start, end, mark in gaps for text in (path[start:end], mark))


def _patterns(listing: Listing, files: Mapping[Path, Fields]) -> Iterator[list[str]]:
    """Ever stricter sets of patterns that fit all these files."""
    options = [list(_templates(listing.relative(path), fields)) for path, fields in files.items()]
    if not all(options):
        return

    def outline(template: Template) -> object:
        return template[1::2], tuple(map(bool, template[::2]))

    counts = Counter(found for each in options for found in set(map(outline, each)))
    templates = sorted({max(each, key=lambda template: counts[outline(template)]) for each in options})
    values = {name: {fields.get(name, "") for fields in files.values()} - {""} for name in (*_MEANING[:2], "channel")}
    for alike in (outline, lambda template: tuple(map(without_numbers, template)), tuple):
        groups = defaultdict(list)
        for template in templates:
            groups[alike(template)].append(template)
        if len(groups) <= _MOST_PATTERNS:
            patterns = list(dict.fromkeys("".join(map(_merged, zip(*group, strict=True))) for group in groups.values()))
            yield patterns
            for name, found in values.items():
                patterns = [
                    text.replace(f"{{{name}}}", f"{{{name}={'|'.join(natural_order(found))}}}") for text in patterns
                ]
            yield patterns


def _merged(texts: Sequence[str]) -> str:
    """The text that all have, with `*` where they differ."""
    if len(set(texts)) == 1:
        return texts[0]
    runs = [re.findall(r"\d+|[^\W\d_]+|.", text) for text in set(texts)]
    head = _shared_start(runs)
    return "".join([*head, "*", *_shared_start([found[len(head) :][::-1] for found in runs])[::-1]])


def _shared_start(runs: Sequence[Sequence[str]]) -> list[str]:
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, zip(*runs, strict=False))]
