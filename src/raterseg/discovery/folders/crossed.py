"""Names that hold a rater and a structure, such as `GTV_obsA` or `ann/liver`: which is which, or else a question."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import permutations
from pathlib import Path

import numpy as np

from raterseg.core.errors import RatersegError, argument, some, warn
from raterseg.core.names import first_spellings
from raterseg.data.words import is_rater_like, is_side, is_structure_like, structure_words, token_spans, tokens
from raterseg.discovery.folders.matching import path_parts
from raterseg.discovery.folders.roles import overlap
from raterseg.discovery.layout import Columns
from raterseg.io.listing import Listing

Name = tuple[str, ...]
"""The parts of a mask's path that tell it from the other masks of its image."""
Halves = dict[Name, tuple[str, str]]
"""One way to cut the names into a rater and a structure."""
_FEWEST_COMBINATIONS = 0.6
"""Of all that the halves allow. Below it, the names are no table of raters and structures."""
_GLUED_RATER = re.compile(r"(?<=[^\W_])(obs|rater|reader|annotator|expert)[^\W_]+$", re.IGNORECASE)
_IMAGES_COMPARED = 4
_SAME_THING = 0.5
"""The Dice from which two masks may well be of one structure."""


def raters_and_structures(
    listing: Listing, names: dict[Path, Name], images: dict[Path, Path]
) -> dict[Name, Columns] | None:
    """None if the names are only raters. It takes two of three signs: a structure's word, a person's, unlike masks."""
    distinct = sorted(set(names.values()))
    by_folder = _across_folders(distinct)
    cuts = by_folder or [halves for halves in _cuts(distinct) if _is_crossed(halves, len(distinct))]
    if not cuts:
        return _structures_only(distinct)
    halves = min(cuts, key=_unlikeliness)
    other = {name: (structure, rater) for name, (rater, structure) in halves.items()}
    has_structures, has_raters = _signs(halves)
    if not (has_structures and has_raters):
        across, within = (_mean_overlap(names, images, cut) for cut in (halves, other))
        if not (across < (0.9 if has_structures else 0.6) * within and (has_structures or has_raters)):
            is_unlike = across < _SAME_THING or (within < _SAME_THING and not has_raters)
            if by_folder or has_structures or is_unlike:
                raise _question(listing, names, images, halves)
            warn(
                f"Each of {some(name[-1] for name in halves)} was read as a rater, as their masks are alike. If a part "
                f"of these names is a structure or a tool, say so: {_advice(listing, names, images, halves)}."
            )
            return None
    if not all(name in halves or (name[-1:] and is_structure_like(name[-1])) for name in distinct):
        raise _question(listing, names, images, halves)
    return _columns(distinct, halves, 2 if by_folder else 1)


def _across_folders(names: list[Name]) -> list[Halves]:
    """Both ways round, if one last part is found in several folders."""
    folders = defaultdict(set)
    for name in names:
        folders[name[-1]].add(tuple(map(tokens, name[:-1])))
    if not any(len(name) > 1 and len(folders[name[-1]]) > 1 for name in names):
        return []
    return [{name: (name[a], name[b]) for name in names if len(name) > 1} for a, b in ((-2, -1), (-1, -2))]


def _cuts(names: list[Name]) -> Iterator[Halves]:
    """With the rater as the last or the first one, two or three words, since structures have names of any length."""
    for count in (1, 2, 3):
        spans = {name: found for name in names if len(found := token_spans(name[-1])) > count}
        yield {n: (n[-1][at[-count][0] :], n[-1][: at[-count - 1][1]]) for n, at in spans.items()}
        yield {n: (n[-1][: at[count - 1][1]], n[-1][at[count][0] :]) for n, at in spans.items()}
    joins = {name: _GLUED_RATER.search(name[-1]) for name in names}
    yield {name: (found[0], name[-1][: found.start()]) for name, found in joins.items() if found}


def _is_crossed(halves: Halves, names: int) -> bool:
    pairs = {(tokens(rater), tokens(structure)) for rater, structure in halves.values()}
    raters, structures = ({pair[half] for pair in pairs} for half in (0, 1))
    return (
        2 * len(halves) > names
        and len(pairs) > max(len(raters), len(structures))
        and (len(pairs) >= _FEWEST_COMBINATIONS * len(raters) * len(structures) or all(_signs(halves)))
        and not any(all(is_side(pair[half]) for pair in halves.values()) for half in (0, 1))
    )


def _signs(halves: Halves) -> tuple[bool, bool]:
    """Whether the words speak for these structures, and for these raters."""
    raters, structures = ({pair[half] for pair in halves.values()} for half in (0, 1))
    if any(map(is_structure_like, raters)) or any(map(is_rater_like, structures)):
        return False, False
    return _are_structures(structures), 2 * sum(map(is_rater_like, raters)) > len(raters)


def _are_structures(names: Collection[str]) -> bool:
    found = [words for name in names if (words := structure_words(name))]
    return 2 * len(found) >= len(names) and (len(set(found)) > 1 or len(found) < len(names))


def _unlikeliness(halves: Halves) -> tuple[int, ...]:
    raters, structures = ({pair[half] for pair in halves.values()} for half in (0, 1))
    return -sum(_signs(halves)), -len(halves), len(raters) + len(structures), max(map(len, map(tokens, raters)))


def _structures_only(names: list[Name]) -> dict[Name, Columns] | None:
    """A file for each structure, all by one person or each by another."""
    if len({structure_words(name[-1]) for name in names} - {frozenset()}) < 2:
        return None
    if not _are_structures({name[-1] for name in names}):
        return None
    cuts = [halves for halves in _cuts(names) if len(halves) == len(names) and all(_signs(halves))]
    if cuts:
        return _columns(names, min(cuts, key=_unlikeliness), 1)
    return _columns(names, {name: (name[-2], name[-1]) for name in names if len(name) > 1}, 2)


def _columns(names: list[Name], halves: Halves, parts_used: int) -> dict[Name, Columns]:
    raters, structures = (first_spellings(pair[half] for pair in halves.values()) for half in (0, 1))
    columns: dict[Name, Columns] = {name: {"structure": name[-1]} for name in names}
    for name, (rater, structure) in halves.items():
        columns[name] = {"rater": raters[rater], "structure": structures[structure]}
        if folders := name[:-parts_used]:
            columns[name]["folder"] = "/".join(folders)
    return columns


def _mean_overlap(names: dict[Path, Name], images: dict[Path, Path], halves: Halves) -> float:
    """Of one rater's masks of two structures, on a few images. NaN if none can be compared."""
    groups: dict[tuple[Path, str], dict[str, Path]] = defaultdict(dict)
    for mask, name in names.items():
        if name in halves:
            groups[images[mask], halves[name][0]][halves[name][1]] = mask
    pairs = [next(permutations(masks.values(), 2)) for masks in groups.values() if len(masks) > 1]
    scores = [overlap(*pair) for pair in pairs[:: len(pairs) // _IMAGES_COMPARED + 1]]
    known = [score for score in scores if score is not None]
    return float(np.mean(known)) if known else np.nan


def _question(listing: Listing, names: dict[Path, Name], images: dict[Path, Path], halves: Halves) -> RatersegError:
    mask = next(mask for mask, name in names.items() if name in halves)
    first, second = sorted(halves[names[mask]], key=listing.relative(mask).rfind)
    return RatersegError(
        f"{listing.root}: in {listing.relative(mask)}, either '{first}' or '{second}' could be the rater. "
        f"Say which: {_advice(listing, names, images, halves)}."
    )


def _advice(listing: Listing, names: dict[Path, Name], images: dict[Path, Path], halves: Halves) -> str:
    mask = next(mask for mask, name in names.items() if name in halves)
    pattern, (rater, structure) = listing.relative(mask), halves[names[mask]]
    cases = [(part, "case") for part in reversed(path_parts(listing, images[mask]))]
    for text, field in ((structure, "structure"), (rater, "rater"), *cases):
        if "{case}" not in pattern:
            pattern = re.sub(rf"(?<![^\W_]|{{){re.escape(text)}(?![^\W_])", f"{{{field}}}", pattern, count=1)
    example = pattern if "{case}" in pattern else "masks/{rater}/{structure}/{case}.png"
    is_numbered = structure.isdecimal() or rater.isdecimal()
    pieces = ", or with {piece} for a number that counts the pieces of one mask" * is_numbered
    return f"run `raterseg scan` with a pattern such as {argument('patterns', [example])}{pieces}"
