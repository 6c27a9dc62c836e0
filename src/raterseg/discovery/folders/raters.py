"""Raters, and sometimes structures, from what differs between the masks' paths."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from raterseg.data.words import MASK_WORDS, split_in, token_spans, tokens, words
from raterseg.discovery.folders.crossed import Name, raters_and_structures
from raterseg.discovery.layout import Columns
from raterseg.io.listing import Listing

_FEWEST_PER_RATER = 1.5
"""Masks per name, on average, below which the names are only the masks' own numbers."""


def rater_columns(listing: Listing, rests: dict[Path, list[str]], pairs: dict[Path, Path]) -> dict[Path, Columns]:
    """`rests` has what each mask's path says besides its image. Folders that only group raters become a column."""
    if not rests:
        return {}
    names = _distinguishing_parts(rests)
    distinct = set(names.values())
    is_one_each = max(Counter(pairs.values()).values()) == 1
    is_numbering = len(set(pairs.values())) > 2 and len(names) < _FEWEST_PER_RATER * len(distinct)
    if len(distinct) == 1 or is_numbering or (is_one_each and not any(map(_names_a_person, distinct))):
        return {mask: {} for mask in names}
    spellings: dict[tuple[str, ...], str] = {}
    respelt = {
        name: (*name[:-1], spellings.setdefault(tokens(name[-1]), name[-1])) for name in sorted(filter(None, distinct))
    }
    named = {mask: respelt[name] for mask, name in names.items() if name}
    columns = raters_and_structures(listing, named, pairs) or {
        name: {"rater": name[-1], **({"folder": "/".join(name[:-1])} if name[:-1] else {})} for name in respelt.values()
    }
    return {mask: columns[named[mask]] if mask in named else {} for mask in names}


def telling_parts(paths: Iterable[tuple[object, Sequence[str]]]) -> set[str]:
    """From each mask's image and the parts of its path: those that differ within an image, and so name no case."""
    by_image = defaultdict(list)
    for image, parts in paths:
        by_image[image].append(set(parts))
    return set[str]().union(*(set.union(*found) - set.intersection(*found) for found in by_image.values()))


def _distinguishing_parts(rests: dict[Path, list[str]]) -> dict[Path, Name]:
    """Of each path, without the parts and the words for "mask" that all of them have."""
    shared_parts = set.intersection(*(set(map(tokens, rest)) for rest in rests.values()))
    shared_words = MASK_WORDS.intersection(
        *({token for part in rest for token in tokens(part)} for rest in rests.values())
    )
    names = {}
    for mask, rest in rests.items():
        kept = [_without(part, shared_words) for part in rest if tokens(part) not in shared_parts]
        kept = [part for part in kept if part]
        names[mask] = tuple([part for part in kept if not set(tokens(part)) <= MASK_WORDS] or kept)
    return names


def _names_a_person(name: Name) -> bool:
    """With one mask per image, a folder such as `labelsTr` is no rater."""
    return any(not words(part) & MASK_WORDS and not split_in([part]) for part in name)


def _without(part: str, unwanted: frozenset[str]) -> str:
    """Without these words at its ends."""
    kept = [span for span, token in zip(token_spans(part), tokens(part), strict=True) if token not in unwanted]
    return part[kept[0][0] : kept[-1][1]] if kept else ""
