"""What the masks' names could stand for: raters, structures or pieces. The pixels check each, and words order them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from raterseg.core.names import first_spellings
from raterseg.data.words import is_filler, is_rater_like, is_side, structure_words, token_spans, tokens, without_numbers
from raterseg.discovery.folders.evidence import Evidence, Name, Relation

Halves = dict[Name, tuple[str, str]]
"""One way to cut the names in two."""
REFUTED, OPEN, SHOWN = -1, 0, 1
_FEWEST_COMBINATIONS = 0.6
"""Of all that the halves allow. Below it, the names are no table of raters and structures."""
_GLUED_RATER = re.compile(r"(?<=[^\W_])(obs|rater|reader|annotator|expert)[^\W_]+$", re.IGNORECASE)
_NUMBERED = re.compile(r"(.*?)[\W_]*(\d+)")


@dataclass(frozen=True)
class Candidate:
    columns: dict[Name, dict[str, str]]
    is_guess: bool = False
    """Whether no sign could single it out, so that it is only ever offered."""

    def named(self, column: str) -> set[str]:
        return {values[column] for values in self.columns.values() if column in values}

    @cached_property
    def has_rater_words(self) -> bool:
        return all(is_rater_like(values.get("rater", "")) for values in self.columns.values())

    @cached_property
    def has_structure_words(self) -> bool:
        return _are_structures(self.named("structure"))

    @cached_property
    def words(self) -> int:
        raters = self.named("rater")
        odd_raters = _are_structures(raters) or (bool(raters) and all(map(is_side, raters)))
        odd_structures = any(map(is_rater_like, self.named("structure")))
        return self.has_rater_words + self.has_structure_words - odd_raters - odd_structures


@dataclass(frozen=True)
class Checked:
    candidate: Candidate
    raters: int
    """What the pixels say of them: `REFUTED`, `OPEN` or `SHOWN`."""
    parts: int
    """And of its structures or pieces."""
    agreement: float

    @property
    def support(self) -> int:
        return min(self.raters, self.parts)

    @property
    def rank(self) -> tuple[int, int]:
        return self.candidate.words, self.support

    @property
    def is_possible(self) -> bool:
        return self.support != REFUTED and (self.raters == SHOWN or not self.candidate.is_guess)

    @property
    def stands(self) -> bool:
        """Whether all of it is shown by the pixels, or else left open by them and said in words."""
        found = self.candidate
        return (
            not found.is_guess
            and self.support != REFUTED
            and (self.raters == SHOWN or found.has_rater_words)
            and (self.parts == SHOWN or (found.has_structure_words and not found.named("piece")))
        )


def propose(texts: Mapping[Name, str], images: Collection[frozenset[Name]]) -> list[Candidate]:
    """`texts` has the last part of each name, or a stand-in for a blank one. `images` has each image's names."""
    names = sorted(texts)
    by_folder = {name: (name[-2], name[-1]) for name in names if len(name) > 1}
    is_table = any(_vary_apart(by_folder, found) for found in images)
    found = [Candidate({name: _columns(name, 1, rater=name[-1] if name else "") for name in names}, is_table)]
    if is_table:
        swapped = {name: _columns(name, 2, rater=a, variant=b) for name, (a, b) in by_folder.items()}
        found.append(Candidate(found[0].columns | swapped, is_guess=True))
    cuts = [(2, by_folder), (2, {name: (b, a) for name, (a, b) in by_folder.items()})]
    cuts += [(1, halves) for halves in _cuts([name for name in names if name])]
    tables = [(used, halves) for used, halves in cuts if _is_table(halves, len(names))]
    if len({name[-1:] for name in names}) == len(names):
        tables.append((1, {}))
    for used, halves in tables:
        raters, structures = (first_spellings(pair[half] for pair in halves.values()) for half in (0, 1))
        columns = {name: _columns(name, 1, structure=texts[name]) for name in names}
        columns |= {n: _columns(n, used, rater=raters[a], structure=structures[b]) for n, (a, b) in halves.items()}
        # A name without a rater is a structure of its own, and not another spelling of one.
        taken = {frozenset(), *(structure_words(text) for text in structures)}
        uncut = [texts[name] for name in names if name not in halves and texts[name] not in structures]
        is_odd = bool(halves) and any(structure_words(text) in taken for text in uncut)
        found += [Candidate(columns, is_odd or () in names), *_as_pieces(columns, images)]
    # Cuts that differ only in where a constant word goes are one candidate.
    distinct: dict[object, Candidate] = {}
    for each in found:
        key = _partition(each)
        distinct[key] = min(
            distinct.get(key, each), each, key=lambda one: (-one.words, len("".join(one.named("rater"))))
        )
    return sorted(distinct.values(), key=lambda each: -each.words)


def check(candidate: Candidate, evidence: Evidence) -> Checked:
    """Raters of one thing overlap. Structures do not, or they nest, and pieces do not."""
    columns = candidate.columns
    of_raters, of_parts = {}, {}
    for (one, other), found in evidence.relations.items():
        if one != other and one in columns and other in columns:
            differing = {key for key, _ in columns[one].items() ^ columns[other].items()}
            if not differing & {"structure", "piece"} and "piece" not in columns[one]:
                of_raters[one, other] = found
            elif "rater" not in differing:
                of_parts[one, other] = found
    agreement = evidence.kappa(of_raters)
    things = defaultdict(list)
    for name, values in columns.items():
        things[values.get("structure")].append(name)
    groups = {name: min(group) for names in things.values() for group in evidence.alike(names) for name in group}
    if all(groups[one] == groups[other] for one, other in of_raters):
        raters = OPEN if evidence.take_turns and candidate.named("rater") else SHOWN
    else:
        raters = REFUTED if evidence.compared > 1 and set(of_raters.values()) == {Relation.APART} else OPEN
    if candidate.named("piece"):
        parts = REFUTED if Relation.ALIKE in of_parts.values() else OPEN
    elif candidate.named("structure"):
        parts = _structures(candidate, evidence, of_parts, agreement if raters == SHOWN else 0)
    else:
        parts = SHOWN
    return Checked(candidate, raters, parts, agreement)


def _structures(
    candidate: Candidate, evidence: Evidence, pairs: Mapping[tuple[Name, Name], Relation], agreement: float
) -> int:
    """Two structures may overlap much, as a tumour and its margin do, but less than two raters' masks of one."""
    texts = {name: values.get("structure", "") for name, values in candidate.columns.items()}
    alike = [pair for pair, found in pairs.items() if found is Relation.ALIKE]
    alike = [pair for pair in alike if evidence.kappa([pair]) > 0.8 * agreement]
    named_apart = {pair for pair in alike if len({structure_words(texts[name]) for name in pair} - {frozenset()}) == 2}
    if 2 * len({name for pair in set(alike) - named_apart for name in pair}) > len({*sum(pairs, ())}):
        return REFUTED
    if evidence.kappa(pairs) > 0.97:
        return REFUTED
    names = set(texts.values())
    could_count_pieces = len(set(map(without_numbers, names))) < len(names) or not _recur(evidence)
    if alike or could_count_pieces or evidence.compared < 2 or any(map(is_filler, names)):
        return OPEN
    kinds = set(pairs.values())
    return SHOWN if (kinds and agreement) or (Relation.APART in kinds and Relation.UNCLEAR not in kinds) else OPEN


def _recur(evidence: Evidence) -> bool:
    return len({name for masks in evidence.images for name in masks}) < sum(map(len, evidence.images))


def _columns(name: Name, used: int, **values: str) -> dict[str, str]:
    """Folders that only group the names become a column."""
    return {key: value for key, value in {**values, "folder": "/".join(name[:-used])}.items() if value}


def _as_pieces(columns: dict[Name, dict[str, str]], images: Collection[frozenset[Name]]) -> Iterator[Candidate]:
    """With the structures' numbers, or their whole names, counting the pieces of one mask."""
    texts = {name: values.get("structure", "") for name, values in columns.items()}
    numbered = {name: found for name, text in texts.items() if (found := _NUMBERED.fullmatch(text))}
    if len(numbered) == len(texts) and 1 < len({found[1] for found in numbered.values()}) < len(set(texts.values())):
        changed = {name: {"structure": found[1], "piece": found[2]} for name, found in numbered.items()}
    elif (numbered or len(images) > 1) and not _are_structures(set(texts.values())):
        changed = {name: {"structure": "", "piece": text} for name, text in texts.items()}
    else:
        return
    yield Candidate({name: _columns((), 1, **columns[name] | changed[name]) for name in columns}, is_guess=True)


def _cuts(names: list[Name]) -> Iterator[Halves]:
    """With the rater as the last or the first one, two or three words, since structures have names of any length."""
    for count in (1, 2, 3):
        spans = {name: found for name in names if len(found := token_spans(name[-1])) > count}
        yield {n: (n[-1][at[-count][0] :], n[-1][: at[-count - 1][1]]) for n, at in spans.items()}
        yield {n: (n[-1][: at[count - 1][1]], n[-1][at[count][0] :]) for n, at in spans.items()}
    joins = {name: _GLUED_RATER.search(name[-1]) for name in names}
    yield {name: (found[0], name[-1][: found.start()]) for name, found in joins.items() if found}


def _is_table(halves: Halves, names: int) -> bool:
    pairs = {(tokens(rater), tokens(structure)) for rater, structure in halves.values()}
    raters, structures = (len({pair[half] for pair in pairs}) for half in (0, 1))
    is_crossed = len(pairs) > max(raters, structures) and len(pairs) >= _FEWEST_COMBINATIONS * raters * structures
    is_said = all(is_rater_like(rater) for rater, _ in halves.values())
    is_listed = len(pairs) > structures and _are_structures({structure for _, structure in halves.values()})
    return 2 * len(halves) > names and structures > 1 and (is_crossed or is_said or is_listed)


def _vary_apart(halves: Halves, names: frozenset[Name]) -> bool:
    """Whether one image has the same last part in several folders."""
    pairs = {halves[name] for name in names if name in halves}
    return len({last for _, last in pairs}) < len(pairs)


def _are_structures(names: Collection[str]) -> bool:
    found = [words for name in names if (words := structure_words(name))]
    return 2 * len(found) >= len(names) and len(set(found)) > 1


def _partition(candidate: Candidate) -> object:
    firsts: dict[tuple[str, str], Name] = {}
    return tuple(
        tuple((key, firsts.setdefault((key, value), name)) for key, value in sorted(values.items()))
        for name, values in sorted(candidate.columns.items())
    )
