"""A folder with masks and no images, where the paths alone must tell the case from the rater and the structure."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from raterseg.core.sources import NoImage
from raterseg.data.words import PLAIN_WORDS, is_rater_like, is_structure_like, patient_in, split_in, token_spans, tokens
from raterseg.discovery.doubt import Doubt, Reading
from raterseg.discovery.folders.dicom_references import cases_by_header, drawn_files, find_raters
from raterseg.discovery.folders.evidence import CLEARLY, Samples
from raterseg.discovery.folders.matching import loosely, path_parts
from raterseg.discovery.folders.pairing import SEPARATORS
from raterseg.discovery.folders.raters import Outcome, interpret
from raterseg.discovery.layout import Layout
from raterseg.io.listing import Listing

Halves = tuple[list[str], list[str]]
"""The parts of a path that name its case, and the others."""
Cut = dict[Path, Halves]
_UNCLEAR = "holds masks and no images, and their paths do not tell the case from the rater and the structure"
_KEYS = ("rater", "structure")
_SAME = 0.99


def imageless_layout(listing: Listing, masks: Sequence[Path]) -> Layout:
    """The case is what has a number that is no rater's or structure's. Failing that, it is what is neither.

    The pixels can refute that and order the others, but not choose one: an organ overlaps itself in other patients.
    """
    parts, samples = {mask: path_parts(listing, mask) for mask in masks}, Samples()
    common = set.intersection(*(set(tokens(found[-1])) for found in parts.values()))
    cut = {mask: _by_number(found, common) for mask, found in parts.items()}
    if not any(case for case, _ in cut.values()):
        cut = {mask: _by_elimination(found) for mask, found in parts.items()}
    cut = {mask: halves for mask, halves in cut.items() if halves[0]}
    cases, rests = _cases(listing, cut)
    groups = {mask: patient_in(case[:-1], case[-1]) for mask, (case, _) in cut.items()}
    is_clear = (
        _have_several(cases) and len({part for rest in rests.values() for part in rest if _is_numbered(part)}) < 2
    )
    in_headers = cases_by_header(listing, masks)
    if in_headers and not (is_clear and _fit_headers(listing, masks, cases)):
        # A case is named after a file, so that the patient's ID shows nowhere.
        images = {
            name: NoImage(listing.root, "/".join(parts[mask]), name) for mask, name in sorted(in_headers.items())[::-1]
        }
        cases, is_clear = {mask: images[name] for mask, name in in_headers.items()}, True
        groups, rests = dict.fromkeys(masks), parts
    pairs = {mask: image.path for mask, image in cases.items()}
    if is_clear and drawn_files(listing):
        outcome = Outcome([find_raters(listing, rests, pairs)])
    else:
        outcome = interpret(rests, pairs, samples) if is_clear else Outcome([], _UNCLEAR)
        _check(listing, parts, cut, outcome, samples)
    layout = Layout(listing, "masks without images")
    layout.leave_out(masks, "its path names no case")
    layout.reasons |= outcome.left_out
    for mask, columns in sorted(outcome.readings[0].items(), key=lambda item: (pairs[item[0]], item[0])):
        layout.add(cases[mask], mask, {"split": split_in(parts[mask][:-1]), "group": groups[mask], **columns})
    layout.give_example()
    return layout


def _check(listing: Listing, parts: dict[Path, list[str]], cut: Cut, outcome: Outcome, samples: Samples) -> None:
    """Masks that do not overlap could be of different cases, so structures need their words here."""
    names = [
        {name for row in rows.values() if (name := row.get(key))} for rows in outcome.readings[:1] for key in _KEYS
    ]
    raters, structures = names or (set(), set())
    doubt = outcome.doubt or _UNCLEAR * (2 * sum(map(is_structure_like, structures)) < len(structures))
    cases = {tuple(case) for case, _ in cut.values()}
    if not doubt and (len(raters) <= len(cases) or all(map(is_rater_like, raters))):
        return
    others = []
    for other in _other_cuts(parts):
        images, rests = _cases(listing, other)
        if other != cut and _have_several(images):
            found = interpret(rests, {mask: image.path for mask, image in images.items()}, samples)
            # Masks that are all the same are no raters'.
            others.append((found.agreement * (found.agreement < _SAME), _readings(listing, other, found)[:1]))
    best = max((agreement for agreement, _ in others), default=0)
    is_beaten = best > outcome.agreement + CLEARLY
    if doubt or is_beaten:
        good = [reading for agreement, found in others if agreement > best - CLEARLY for reading in found]
        own = _readings(listing, cut, outcome) if outcome.agreement < _SAME or not good else []
        raise Doubt(listing, doubt or _UNCLEAR, good + own if is_beaten else own[:3] + good)


def _other_cuts(parts: dict[Path, list[str]]) -> Iterator[Cut]:
    """With the case as the file's name, its beginning or its end, or as a folder, and then within a folder too."""

    def in_name(found: list[str], start: int | None, end: int | None) -> Halves:
        *folders, name = found
        spans = token_spans(name)[start:end] or [(0, len(name))]
        beside = (text.strip(SEPARATORS) for text in (name[: spans[0][0]], name[spans[-1][1] :]))
        return [name[spans[0][0] : spans[-1][1]]], [*folders, *filter(None, beside)]

    def with_folder(halves: Halves, at: int) -> Halves:
        return [halves[1][at], *halves[0]], [*halves[1][:at], *halves[1][at + 1 :]]

    ends = [(None, None), (None, -1), (1, None), (None, -2), (2, None)]
    cuts = [{mask: in_name(found, *end) for mask, found in parts.items()} for end in ends]
    depths = [at for at in range(min(map(len, parts.values())) - 1) if len({found[at] for found in parts.values()}) > 1]
    cuts += [{mask: with_folder(([], found), at) for mask, found in parts.items()} for at in depths]
    numbered = [at for at in depths if all(_is_numbered(found[at]) for found in parts.values())]
    cuts += [{mask: with_folder(halves, at) for mask, halves in cut.items()} for cut in cuts[:2] for at in numbered]
    for at, cut in enumerate(cuts):
        cases = {tuple(case) for case, _ in cut.values()}
        if cut not in cuts[:at] and len(cases) > 1 and not all(_is_known(case[0]) for case in cases):
            yield cut


def _readings(listing: Listing, cut: Cut, outcome: Outcome) -> list[Reading]:
    images, _ = _cases(listing, cut)
    fields = {mask: dict(zip(("case", "group"), case[::-1], strict=False)) for mask, (case, _) in cut.items()}
    return [{mask: (images[mask], {**fields[mask], **row}) for mask, row in rows.items()} for rows in outcome.readings]


def _cases(listing: Listing, cut: Cut) -> tuple[dict[Path, NoImage], dict[Path, list[str]]]:
    """Each mask's case, and what its path says besides that and the split."""
    names = {mask: [split_in(path_parts(listing, mask)[:-1]), *case] for mask, (case, _) in cut.items()}
    rests = {mask: [part for part in rest if not split_in([part])] for mask, (_, rest) in cut.items()}
    return case_images(listing, names), rests


def _have_several(cases: dict[Path, NoImage]) -> bool:
    return len(set(cases.values())) < len(cases)


def _fit_headers(listing: Listing, masks: Sequence[Path], cases: dict[Path, NoImage]) -> bool:
    """Whether every file has a case, and no case has two patients' files."""
    patients = {(image, listing.headers[mask].patient) for mask, image in cases.items()}
    return len(cases) == len(masks) and len(patients) == len(set(cases.values()))


def case_images(listing: Listing, cases: dict[Path, list[str | None]]) -> dict[Path, NoImage]:
    """What stands in for each mask's image. `Case_007` and `case7` are one case."""
    images: dict[tuple[str, ...], NoImage] = {}
    names = {mask: "/".join(filter(None, parts)) for mask, parts in cases.items()}
    return {
        mask: images.setdefault(loosely(tokens(name.replace("/", " / "))), NoImage(listing.root, name))
        for mask, name in names.items()
    }


def _by_number(parts: list[str], common: set[str]) -> Halves:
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


def _by_elimination(parts: list[str]) -> Halves:
    if not any(map(is_rater_like, parts)):
        return [], parts
    rest = [part for part in parts if _is_known(part) or set(tokens(part)) <= PLAIN_WORDS or split_in([part])]
    return [part for part in parts if part not in rest], rest


def _is_known(part: str) -> bool:
    return is_rater_like(part) or is_structure_like(part)


def _is_numbered(part: str) -> bool:
    return any(letter.isdigit() for letter in part) and not _is_known(part)
