"""Only an opinion is a mask: what a rater was never asked for is absent, and does not vote "nothing here"."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from raterseg.core.errors import RatersegError, counted, some, unknown, warn
from raterseg.core.names import folded
from raterseg.data.config import CONFIG_NAME, DatasetConfig, rater_section, setting_text
from raterseg.data.dataset import Dataset
from raterseg.data.manifest import Row
from raterseg.data.masks.reader import MaskReader
from raterseg.data.masks.survey import MaskFacts, Surveyed
from raterseg.data.meaning.named_values import ValueNames
from raterseg.io.pictures.labels import label_text

_SHOWN = 6
_IMAGES_COMPARED = 3
_SAME_DICE = 0.5
_BY_CHANCE = 0.01
_UNNAMED = ("value-", "colour-")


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
    cases = some((f"{some(missing)} by {rater}" for rater, missing in unlisted.items()), _SHOWN)
    return absent, [
        f"Not in a rater's lists of names, so taken as not drawn: {cases}. If the rater looked for it and found none, "
        f"put `not_drawn = []` under [{rater_section(next(iter(unlisted)))}] in {CONFIG_NAME}."
    ]


def unused_structure_notes(
    masks: Surveyed, reader: MaskReader, absent: dict[str | None, frozenset[int]], config: DatasetConfig
) -> list[str]:
    """Where a rater never marks a structure that others mark, absent and empty look alike."""
    names = reader.structures.names
    if reader.soft:
        return []
    telling = _telling_labels(reader)
    marked: dict[int, set[object]] = defaultdict(set)
    blank: dict[tuple[str | None, int], set[object]] = defaultdict(set)
    ever = set()
    for row, facts in masks:
        for structure in [names.index(row.structure)] if row.structure else set(range(len(names))) - absent[row.rater]:
            if _marks(row, facts, reader, telling[structure] if telling else set()):
                ever.add((row.rater, structure))
                marked[structure] |= set() if facts.lossy else {row.case_key}
            else:
                blank[row.rater, structure].add(row.case_key)
    images = len({row.case_key for row, _ in masks})
    never = {
        (rater, k): evidence
        for (rater, k), cases in blank.items()
        if rater and (rater, k) not in ever and config.of_rater(rater).not_drawn is None
        if (evidence := _evidence(cases, marked[k], images, len(names)))
    }
    if not never:
        return []
    first = next(iter(never))[0]
    is_by_value = telling and not (reader.binary_maps and reader.binary_layers)
    values = [f" (value {some(map(label_text, sorted(labels)))})" for labels in telling]
    cases = [
        f"{rater} never draws {names[k]}{values[k] if is_by_value and not names[k].startswith(_UNNAMED) else ''}, {why}"
        for (rater, k), why in never.items()
    ]
    setting = setting_text("not_drawn", [names[k] for rater, k in never if rater == first])
    return [
        f"{_first_few(cases)}. That counts as an opinion that it is not there, so fusion can erase it. If a "
        f"rater was not asked to draw it, put {setting} under [{rater_section(first)}] in {CONFIG_NAME}; "
        "`not_drawn = []` says that the rater was."
    ]


def _evidence(blank: set[object], marked: set[object], images: int, structures: int) -> str | None:
    """Why it looks as if a rater was never asked, given the images that the rater left blank and that others marked."""
    # Of the only structure, one empty mask is an ordinary opinion.
    if (shared := len(blank & marked)) > (structures == 1):
        return f"which others draw on {counted(shared, 'shared image')}"
    elsewhere = images - len(blank)
    if elsewhere and (1 - len(marked - blank) / (elsewhere + 1)) ** len(blank) < _BY_CHANCE:
        return f"which others draw on {len(marked - blank):,} of their {counted(elsewhere, 'image')}"
    return None


def spelling_notes(data: Dataset) -> list[str]:
    """Two named structures that no rater has both of, on the same pixels, may be one under two spellings."""
    names, raters = data.structures.names, defaultdict(set)
    for mask in data.annotations:
        raters[mask.structure].add(mask.rater)
    named = [structure for structure, found in raters.items() if structure is not None and None not in found]
    apart = {
        (first, second) for first, second in combinations(sorted(named), 2) if raters[first].isdisjoint(raters[second])
    }
    alike = list(dict.fromkeys(_on_same_pixels(data, apart))) if apart else []
    if not alike:
        return []
    pairs = (
        f"{names[a]} by {some(sorted(map(str, raters[a])))} and {names[b]} by {some(sorted(map(str, raters[b])))}"
        for a, b in alike
    )
    return [
        f"These lie on the same pixels under different names, and are not compared: {_first_few(list(pairs))}. "
        f"If they are the same structure, put {setting_text(names[alike[0][0]], [names[alike[0][1]]])} under "
        f"[spellings] in {CONFIG_NAME}."
    ]


def _on_same_pixels(data: Dataset, pairs: set[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    tried: Counter[tuple[int, int]] = Counter()
    for case in data.cases:
        present = sorted({mask.structure for mask in case.annotations if mask.structure is not None})
        wanted = [pair for pair in combinations(present, 2) if pair in pairs and tried[pair] < _IMAGES_COMPARED]
        tried.update(wanted)
        crops = {
            drawn.structure: drawn.crops()[0]
            for drawn in data.structure_masks(case, {k for pair in wanted for k in pair})
        }
        areas = {structure: crop.overlap(crop) for structure, crop in crops.items()}
        yield from ((a, b) for a, b in wanted if 2 * crops[a].overlap(crops[b]) > _SAME_DICE * (areas[a] + areas[b]))


def _first_few(clauses: list[str]) -> str:
    return "; ".join(clauses[:_SHOWN]) + f"; and {len(clauses) - _SHOWN:,} more" * (len(clauses) > _SHOWN)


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
