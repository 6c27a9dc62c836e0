"""Raters, structures and pieces, from what differs between the masks' paths and what the masks show."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from raterseg.core.errors import some
from raterseg.data.words import (
    DERIVED_WORDS,
    MASK_WORDS,
    REFERENCE_WORDS,
    is_rater_like,
    is_structure_like,
    split_in,
    token_spans,
    tokens,
    words,
)
from raterseg.discovery.doubt import Doubt, Reading
from raterseg.discovery.folders.candidates import SHOWN, Candidate, Checked, check, propose
from raterseg.discovery.folders.evidence import Evidence, Name, Overlap, Relation, Samples, is_fixed_area
from raterseg.discovery.layout import Columns
from raterseg.io.listing import Listing

Rests = Mapping[Path, Sequence[str]]
"""What each mask's path says besides its image."""
_FEWEST_PER_RATER = 1.5
"""Masks per name, on average, below which the names are only the masks' own numbers."""
_MANY = 12
_GLANCE, _LOOK, _STUDY = 1, 3, 8
"""How often each name is compared: where words say what it is, where they don't, and before anything is left out."""


@dataclass
class Outcome:
    readings: list[dict[Path, Columns]]
    """The best first."""
    doubt: str = ""
    """Why the first cannot simply be taken."""
    left_out: dict[Path, str] = field(default_factory=dict)
    agreement: float = 0

    def with_images(self, pairs: Mapping[Path, Path], cases: Mapping[Path, str]) -> list[Reading]:
        return [
            {mask: (pairs[mask], {"case": cases.get(mask), **columns}) for mask, columns in reading.items()}
            for reading in self.readings
        ]


def rater_columns(listing: Listing, rests: Rests, pairs: Mapping[Path, Path]) -> dict[Path, Columns]:
    """For files that name their own structures, and have no pixels to compare."""
    return beyond_doubt(listing, interpret(rests, pairs, None), pairs).readings[0]


def beyond_doubt(listing: Listing, outcome: Outcome, pairs: Mapping[Path, Path]) -> Outcome:
    if outcome.doubt:
        raise Doubt(listing, outcome.doubt, outcome.with_images(pairs, {}))
    return outcome


def telling_parts(paths: Iterable[tuple[object, Sequence[str]]]) -> set[str]:
    """From each mask's image and the parts of its path: those that differ within an image, and so name no case."""
    by_image = defaultdict(list)
    for image, parts in paths:
        by_image[image].append(set(parts))
    return set[str]().union(*(set.union(*found) - set.intersection(*found) for found in by_image.values()))


def interpret(rests: Rests, pairs: Mapping[Path, Path], samples: Samples | None, trusted: bool = False) -> Outcome:
    """`trusted` says that something else than their names speaks for raters."""
    if not rests:
        return Outcome([{}])
    masks = _Masks(rests, pairs, samples, trusted)
    if len(masks.images) == len(rests):
        return masks.one_each()
    if quick := masks.glance():
        return quick
    evidence = masks.evidence(_STUDY)
    derived, suspects = masks.derived(evidence)
    if derived:
        outcome = masks.without(derived)
        outcome.left_out |= {mask: derived[name] for mask, name in masks.names.items() if name in derived}
        return outcome
    outcome = masks.choose(evidence)
    if outcome.doubt or suspects:
        groups = evidence.alike(masks.texts)
        unwanted = [set(suspects), *({name} for name in suspects)]
        unwanted += [set(masks.texts) - group for group in groups[:3] if len(group) > 1 or len(masks.texts) == 2]
        fewer = [
            reading
            for names in dict.fromkeys(map(frozenset, unwanted[:5]))
            if 0 < len(names) < len(masks.texts)
            for reading in masks.without(names).readings[:1]
        ]
        # Several raters of one thing beside one odd file are likelier than many structures.
        ahead = int(bool(suspects) or (len(groups) > 1 and len(groups[0]) > 1 == len(groups[1])))
        outcome.readings = [*fewer[:ahead], *outcome.readings[:3], *fewer[ahead:]]
        outcome.doubt = next(iter(suspects.values()), outcome.doubt)
    return outcome


class _Masks:
    def __init__(self, rests: Rests, pairs: Mapping[Path, Path], samples: Samples | None, trusted: bool) -> None:
        self._rests, self._pairs, self._samples, self._trusted = rests, pairs, samples, trusted
        by_rest = _names({tuple(rest) for rest in rests.values()})
        self.names = {mask: by_rest[tuple(rest)] for mask, rest in rests.items()}
        self.images: dict[Path, dict[Path, Name]] = defaultdict(dict)
        self._serials: dict[Path, str] = {}
        if len({pairs[mask] for mask in rests}) > 2 and _are_serial(self.names.values()):
            self.names, self._serials = _without_serials(self.names)
        for mask, name in self.names.items():
            self.images[pairs[mask]][mask] = name
        # Where some masks have no name but "mask", as beside `mask_1`, that word is part of each.
        whole = () in self.names.values() and not self._serials
        self.texts = {name: _text((rests[mask] if whole else name)[-1:]) for mask, name in self.names.items()}

    @cached_property
    def candidates(self) -> list[Candidate]:
        if len(self.texts) == 1:
            return [Candidate({name: {} for name in self.texts})]
        return propose(self.texts, {frozenset(files.values()) for files in self.images.values()})

    def evidence(self, times: int, names: Collection[Name] = ()) -> Evidence:
        images = ({mask: name for mask, name in files.items() if name in names} for files in self.images.values())
        wanted = images if names else self.images.values()
        return Evidence(self._samples or Samples(), wanted if self._samples else (), times)

    def without(self, unwanted: Collection[Name]) -> Outcome:
        rests = {mask: rest for mask, rest in self._rests.items() if self.names[mask] not in unwanted}
        return interpret(rests, self._pairs, self._samples, self._trusted)

    def one_each(self) -> Outcome:
        """No two masks can be compared. A folder such as `labelsTr` is no rater."""
        named = any(not words(part) & MASK_WORDS and not split_in([part]) for name in self.texts for part in name)
        columns = self.candidates[0].columns if named else {name: {} for name in self.texts}
        outcome = Outcome([{mask: dict(columns[name]) for mask, name in self.names.items()}])
        tried = list(self.names)[:: len(self.names) // _LOOK or 1]
        if self._samples and len(tried) >= _LOOK:
            drawn = (list(self._samples.of_image([mask]).values()) for mask in tried)
            if (first := next(drawn)) and is_fixed_area(first) and is_fixed_area(sum(drawn, first)):
                outcome.doubt = "the only masks are the same large area on each image, as a field of view is"
        return outcome

    def glance(self) -> Outcome | None:
        """Most folders are what they seem, and a few files bear that out."""
        first = self.candidates[0]
        names: list[Name] = []
        if first.has_structure_words and len(self.texts) > _MANY:  # a file for each of dozens of organs
            rows = first.columns
            odd = [name for name in rows if first.named("rater") and "rater" not in rows[name]]
            few = sorted({rows[name].get("structure", "") for name in rows if name not in odd})[:2]
            names = odd + [name for name in rows if rows[name].get("structure") in few]
        evidence = self.evidence(_GLANCE if first.words > 0 else _LOOK, names)
        if any(self.derived(evidence)):
            return None
        outcome, found = self.choose(evidence), check(first, evidence)
        is_plain = found.raters == SHOWN and found.stands and outcome.readings[:1] == [self._reading(first)]
        return outcome if is_plain and not outcome.doubt else None

    def derived(self, evidence: Evidence) -> tuple[dict[Name, str], dict[Name, str]]:
        """The names that are nobody's drawing, with the reason, and those that only may be, with the doubt."""
        said = {name: frozenset().union(*map(words, name)) for name in self.texts}
        hinted = {name for name in said if said[name] & DERIVED_WORDS and self._samples}
        hinted = hinted if len(hinted) < len(said) else set()
        suspects = {name: f"'{_text(name)}' may be made from other masks, and not drawn" for name in sorted(hinted)}
        for name in self.texts:
            if not any(map(_is_known, name)) and evidence.is_field_of_view(name):
                return {name: "a field of view: the same large area on every image, which holds the other masks"}, {}
        origins = {name: found for name in self.texts if (found := self._origin(evidence, name, hinted))}
        named = hinted | {name for name in said if said[name] & REFERENCE_WORDS and len(said) > 2}
        # Each of several masks follows from their mean, or from a label map of them, which has more values.
        most = max(map(evidence.values, origins), default=0)
        fused = [name for name in origins if origins[name] == "fusion" and evidence.values(name) == most]
        sure = [name for name in origins if name in named]
        if not sure and len(fused) == 1 and not any(map(is_rater_like if most < 2 else _is_known, fused[0])):
            sure = fused
        if 0 < len(sure) < len(said):
            copy, fusion = "the same as another mask of its image", "a fusion of its image's other masks"
            return {name: copy if origins[name] == "copy" else fusion for name in sure}, {}
        recoded = [name for name in origins if origins[name] == "copy" and not any(map(_is_known, name))]
        for name in [*fused, *(name for name in origins if origins[name] == "majority" and not _is_known(_text(name)))]:
            suspects.setdefault(name, f"'{_text(name)}' follows from the other masks, pixel for pixel")
        is_reduced = any(evidence.values(name) < max(map(evidence.values, said)) for name in recoded)
        for name in [*recoded, *said] if is_reduced else ():
            suspects.setdefault(name, f"'{_text(recoded[0])}' is another mask again, with fewer values")
        raters = {name: columns.get("rater", "") for name, columns in self.candidates[0].columns.items()}
        for pair in (pair for pair, found in evidence.relations.items() if found is Relation.ALIKE):
            for name, base in (pair, pair[::-1]):
                if raters[base] and _extends(raters[name], raters[base]) and _is_within(evidence.overlaps[pair]):
                    suspects.setdefault(name, f"'{_text(name)}' may be made from '{_text(base)}', and not drawn")
        return {}, suspects

    def _origin(self, evidence: Evidence, name: Name, hinted: set[Name]) -> str | None:
        """A plain mask is fused from raters' masks. A whole that is the sum of its parts is a structure."""
        others = set(self.texts) - hinted - {name}
        if evidence.values(name) < 2 and name not in hinted:
            others &= next(group for group in evidence.alike(self.texts) if name in group)
        origin = evidence.origin(name, others)
        is_sum = evidence.values(name) < 2 and name not in hinted and len(evidence.alike(others)) == len(others)
        return None if origin == "fusion" and is_sum else origin

    def choose(self, evidence: Evidence) -> Outcome:
        checked = sorted((check(each, evidence) for each in self.candidates), key=self._order, reverse=True)
        passed = [each for each in checked if each.is_possible]
        selves = {found for (one, other), found in evidence.relations.items() if one == other and self._serials}
        ways = (
            [selves == {Relation.APART}] if selves <= {Relation.APART} or selves == {Relation.ALIKE} else [False, True]
        )
        readings = [self._reading(each.candidate, as_pieces) for each in passed for as_pieces in ways]
        outcome = Outcome(readings, agreement=passed[0].agreement if passed else 0)
        if len(ways) > 1:
            outcome.doubt = "an image's masks overlap too little for opinions, and too much for pieces of one mask"
        elif not self._is_settled(checked, passed):
            outcome.doubt = self._doubt(evidence)
        return outcome

    def _order(self, found: Checked) -> tuple[int, ...]:
        """Masks that are not shown to be raters' are likelier structures, or pieces if their number varies."""
        has = found.candidate.named
        varies = len({len(files) for files in self.images.values()}) > 1 or () in self.texts
        return *found.rank, self._is_trusted(found), bool(has("piece")) and varies, bool(has("structure"))

    def _is_trusted(self, found: Checked) -> bool:
        return self._trusted and not (found.candidate.named("structure") or found.candidate.is_guess)

    def _is_settled(self, checked: list[Checked], passed: list[Checked]) -> bool:
        """Whether one stands out, and the words do not speak for another that the pixels refute."""
        if not passed or passed[0].candidate.words < checked[0].candidate.words:
            return False
        is_alone = all(each.rank < passed[0].rank for each in passed[1:])
        return self._is_trusted(passed[0]) or (passed[0].stands and is_alone)

    def _doubt(self, evidence: Evidence) -> str:
        called = {name: f"'{_text(name) or text}'" for name, text in self.texts.items()}
        tables = [
            row for each in self.candidates for row in each.columns.values() if {"rater", "structure"} <= set(row)
        ]
        if tables:
            return f"either '{tables[0]['rater']}' or '{tables[0]['structure']}' could be the rater"
        for (one, other), found in evidence.relations.items():
            if found is not Relation.ALIKE:
                return (
                    f"the masks called {called[one]} and {called[other]} {found.value}, so they may not be two raters'"
                )
        return f"{some(called.values(), 4)} could be raters or structures"

    def _reading(self, candidate: Candidate, as_pieces: bool = False) -> dict[Path, Columns]:
        return {
            mask: {**candidate.columns[name], **({"piece": self._serials[mask]} if as_pieces else {})}
            for mask, name in self.names.items()
        }


def _text(name: Sequence[str]) -> str:
    return "/".join(name)


def _is_within(overlaps: Sequence[Overlap]) -> bool:
    return all(each.held == 1 for each in overlaps)


def _extends(name: str, other: str) -> bool:
    """As `roi_3mm` does `roi`. A number tells two people apart."""
    added = tokens(name)[len(tokens(other)) :]
    return tokens(name)[: len(tokens(other))] == tokens(other) and not "".join(["0", *added]).isdecimal()


def _is_known(part: str) -> bool:
    return is_rater_like(part) or is_structure_like(part)


def _names(rests: set[Name]) -> dict[Name, Name]:
    """Of each path, without the parts and the words for "mask" that all of them have, and each thing said once."""
    shared_parts = set.intersection(*(set(map(tokens, rest)) for rest in rests))
    shared_words = MASK_WORDS.intersection(*({token for part in rest for token in tokens(part)} for rest in rests))
    spellings: dict[Name, str] = {}
    names = {}
    for rest in sorted(rests):
        kept = [text for part in rest if tokens(part) not in shared_parts and (text := _without(part, shared_words))]
        kept = [part for part in kept if not set(tokens(part)) <= MASK_WORDS] or kept
        names[rest] = tuple(spellings.setdefault(tokens(part), part) for part in kept)
    ends = {name[-2:] for name in names.values()}
    if all(len(end) == 2 for end in ends) and all(len(set(column)) == len(ends) for column in zip(*ends, strict=True)):
        # As in `1st_manual/01_manual1.gif`
        worth = [(all(map(_is_known, column)), not "".join(column).isdecimal()) for column in zip(*ends, strict=True)]
        if not (worth[0][0] and worth[1][0]):
            names = {rest: (*name[:-2], name[-2 if worth[0] > worth[1] else -1]) for rest, name in names.items()}
    return names


def _without(part: str, unwanted: frozenset[str]) -> str:
    """Without these words at its ends."""
    kept = [span for span, token in zip(token_spans(part), tokens(part), strict=True) if token not in unwanted]
    return part[kept[0][0] : kept[-1][1]] if kept else ""


def _are_serial(names: Collection[Name]) -> bool:
    return len(names) < _FEWEST_PER_RATER * len(set(names))


def _without_serials(names: dict[Path, Name]) -> tuple[dict[Path, Name], dict[Path, str]]:
    """The names less what only numbers the files, and that part."""

    def shortened(name: Name) -> Iterator[tuple[Name, str]]:
        for at in range(len(name) - 1, len(name) - 1 - depth, -1):
            part = name[at] if at >= 0 else ""
            spans = token_spans(part)
            cuts = (
                [(part[: spans[-2][1]], part[spans[-1][0] :]), (part[spans[1][0] :], part[: spans[0][1]])]
                if spans[1:]
                else []
            )
            for kept, serial in cuts or [("", part)] * 2:
                yield tuple(filter(None, (*name[: max(at, 0)], kept, *name[max(at + 1, 0) :]))), serial
        yield name[:-1], _text(name[-1:])
        yield (), _text(name[-1:])

    depth = max(map(len, names.values()))
    ways = zip(*map(shortened, names.values()), strict=True)
    kept, serials = zip(*next(way for way in ways if not _are_serial([name for name, _ in way])), strict=True)
    return dict(zip(names, kept, strict=True)), dict(zip(names, serials, strict=True))
