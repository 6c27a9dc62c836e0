"""Raters who use different values or colours for one thing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from raterseg.core.arrays import Array
from raterseg.core.crops import Crop, box_around
from raterseg.core.errors import some
from raterseg.data.config import CONFIG_NAME, DatasetConfig, rater_section, setting_text
from raterseg.data.manifest import Row
from raterseg.data.masks.survey import MaskFacts, Surveyed
from raterseg.io.pictures.labels import label_text

_IMAGES_PER_VALUE = 3
_PIXELS = 4096
_PEERS = 8
_MOST_LABELS = 256
_LIKELY_DICE, _SURE_DICE = 0.3, 0.5
_LEAST_ODDS = 10
"""How many times more a value must meet the other value than its equal."""

Who = str | int
"""A rater, or the only value of an unnamed mask."""
Matches = dict[int, tuple[int, float]]
"""From one rater's label to the other's label on the same pixels, and the Dice of the two."""


def settle_rater_values(
    masks: Surveyed, config: DatasetConfig, names: Mapping[int, str]
) -> tuple[Surveyed, list[str], set[Who]]:
    """Apply each rater's `values`, and compare what is left.

    Where a rater's values only stand in for the others', they are read as those. Anything less clear gets a note.
    Gives the masks, the notes, and the raters that they are about.
    """
    masks = [
        (row, facts.translated(values) if (values := config.of_rater(row.rater).values) else facts)
        for row, facts in masks
    ]
    maps = [
        (row, facts) for row, facts in masks if row.structure is None and set(facts.classes) - set(config.background)
    ]
    if len(names) < 2 and all(facts.on_off for _, facts in maps):
        return masks, [], set()
    used: dict[Who, set[int]] = defaultdict(set)
    for row, facts in maps:
        used[_who(row, facts, config)] |= set(facts.classes) - set(config.background)
    mended, notes = {}, {}
    for who, peer, matches, is_sure in _departures(used, _compare(maps, config)):
        values = {label: meant for label, (meant, _) in matches.items()}
        is_named = all(label in names for pair in values.items() for label in pair)
        is_respelt = is_named and used[who].isdisjoint(values.values())
        if is_sure and isinstance(who, str) and not (config.structures or is_named):
            mended[who] = values
        notes[who] = _note(who, peer, values, who in mended, names if is_respelt else {}, config)
    settled = [
        (row, facts.translated(mended[row.rater]) if row.rater in mended and row.structure is None else facts)
        for row, facts in masks
    ]
    rest = [f"The same holds for {len(notes) - _PEERS:,} more raters."] * (len(notes) > _PEERS)
    strangers = [] if notes or names or config.structures else _stranger_notes(maps, used)
    return settled, [*list(notes.values())[:_PEERS], *rest, *strangers], set(notes)


def _stranger_notes(maps: Surveyed, used: Mapping[Who, set[int]]) -> list[str]:
    """Raters with no value in common, whose masks cannot show whether the same things are meant."""
    counts = Counter(row.rater for row, _ in maps if row.rater)
    if not counts:
        return []
    usual = counts.most_common(1)[0][0]
    others = [rater for rater in counts if used[rater].isdisjoint(used[usual])]
    if not others:
        return []
    mine, theirs = (list(map(label_text, sorted(used[rater]))) for rater in (others[0], usual))
    setting = setting_text("values", dict(zip(mine, theirs, strict=False)))
    also = f" Nor has {usual} a value in common with {some(others[1:])}." if others[1:] else ""
    return [
        f"{others[0]} uses only {some(mine, 6)}, and {usual} only {some(theirs, 6)}, so they are read as different "
        f"structures.{also} If the same things are meant, put a line such as {setting} under "
        f"[{rater_section(others[0])}] in {CONFIG_NAME}. If not, declare each under [structures] there."
    ]


def _who(row: Row, facts: MaskFacts, config: DatasetConfig) -> Who:
    labels = set(facts.classes) - set(config.background)
    return row.rater or (min(labels) if len(labels) == 1 else "")


def _departures(
    used: Mapping[Who, set[int]], matches: Mapping[tuple[Who, Who], Matches]
) -> Iterator[tuple[Who, Who, Matches, bool]]:
    """Each rater who departs from those with the fewest conflicts: from whom, how, and whether beyond doubt."""
    conflicts = Counter(who for (who, _), found in matches.items() if found)
    usual: list[Who] = []
    for who in sorted(used, key=lambda who: (conflicts[who], min(used[who]))):
        peer = next((other for other in usual if matches.get((who, other))), None)
        if peer is None:
            usual.append(who)
            continue
        found, theirs = matches[who, peer], {label for other in usual for label in used[other]}
        meant = [label for label, _ in found.values()]
        is_apart = theirs.isdisjoint(found) and used[who].isdisjoint(meant) and len(set(meant)) == len(meant)
        # With fewer values than the other, one of them may stand for several.
        is_apart &= len(used[who]) >= len(used[peer])
        yield who, peer, found, is_apart and all(dice >= _SURE_DICE for _, dice in found.values())


def _compare(maps: Surveyed, config: DatasetConfig) -> dict[tuple[Who, Who], Matches]:
    labels = np.array(sorted({label for _, facts in maps for label in facts.classes} - set(config.background)))
    if not 1 < len(labels) <= _MOST_LABELS:
        return {}
    side = len(labels) + 1
    tables: dict[tuple[Who, Who], Array] = defaultdict(lambda: np.zeros((side, side), int))
    for case in _telling_cases(maps, config):
        drawn = zip([_who(row, facts, config) for row, facts in case], _samples(case, labels, config), strict=True)
        for (place, (who, first)), (_, (other, second)) in combinations(enumerate(drawn), 2):
            if place < _PEERS and who != other and isinstance(who, str) == isinstance(other, str):
                table = np.bincount(first * side + second, minlength=side * side).reshape(side, side)
                tables[who, other] += table
                tables[other, who] += table.T
    return {pair: _matches(table, labels.tolist(), config) for pair, table in tables.items()}


def _telling_cases(maps: Surveyed, config: DatasetConfig) -> Iterator[Surveyed]:
    """A few images for each value of each rater, so that the cost does not grow with the data set."""
    cases: dict[object, Surveyed] = defaultdict(list)
    for row, facts in maps:
        cases[row.case_key] += [(row, facts)] if _who(row, facts, config) else []
    drawn_by = [{_who(row, facts, config) for row, facts in case} for case in cases.values()]
    alone = Counter[Who](who for group in drawn_by if len(group) == 1 for who in group if isinstance(who, int))
    mixed = Counter(who for group in drawn_by if len(group) > 1 for who in group)
    seen: Counter[object] = Counter()
    for case, group in zip(cases.values(), drawn_by, strict=True):
        values = {(_who(row, facts, config), label) for row, facts in case for label in facts.classes}
        # Unnamed masks that mostly agree on a value differ, where they don't, on the class.
        is_mixed = len(group) > 1 and any(mixed[who] >= alone[who] for who in group)
        if is_mixed and any(seen[value] < _IMAGES_PER_VALUE for value in values):
            seen.update(values)
            yield [(row, facts) for row, facts in case if facts.shape == case[0][1].shape]


def _samples(case: Surveyed, labels: Array, config: DatasetConfig) -> Array:
    """`[N, P]`: at some pixels that anyone marked, each mask's place among the labels, or one past the last."""
    crops = []
    for row, facts in case:
        image, box = facts.reading.read(row.mask, config.apply_exif, may_crop=len(facts.shape) > 2)
        crops.append(Crop(image.labels, box, facts.shape))
    box = box_around(crops, crops[0].shape)
    flat = [crop.within(box).ravel() for crop in crops]
    marked = np.flatnonzero(np.any([values != config.background[0] for values in flat], axis=0))
    samples = np.stack([values[marked[:: len(marked) // _PIXELS + 1]] for values in flat])
    places = np.searchsorted(labels, samples).clip(max=len(labels) - 1)
    return np.where(labels[places] == samples, places, len(labels))


def _matches(table: Array, labels: list[int], config: DatasetConfig) -> Matches:
    dice = (2 * table / np.maximum(table.sum(axis=1)[:, None] + table.sum(axis=0), 1))[:-1, :-1]
    return {
        labels[first]: (labels[second], float(dice[first, second]))
        for first, second in enumerate(dice.argmax(axis=1).tolist())
        if dice[first, second] >= _LIKELY_DICE
        and table[first, second] > _LEAST_ODDS * table[first, first]
        and not _mean_the_same(labels[first], labels[second], config)
    }


def _mean_the_same(first: int, second: int, config: DatasetConfig) -> bool:
    return bool(config.structures) and all(
        (first in labels) == (second in labels) for labels in config.structures.values()
    )


def _note(
    who: Who, peer: Who, values: dict[int, int], is_mended: bool, names: Mapping[int, str], config: DatasetConfig
) -> str:
    mine, theirs = (
        some((names.get(label) or label_text(label) for label in side), 6) for side in (values, values.values())
    )
    opening = f"{who} uses {mine} where {peer} uses {theirs}, on the same pixels."
    label, meant = next(iter(values.items()))
    if names:
        spelling = setting_text(names[meant], [names[label]])
        return f"{opening} If those are the same things, put {spelling} under [spellings] in {CONFIG_NAME}."
    if isinstance(who, int):
        setting = setting_text("object", [label_text(meant), label_text(label)])
        return (
            f"Some masks use {mine} where others use {theirs}, on the same pixels, and these are read as two "
            f"structures. If they are one, put {setting} under [structures] in {CONFIG_NAME}."
        )
    mapped = config.of_rater(who).values
    wanted = {label: values.get(meant, meant) for label, meant in mapped.items()}
    wanted |= {label: meant for label, meant in values.items() if label not in mapped.values()}
    setting = setting_text("values", {label_text(label): label_text(meant) for label, meant in wanted.items()})
    mapping = f"put {setting} under [{rater_section(who)}] in {CONFIG_NAME}"
    if is_mended:
        return (
            f"{opening} Neither uses the other's, so {who}'s are read as {peer}'s. To confirm that, {mapping}. "
            "If they are different things, declare each under [structures] there."
        )
    return (
        f"{opening} They are read as different structures, which lowers the agreement and mixes them up in a fusion. "
        f"If the same things are meant, {mapping}, or give one structure both values under [structures]."
    )
