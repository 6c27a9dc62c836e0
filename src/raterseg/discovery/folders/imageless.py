"""A folder with masks and no images, where the paths alone must tell the case from the rater and the structure."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from raterseg.core.errors import RatersegError, argument
from raterseg.core.sources import NoImage, split_suffix
from raterseg.data.words import (
    PLAIN_WORDS,
    is_filler,
    is_rater_like,
    is_structure_like,
    patient_in,
    split_in,
    token_spans,
    tokens,
)
from raterseg.discovery.folders.dicom_references import cases_by_header, find_raters
from raterseg.discovery.folders.matching import loosely, path_parts
from raterseg.discovery.folders.pairing import SEPARATORS
from raterseg.discovery.layout import Layout
from raterseg.io.listing import Listing

Reading = tuple[list[str], list[str]]
"""The parts of a path that name its case, and the others."""


def imageless_layout(listing: Listing, masks: Sequence[Path]) -> Layout:
    """The case is what has a number that is no rater's or structure's. Failing that, it is what is neither."""
    parts = {mask: path_parts(listing, mask) for mask in masks}
    common = set.intersection(*(set(tokens(found[-1])) for found in parts.values()))
    readings = {mask: _by_number(found, common) for mask, found in parts.items()}
    if not any(case for case, _ in readings.values()):
        readings = {mask: _by_elimination(found) for mask, found in parts.items()}
    readings = {mask: reading for mask, reading in readings.items() if reading[0]}
    splits = {mask: split_in(parts[mask][:-1]) for mask in masks}
    cases = case_images(listing, {mask: [splits[mask], *case] for mask, (case, _) in readings.items()})
    groups = {mask: patient_in(case[:-1], case[-1]) for mask, (case, _) in readings.items()}
    rests = {mask: [part for part in rest if not split_in([part])] for mask, (_, rest) in readings.items()}
    in_headers = cases_by_header(listing, masks)
    if in_headers and not (_are_clear(cases, rests) and _fit_headers(listing, masks, cases)):
        images = {name: NoImage(listing.root, name) for name in in_headers.values()}
        cases = {mask: images[name] for mask, name in in_headers.items()}
        groups, rests = dict.fromkeys(masks), parts
    elif not _are_clear(cases, rests):
        raise RatersegError(
            f"{listing.root}: holds masks and no images, and paths such as {listing.relative(masks[0])} do not tell "
            "the case from the rater. Give the folder that has the images too, or run `raterseg scan` with a pattern "
            f"such as {argument('patterns', [_example(listing, masks[0])])}."
        )
    pairs = {mask: image.path for mask, image in cases.items()}
    layout, columns = Layout(listing, "masks without images"), find_raters(listing, rests, pairs)
    layout.leave_out(masks, "its path names no case")
    for mask in sorted(pairs, key=lambda mask: (pairs[mask], mask)):
        layout.add(cases[mask], mask, {"split": splits[mask], "group": groups[mask], **columns[mask]})
    layout.give_example()
    return layout


def _are_clear(cases: dict[Path, NoImage], rests: dict[Path, list[str]]) -> bool:
    """Whether some case has several masks, and no other numbers are left that could be the cases'."""
    numbered = {part for rest in rests.values() for part in rest if _is_numbered(part)}
    return len(set(cases.values())) < len(cases) and len(numbered) <= 1


def _fit_headers(listing: Listing, masks: Sequence[Path], cases: dict[Path, NoImage]) -> bool:
    """Whether every file has a case, and no case has two patients' files."""
    patients = {(image, listing.headers[mask].patient) for mask, image in cases.items()}
    return len(cases) == len(masks) and len(patients) == len(set(cases.values()))


def _example(listing: Listing, mask: Path) -> str:
    """A pattern that fits the path, for the user to correct."""
    folders = path_parts(listing, mask)[:-1]
    named = [index for index, folder in enumerate(folders) if not (is_filler(folder) or split_in([folder]))]
    fields = dict(zip(named, ("{rater}", "{group}"), strict=False))
    parts = [fields.get(index, "*") for index in range(len(folders))]
    return "/".join([*parts, "{case}" if fields else "{case}_{rater}"]) + split_suffix(mask.name)[1]


def case_images(listing: Listing, cases: dict[Path, list[str | None]]) -> dict[Path, NoImage]:
    """What stands in for each mask's image. `Case_007` and `case7` are one case."""
    images: dict[tuple[str, ...], NoImage] = {}
    names = {mask: "/".join(filter(None, parts)) for mask, parts in cases.items()}
    return {
        mask: images.setdefault(loosely(tokens(name.replace("/", " / "))), NoImage(listing.root, name))
        for mask, name in names.items()
    }


def _by_number(parts: list[str], common: set[str]) -> Reading:
    """`common` are the words that every file's name has."""
    *folders, name = parts
    case, rest = [part for part in folders if _is_numbered(part)], [part for part in folders if not _is_numbered(part)]
    spans, found = token_spans(name), tokens(name)
    numbered = [
        index
        for index, (before, token) in enumerate(pairwise(("", *found)))
        if _is_numbered(token)
        and not (token.isdecimal() and _takes_a_number(before, common))
        and not (case and (token in common or is_structure_like(name)))
    ]
    if not numbered or (case and not any(found[0].startswith(word) for word in ("slice", "frame", *PLAIN_WORDS))):
        repeated = {token for part in case for token in tokens(part)}
        kept = [span for span, token in zip(spans, found, strict=True) if token not in repeated]
        return case, [*rest, name[kept[0][0] : kept[-1][1]]] if kept else rest
    first = numbered[0]
    while first and found[first - 1] in common - PLAIN_WORDS and not is_rater_like(found[first - 1]):
        first -= 1
    start, end = spans[first][0], spans[numbered[-1]][1]
    beside = [text.strip(SEPARATORS) for text in (name[:start], name[end:])]
    return [*case, name[start:end]], [*rest, *filter(None, beside)]


def _takes_a_number(word: str, common: set[str]) -> bool:
    """As in `rater_2` and `rib_4`. In `liver_12`, where every file is a liver, the number is the case."""
    return word.isalpha() and (is_rater_like(word) or (is_structure_like(word) and word not in common))


def _by_elimination(parts: list[str]) -> Reading:
    if not any(map(is_rater_like, parts)):
        return [], parts
    rest = [part for part in parts if _is_known(part) or set(tokens(part)) <= PLAIN_WORDS or split_in([part])]
    return [part for part in parts if part not in rest], rest


def _is_known(part: str) -> bool:
    return is_rater_like(part) or is_structure_like(part)


def _is_numbered(part: str) -> bool:
    return any(letter.isdigit() for letter in part) and not _is_known(part)
