"""Raters who give the same pixels different values or names: what that proves, and what it leaves to ask."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from raterseg.core.errors import counted, some
from raterseg.data.meaning.crossings import Crossing, Crossings, Rule
from raterseg.data.meaning.instances import AS_OBJECTS
from raterseg.data.meaning.matches import SAME_DICE
from raterseg.data.questions import ALLOW_CONFLICTS, Answers, Question, Settings, first_few
from raterseg.io.pictures.labels import label_text

_REALLY_DIFFER: Answers = {"If the raters really differ on the class": ALLOW_CONFLICTS}


class Departure(NamedTuple):
    """A rater whose values lie, as a rule, on other values of a peer's."""

    rater: str
    values: dict[int, int]
    is_proven: bool
    """Whether the two match one to one, and neither ever uses the other's."""
    text: str


def departures(crossings: Crossings) -> Iterator[Departure]:
    """The raters with the fewest conflicts are taken as usual."""
    rules: dict[tuple[str | None, str | None], dict[int, Rule]] = defaultdict(dict)
    for rule in crossings.rules:
        if isinstance(rule.example.mine, int):
            rules[rule.example.region.row.rater, rule.example.peer.row.rater][rule.example.mine] = rule
    conflicts = Counter(rater for rater, _ in rules)
    used = {rater: labels for rater in crossings.drawn if rater and (labels := crossings.labels(rater))}
    usual: list[str] = []
    for rater in sorted(used, key=lambda rater: (conflicts[rater], min(used[rater]))):
        if not (peer := next((other for other in usual if (rater, other) in rules), None)):
            usual.append(rater)
            continue
        found = rules[rater, peer]
        values = {mine: int(found[mine].example.theirs) for mine in sorted(found)}
        is_declared = bool(crossings.config.structures) or set(values) <= set(crossings.names)
        if is_declared and sum(rule.images for rule in found.values()) < 2:  # one difference of opinion is no rule
            continue
        is_apart = all(used[other].isdisjoint(values) for other in usual) and used[rater].isdisjoint(values.values())
        # With fewer values than the other, one of them may stand for several.
        is_one_to_one = len(set(values.values())) == len(values) and len(used[rater]) >= len(used[peer])
        is_close = all(rule.dice >= SAME_DICE for rule in found.values())
        mine, theirs = (some(map(crossings.text, side), 6) for side in (values, values.values()))
        text = f"{rater} uses {mine} where {peer} uses {theirs}"
        yield Departure(rater, values, is_apart and is_one_to_one and is_close and not is_declared, text)


def conflict_questions(crossings: Crossings) -> list[Question]:
    """One at most, as its answer changes what the others would be."""
    kinds = () if crossings.config.allow_conflicts else (_spellings, _values, _swaps, _unnamed, _strangers)
    return next(([question] for kind in kinds if (question := kind(crossings))), [])


def _spellings(crossings: Crossings) -> Question | None:
    """Two names that no rater has both of."""
    spellings: dict[str, list[str]] = {}
    owners: dict[str, str] = {}
    clauses = []
    for found, _, dice in crossings.rules:
        pair = found.mine, found.theirs
        is_named = all(isinstance(name, str) or name in crossings.names for name in pair)
        is_apart = not any(set(pair) <= set(drawn) for drawn in crossings.drawn.values())
        mine, theirs = map(crossings.text, pair)
        if is_named and is_apart and found.is_mutual and dice >= SAME_DICE and theirs not in owners:
            owners[theirs] = name = owners.setdefault(mine, mine)
            spellings.setdefault(name, list(crossings.config.spellings.get(name, ()))).append(theirs)
            clauses.append(f"{mine} in {found.region.row.mask_name} and {theirs} in {found.peer.row.mask_name}")
    if not clauses:
        return None
    answers: Answers = {"If each pair is one structure": {"spellings": spellings}, "If not": ALLOW_CONFLICTS}
    return Question(f"These lie on the same pixels under different names: {first_few(clauses)}.", answers)


def _values(crossings: Crossings) -> Question | None:
    if not (found := list(departures(crossings))):
        return None
    mapped = {each.rater: _mapping(crossings, each.rater, each.values) for each in found}
    return Question(
        f"{first_few([each.text for each in found])}, on the same pixels.",
        {
            f"If the same things are meant, and the values of {some(mapped)} are off": {"raters": mapped},
            **(AS_OBJECTS if max(len(each.values) for each in found) > 2 and _is_free(crossings) else {}),
            **_REALLY_DIFFER,
        },
    )


def _swaps(crossings: Crossings) -> Question | None:
    """Two masks with the same shapes, each under the other's value or name."""
    pairs: dict[object, list[Crossing]] = defaultdict(list)
    for each in crossings.each:
        if each.is_swap and each.dice >= SAME_DICE:
            pairs[each.region.row.case_key, each.region.owner, each.peer.owner].append(each)
    if not (swaps := [found for found in pairs.values() if len(found) > 1]):
        return None
    # A mask that differs from several is the wrong one. Of two, either may be.
    against = Counter(row for found in swaps for row in {each.region.row for each in found})
    doubtful = {
        region.row: f"has {crossings.text(mine)} where {peer.row.mask_name} has {crossings.text(theirs)}"
        for found in swaps
        for region, peer, mine, theirs, *_ in found
        if against[region.row] >= against[peer.row]
    }
    images = counted(len({row.case_key for row in doubtful}), "image")
    places = first_few([f"{row.mask_name} {why}" for row, why in doubtful.items()])
    is_free = isinstance(swaps[0][0].mine, int) and _is_free(crossings)
    as_one = AS_OBJECTS if is_free else {}
    return Question(
        f"On {images}, raters drew the same shapes with their values or names swapped: {places}.",
        {"If that is a slip": "correct those files", **as_one, **_REALLY_DIFFER},
        doubtful,
    )


def _unnamed(crossings: Crossings) -> Question | None:
    """Without the raters' names, no line can map the values of one."""
    as_one = _as_one(crossings, "If all values are one structure")
    for found, _, _ in crossings.rules if as_one else ():
        one, other = found.region.row, found.peer.row
        if isinstance(found.mine, int) and not (one.rater and other.rater):
            return Question(
                f"Some masks use {crossings.text(found.mine)} where others use {crossings.text(found.theirs)}, on "
                f"the same pixels ({one.mask_name} and {other.mask_name}).",
                as_one | _REALLY_DIFFER,
            )
    return None


def _strangers(crossings: Crossings) -> Question | None:
    """Raters with no value in common, whose masks do not show whether the same things are meant."""
    used = {rater: sorted(labels) for rater in crossings.drawn if rater and (labels := crossings.labels(rater))}
    if not used or crossings.names or crossings.config.structures:
        return None
    usual = max(used, key=lambda rater: len(set().union(*crossings.drawn[rater].values())))
    if not (others := [rater for rater in used if set(used[rater]).isdisjoint(used[usual])]):
        return None
    clauses = [f"{rater} uses only {some(map(label_text, used[rater]), 6)}" for rater in (usual, *others)]
    mapped = {rater: _mapping(crossings, rater, dict(zip(used[rater], used[usual], strict=False))) for rater in others}
    return Question(
        f"{first_few(clauses)}. The masks do not show whether the same things are meant.",
        {"If they are, in that order": {"raters": mapped}, "If each value is a structure of its own": ALLOW_CONFLICTS},
    )


def _is_free(crossings: Crossings) -> bool:
    """Whether nothing says what the values mean."""
    return not (crossings.config.structures or crossings.names)


def _as_one(crossings: Crossings, condition: str) -> Answers:
    labels = sorted(set[int]().union(*map(crossings.labels, crossings.drawn)))
    is_free = labels and _is_free(crossings)
    return {condition: {"structures": {"object": list(map(label_text, labels))}}} if is_free else {}


def _mapping(crossings: Crossings, rater: str, values: Mapping[int, int]) -> Settings:
    """On top of what the rater's `values` already say."""
    before = crossings.config.of_rater(rater).values
    after = {**values, **{label: values.get(meant, meant) for label, meant in before.items()}}
    return {"values": {label_text(label): label_text(meant) for label, meant in after.items()}}
