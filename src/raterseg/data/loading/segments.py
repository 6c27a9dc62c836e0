"""A file that names its structures holds several masks. Each becomes a row of its own."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from raterseg.core.errors import RatersegError, some, unknown
from raterseg.core.names import first_spellings, folded, shown_path
from raterseg.data.config import CONFIG_NAME, DatasetConfig
from raterseg.data.loading.channels import background_channel, unequal_channels
from raterseg.data.loading.segment_files import on_its_image, open_segment_files
from raterseg.data.loading.segment_names import likely_pattern, split_name
from raterseg.data.manifest import Row
from raterseg.data.meaning.matches import SAME_DICE, Match
from raterseg.data.questions import Question, ask
from raterseg.data.words import structure_words, without_numbers
from raterseg.io.segmentations.channels import filling_channel
from raterseg.io.segmentations.segment import Contents, Segment, Selection

_SLICERS_NAME = "Segment_0"


@dataclass(frozen=True)
class _Drawn:
    segment: Segment
    structure: str | None
    rater: str | None
    """The one in its name."""


def with_segments(rows: Sequence[Row], config: DatasetConfig) -> tuple[list[Row], list[str]]:
    """The rows, and notes on how they were read. A name says what a segment is, since numbers differ between files."""
    rows, files, notes = open_segment_files(rows)
    has_plain = any(not (row in files or row.structure or row.problem) for row in rows)
    if _are_label_maps(files, has_plain, config):
        files = {row: contents for row, contents in files.items() if contents.kind != "seg.nrrd"}
        has_plain = any(not (row in files or row.structure or row.problem) for row in rows)
    if not files:
        return rows, notes
    drawn = _named(rows, files, config)
    notes += _drop_background(drawn, files, config)
    chosen = {row: found for row, found in drawn.items() if not row.structure}
    names = list(dict.fromkeys(str(item.structure) for found in chosen.values() for item in found))
    is_one = len(names) > 1 and _are_arbitrary(names, chosen, files, config)
    if is_one:
        notes.append(
            f"Each file has one segment, and their names differ ({some(names)}), so all are read as one structure. "
            "If they are not, give the manifest a `structure` column."
        )
    elif is_one := has_plain and len(names) == 1 and len(config.structures) < 2 and config.uses(names[0]):
        notes.append(f"Some masks do not name their structure, so they are compared with the others' {names[0]}.")
    notes += _name_notes(drawn, config)
    if is_one:
        drawn |= {row: [replace(item, structure=None) for item in found] for row, found in chosen.items()}
    return _expanded(rows, files, drawn, config, notes), notes


def _are_label_maps(files: Mapping[Row, Contents], has_plain: bool, config: DatasetConfig) -> bool:
    """Whether the Slicer files are read by value, as their names cannot serve and agree with their values."""
    slicer = {row: contents.segments for row, contents in files.items() if contents.kind == "seg.nrrd"}
    segments = {(config.structure_name(item.name), item.value) for found in slicer.values() for item in found}
    pairs = {(folded(name), value) for name, value in segments}
    named = {(name, value) for name, value in pairs if without_numbers(name) != folded(_SLICERS_NAME)}
    values = dict(pairs)
    if None in values.values() or len(values) < len(pairs) or len({value for _, value in named}) < len(named):
        return False
    if declared := {folded(name): labels for name, labels in config.structures.items()}:
        is_contradicted = any(value not in declared.get(name, [value]) for name, value in pairs)
        return not (is_contradicted or config.only or set(values) <= set(declared))
    if any(row.structure for row in slicer) or len(slicer) < len(files):
        return False
    is_one_thing = len(set(values.values())) > 1 and all(len(found) < 2 for found in slicer.values())
    return has_plain or not (named or is_one_thing)


def _named(rows: Sequence[Row], files: Mapping[Row, Contents], config: DatasetConfig) -> dict[Row, list[_Drawn]]:
    """Each segment's structure and rater, in the spellings that the settings, the rows or the first file have."""
    raters = dict.fromkeys(row.rater for row in rows if row.rater)
    known = frozenset(raters)
    names = dict.fromkeys(segment.name for contents in files.values() for segment in contents.segments)
    parts = {name: split_name(name, config.segment_names, known) for name in names}
    meant = {name: config.structure_name(structure) for name, (structure, _) in parts.items()}
    structures = first_spellings([*config.structures, *(row.structure or "" for row in rows), *meant.values()])
    people = first_spellings([*raters, *(rater or "" for _, rater in parts.values())])
    return {
        row: [
            _Drawn(segment, structures[meant[segment.name]], people[parts[segment.name][1] or ""] or None)
            for segment in contents.segments
        ]
        for row, contents in files.items()
    }


def _drop_background(drawn: dict[Row, list[_Drawn]], files: Mapping[Row, Contents], config: DatasetConfig) -> list[str]:
    """Of files with a channel for each class."""
    rows = [row for row, contents in files.items() if contents.kind == "channels" and not row.structure]
    counts = {len(files[row].segments): row.mask_name for row in rows}
    if len(counts) > 1:
        ask(shown_path(next(iter(counts.values()))), unequal_channels(counts, config))
        return []
    filling = list(takewhile(bool, (filling_channel(files[row].path) for row in rows)))
    background, notes = background_channel(filling if len(filling) == len(rows) else [], config)
    drawn |= {row: [item for item in drawn[row] if item.segment.name != background] for row in rows}
    return notes


def _name_notes(drawn: Mapping[Row, list[_Drawn]], config: DatasetConfig) -> list[str]:
    if config.segment_names:
        if "{rater}" in config.segment_names and not any(item.rater for found in drawn.values() for item in found):
            names = dict.fromkeys(item.segment.name for found in drawn.values() for item in found)
            raise RatersegError(
                f"segment_names in {CONFIG_NAME} is '{config.segment_names}', which fits no name in the files "
                f"({some(names, 6)}). Mend or delete that line."
            )
        return []
    free = {row: found for row, found in drawn.items() if not row.structure}
    if item := next((item for found in free.values() for item in found if item.rater), None):
        return [
            f"Raters were found in the structures' names: {item.segment.name} is read as {item.structure} by "
            f'{item.rater}. If not, put `segment_names = "{{structure}}"` under [masks] in {CONFIG_NAME}.'
        ]
    return []


def raters_in_names(matches: Iterable[list[Match]], config: DatasetConfig) -> list[Question]:
    """Segments on the same pixels whose names differ only in a part that could be a rater, as `GTV_AB` and `GTV_CD`."""
    for image in () if config.segment_names else matches:
        rows = {region.row for match in image for region in match[:2] if region.row.segment}
        # A name that two files of an image have is no rater's.
        uses = Counter(row.structure for row in rows)
        for first, second, dice in image:
            names = [str(row.structure) for row in (first.row, second.row) if row in rows and uses[row.structure] == 1]
            if dice >= SAME_DICE and (guess := likely_pattern(names)):
                answers = {"If they are one structure by several raters": guess[0], "If not": "{structure}"}
                found = f"{' and '.join(names)} lie on the same pixels, in {first.row.mask_name}."
                return [Question(found, {when: {"masks": {"segment_names": how}} for when, how in answers.items()})]
    return []


def _are_arbitrary(
    names: list[str], drawn: Mapping[Row, list[_Drawn]], files: Mapping[Row, Contents], config: DatasetConfig
) -> bool:
    """Whether each file has one segment whose name says nothing, such as an annotation's number."""
    is_settled = config.only or config.segment_names or len(config.structures) > 1
    if is_settled or len({structure_words(name) for name in names} - {frozenset()}) > 1:
        return False
    per_rater = Counter((row.case_key, row.rater) for row in drawn if row.rater)
    if max(map(len, drawn.values())) > 1 or max(per_rater.values(), default=1) > 1:
        return False
    # Slicer's users type a name each time, so each may well keep to a name that is not the others'.
    return len(names) == len(drawn) or all(files[row].kind == "seg.nrrd" for row in drawn)


def _expanded(
    rows: Sequence[Row],
    files: Mapping[Row, Contents],
    drawn: Mapping[Row, list[_Drawn]],
    config: DatasetConfig,
    notes: list[str],
) -> list[Row]:
    everything = dict.fromkeys(item.structure for found in drawn.values() for item in found)
    uses, cells = Counter(contents.path for contents in files.values()), {row.structure for row in rows}
    result, blank = [], []
    for row in rows:
        if row not in files:
            result.append(row)
            continue
        contents, found = files[row], drawn[row]
        is_alone = uses[contents.path] == 1
        if not row.structure:
            masks = _by_owner(row, _of_rater(row, found, is_alone), found, config)
        elif picked := _of_rater(row, _of_structure(row.structure, found, config), False):
            masks = _by_owner(row, picked, found, config)
        elif is_alone and len(found) == 1 and (found[0].structure not in cells or contents.kind != "rtstruct"):
            masks = {(row.structure, row.rater): [found[0].segment]}
        elif found:
            choice = str(unknown("structure", row.structure, [item.segment.name for item in found])).rstrip(".")
            result.append(replace(row, problem=f"{choice}, or map its name under [spellings] in {CONFIG_NAME}"))
            continue
        if not found:
            # Slicer's file without any segment: where only one thing was asked for, it can only mean "none".
            asked = [row.structure] if row.structure else everything
            is_empty = contents.kind == "seg.nrrd" and (config.empty_rois or len(asked) == 1)
            masks = {(structure, row.rater): [] for structure in asked if is_empty}
            blank += [f"everything in {row.mask_name}"] * (not masks)
        for (structure, rater), segments in masks.items():
            if segments and all(segment.is_blank for segment in segments) and not config.empty_rois:
                blank += [f"{segments[0].name} in {row.mask_name}"] * config.uses(structure or "")
            else:
                selection = Selection(contents.kind, tuple(segment.number for segment in segments))
                result.append(on_its_image(replace(row, structure=structure, rater=rater, segment=selection), contents))
    if blank:
        fix = f"If it means that there is none, put `empty_rois = true` under [masks] in {CONFIG_NAME}."
        if not result:
            raise RatersegError(
                f"There is no mask, as nothing is drawn ({some(blank)}). Give files with contours. {fix}"
            )
        notes.append(f"Not drawn, so its rater has no vote there: {some(blank)}. {fix}")
    return result


def _of_structure(cell: str, found: Iterable[_Drawn], config: DatasetConfig) -> list[_Drawn]:
    wanted = folded(config.structure_name(cell))
    return [
        item for item in found if wanted == folded(str(item.structure)) or folded(cell) == folded(item.segment.name)
    ]


def _of_rater(row: Row, found: list[_Drawn], is_alone: bool) -> list[_Drawn]:
    """A row picks its rater's segments. Those that name nobody go with them if no other row could claim them."""
    if row.rater and any(item.rater == row.rater for item in found):
        return [item for item in found if item.rater == row.rater or (is_alone and not item.rater)]
    return [item for item in found if not (row.structure and item.rater)] or found


def _by_owner(
    row: Row, picked: list[_Drawn], found: list[_Drawn], config: DatasetConfig
) -> dict[tuple[str | None, str | None], list[Segment]]:
    """The segments of each mask, by its structure and rater. A declared structure includes those nested in it."""
    names_decide = len({item.rater for item in picked} - {None}) > 1 or not row.rater
    masks: dict[tuple[str | None, str | None], list[Segment]] = defaultdict(list)
    for item in picked:
        labels = set(config.structures.get(item.structure or "", ()))
        nested = [name for name, inner in config.structures.items() if set(inner) < labels]
        inside = [other.segment for other in found if other.structure in nested and other.rater == item.rater]
        masks[item.structure, (names_decide and item.rater) or row.rater] += [item.segment, *inside]
    return masks
