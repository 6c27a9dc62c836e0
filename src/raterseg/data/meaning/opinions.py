"""Only an opinion is a mask: what a rater was never asked for is absent, and does not vote "nothing here"."""

import math
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence

from raterseg.core.errors import RatersegError, counted, some, unknown, warn
from raterseg.core.names import folded
from raterseg.data.config import CONFIG_NAME, DatasetConfig, rater_section
from raterseg.data.manifest import Row
from raterseg.data.masks.reader import MaskReader
from raterseg.data.masks.survey import MaskFacts, Surveyed
from raterseg.data.meaning.named_values import ValueNames
from raterseg.data.questions import Answers, Question, Settings, first_few

_BY_CHANCE = 0.01
_COMPLETE: Settings = {"masks": {"complete": True}}


def is_asked_for(row: Row, config: DatasetConfig) -> bool:
    """Whether `only` and the rater's `not_drawn` leave the row's structure in."""
    if row.structure is None:
        return True
    return config.uses(row.structure) and folded(row.structure) not in _declared(row.rater, config)


def check_settings(origin: str, rows: Sequence[Row], structures: Iterable[str], config: DatasetConfig) -> None:
    """A misspelt name would otherwise change nothing, and say nothing."""
    raters = dict.fromkeys(row.rater for row in rows if row.rater)
    names = dict.fromkeys([*structures, *(row.structure for row in rows if row.structure)])
    # Several manifests may share the file, and one may well lack a rater.
    if lacking := [rater for rater in config.raters if rater not in raters]:
        choice = unknown("rater", lacking[0], raters)
        warn(f"{CONFIG_NAME} has settings for {some(lacking)}, which are not used. {choice}")
    asked = [*config.only, *(name for rater in config.raters.values() for name in rater.not_drawn or ())]
    errors = [unknown("structure", name, names) for name in asked if folded(name) not in map(folded, names)]
    if errors:
        raise RatersegError(f"{origin}: in {CONFIG_NAME}: {errors[0]}")


def absent_structures(
    raters: Iterable[str | None], reader: MaskReader, value_names: ValueNames, config: DatasetConfig
) -> tuple[dict[str | None, frozenset[int]], list[str]]:
    """For each rater, the structures on which their label maps give no opinion."""
    names, absent = reader.structures.names, {}
    unlisted: dict[str, list[str]] = {}
    for rater in raters:
        lacking = _declared(rater, config)
        if rater and config.of_rater(rater).not_drawn is None and rater in value_names.offered:
            missing = [
                name for name in names if name in value_names.names.values() and name not in value_names.offered[rater]
            ]
            unlisted |= {rater: missing} if missing else {}
            lacking = set(map(folded, missing))
        absent[rater] = frozenset(index for index, name in enumerate(names) if folded(name) in lacking)
    if not unlisted:
        return absent, []
    cases = first_few([f"{some(missing)} by {rater}" for rater, missing in unlisted.items()])
    return absent, [
        f"Not in a rater's lists of names, so taken as not drawn: {cases}. If the rater looked for it and found none, "
        f"put `not_drawn = []` under [{rater_section(next(iter(unlisted)))}] in {CONFIG_NAME}."
    ]


def empty_or_absent(
    masks: Surveyed,
    reader: MaskReader,
    absent: dict[str | None, frozenset[int]],
    disputed: Container[Row],
    config: DatasetConfig,
) -> list[Question]:
    """Where a rater marks nothing and others do, the two look alike. `disputed` masks mark it as another class."""
    names = reader.structures.names
    raters = {row.rater for row, _ in masks if row.rater and config.of_rater(row.rater).not_drawn is None}
    if reader.soft or config.complete or config.empty_rois or not raters:
        return []
    telling = _telling_labels(reader)
    marked: dict[int, set[object]] = defaultdict(set)
    blank: dict[tuple[str | None, int], dict[object, Row]] = defaultdict(dict)
    drawn: dict[tuple[str | None, int], set[object]] = defaultdict(set)
    for row, facts in masks:
        for k in [names.index(row.structure)] if row.structure else set(range(len(names))) - absent[row.rater]:
            if _marks(row, facts, reader, telling[k] if telling else set()):
                drawn[row.rater, k].add(image := row.case_key)
                marked[k] |= set() if facts.lossy else {image}
            else:
                blank[row.rater, k][row.case_key] = row
    images = len({row.case_key for row, _ in masks})
    never = {}
    for (rater, k), rows in blank.items():
        # One empty file for the structure is an ordinary opinion, and so is one choice of another class.
        may_miss_one = len(names) == 1 or any(row.structure or row in disputed for row in rows.values())
        if rater in raters and (rater, k) not in drawn and (why := _never_asked(rows, marked[k], images, may_miss_one)):
            never[rater, k] = why
    if not never:
        return _stopped_early(masks, raters, drawn)
    not_drawn = {rater: {"not_drawn": [names[k] for who, k in never if who == rater]} for rater, _ in never}
    clauses = [f"{rater} never draws {names[k]}, {why}" for (rater, k), why in never.items()]
    answers: Answers = {"If that was not asked for": {"raters": not_drawn}, "If it was not there": _COMPLETE}
    return [Question(f"{first_few(clauses)}.", answers)]


def _never_asked(blank: Collection[object], marked: set[object], images: int, may_miss_one: bool) -> str | None:
    """Why it looks so, given the images that the rater left blank and those that others marked."""
    if (shared := len(marked.intersection(blank))) > may_miss_one:
        return f"which others draw on {counted(shared, 'shared image')}"
    elsewhere = images - len(blank)
    if elsewhere and (1 - (len(marked) - shared) / (elsewhere + 1)) ** len(blank) < _BY_CHANCE:
        return f"which others draw on {len(marked) - shared:,} of their {counted(elsewhere, 'image')}"
    return None


def _stopped_early(
    masks: Surveyed, raters: Container[str | None], drawn: dict[tuple[str | None, int], set[object]]
) -> list[Question]:
    """Tools write an empty mask for an image that nobody opened, so a rater who stops leaves a row of them."""
    marked: dict[str | None, set[object]] = defaultdict(set)
    for (rater, _), images in drawn.items():
        marked[rater] |= images
    by_anyone = set().union(*marked.values())
    listed: dict[str | None, dict[object, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row, _ in masks:
        listed[row.rater][row.case_key].append(row)
    doubtful, clauses = dict[Row, str](), []
    for rater, rows in listed.items():
        has_marks = [image in marked[rater] for image in rows if image in by_anyone]
        done, left = sum(has_marks), has_marks.count(False)
        if rater in raters and left > 1 and all(has_marks[:done]) and math.comb(done + left, left) > 1 / _BY_CHANCE:
            last = max(place for place, image in enumerate(rows) if image in marked[rater])
            empty = [row for image in list(rows)[last + 1 :] for row in rows[image]]
            doubtful |= dict.fromkeys(empty, "is empty, like all its rater's after it")
            clauses.append(f"{rater}'s masks are all empty from {empty[0].mask_name} on, where others mark {left:,}")
    answers: Answers = {"If those images were never opened": "delete their masks", "If nothing was found": _COMPLETE}
    return [Question(f"{first_few(clauses)}.", answers, doubtful)] if doubtful else []


def _declared(rater: str | None, config: DatasetConfig) -> set[str]:
    return set(map(folded, config.of_rater(rater).not_drawn or ()))


def _telling_labels(reader: MaskReader) -> list[set[int]]:
    """Each structure's labels, less those of the structures within it."""
    sets = list(map(set, reader.structures.labels))
    return [labels.difference(*(inner for inner in sets if inner < labels)) or labels for labels in sets]


def _marks(row: Row, facts: MaskFacts, reader: MaskReader, labels: set[int]) -> bool:
    if facts.lossy:
        return True
    if reader.binary_layers if row.structure else reader.binary_maps:
        return len(facts.classes) > 1 or any(facts.classes) != reader.invert
    return not labels.isdisjoint((*facts.classes, *facts.blends))
