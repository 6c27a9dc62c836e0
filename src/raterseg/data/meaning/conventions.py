"""Settling, for a whole data set, what the labels in its masks mean."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from raterseg.core.errors import RatersegError, argument, counted, listed, some, unknown, warn
from raterseg.data.config import CONFIG_NAME, DatasetConfig
from raterseg.data.manifest import Row
from raterseg.data.masks.reader import MaskReader
from raterseg.data.masks.survey import Surveyed
from raterseg.data.meaning.instances import OBJECTS_OR_CLASSES
from raterseg.data.meaning.matches import MOST_CLASSES
from raterseg.data.questions import Question, ask
from raterseg.data.structures import Structures
from raterseg.io.pictures import antialiasing
from raterseg.io.pictures.labels import is_colour, label_text, to_rgb

_ON_LABELS = {1, 255, 65535}


class UnusableMasksError(RatersegError):
    """Some masks do not fit the meaning of the rest. The rest may be fine."""

    def __init__(self, heading: str, problems: Mapping[Row, str], fix: str) -> None:
        self.rows, lines = problems, [f"{row.where}: {row.mask_name} {why}" for row, why in problems.items()]
        super().__init__(str(listed(heading, lines, f"{fix} Or leave them out with {argument('skip_bad', True)}.")))


def choose_reader(origin: str, masks: Surveyed, config: DatasetConfig, names: Mapping[int, str]) -> MaskReader:
    """`names` are those that the files give their labels."""
    maps = [(row, facts) for row, facts in masks if row.structure is None]
    layers = [(row, facts) for row, facts in masks if row.structure is not None]
    declared = config.declared_labels
    plain = config.background == (0,)
    named = {names[label] for _, facts in maps for label in facts.classes if label in names}
    binary_maps = (
        plain
        and max(len(config.structures), len(named)) <= 1
        and set(declared) <= {0, *_ON_LABELS}
        and all(facts.on_off for _, facts in maps)
    )
    not_binary = [
        row for row, facts in layers if not (facts.on_off or (not declared and len(set(facts.classes) - {0}) == 1))
    ]
    binary_layers = plain and not not_binary
    if config.structures:
        structures = Structures(tuple(config.structures), tuple(config.structures.values()), config.background)
    elif layers:
        structures = _from_column(origin, maps, layers, not_binary if plain else [row for row, _ in layers])
    elif binary_maps:
        structures = Structures((next(iter(named), "foreground"),), ((255,),))
    else:
        structures = _discovered(origin, maps, config, names)
    if strays := {row: f"is for '{row.structure}'" for row, _ in layers if row.structure not in structures.names}:
        choice = unknown("structure", str(next(iter(strays)).structure), structures.names)
        fix = f"Add it under [structures] or [spellings] in {CONFIG_NAME}, or choose with `only` under [masks]."
        raise UnusableMasksError(f"{origin}: {choice}", strays, fix)

    by_label = [*([] if binary_maps else maps), *([] if binary_layers else layers)]
    if by_label and config.soft:
        raise RatersegError(f"{origin}: soft masks hold one structure each. Name it in a `structure` column.")
    if by_label:
        _check_labels(origin, by_label, structures, config)
    return MaskReader(
        structures,
        declared,
        binary_maps,
        binary_layers,
        bool(config.invert),
        config.apply_exif,
        config.soft,
        bool(config.fill),
    )


def with_chosen_structures(reader: MaskReader, config: DatasetConfig) -> MaskReader:
    """The labels of the structures that `only` leaves out become background."""
    structures = reader.structures
    kept = [index for index, name in enumerate(structures.names) if config.uses(name)]
    if len(kept) == len(structures):
        return reader
    labels = tuple(structures.labels[index] for index in kept)
    spare = sorted(set(structures.all_labels).difference(structures.background, *labels))
    names = tuple(structures.names[index] for index in kept)
    return replace(reader, structures=Structures(names, labels, (*structures.background, *spare)))


def shared_on_label(masks: Surveyed, reader: MaskReader) -> int:
    """The label for inside that results are written with: the masks' own if they have just one, and else 255."""
    # A DICOM segmentation's bits and a JPEG's greys are no values to keep.
    if reader.soft or any((row.segment and row.segment.kind == "dicom-seg") or facts.lossy for row, facts in masks):
        return 255
    used = {label for _, facts in masks for label in facts.classes} - set(reader.structures.background)
    if len(reader.structures) > 1:
        return 1 if used == {1} and reader.binary_layers else 255
    if len(used) == 1:
        return min(used)
    return reader.structures.labels[0][0] if reader.structures.labels and not reader.binary_maps else 255


def _from_column(origin: str, maps: Surveyed, layers: Surveyed, not_binary: list[Row]) -> Structures:
    declare = f"declare each structure's values under [structures] in {CONFIG_NAME}."
    if len(maps) > len({(row.case_key, row.mask_name) for row, _ in layers}):
        heading = f"{origin}: most masks name no structure, so those that do cannot be compared with them."
        problems = {row: f"is for '{row.structure}'" for row, _ in layers}
        raise UnusableMasksError(heading, problems, f"Save all masks alike, or {declare}")
    if maps:
        heading = f"{origin}: the structure is blank for {counted(len(maps), 'mask')}, though other rows name one."
        raise UnusableMasksError(heading, {row: "names no structure" for row, _ in maps}, f"Fill it in, or {declare}")
    if not_binary:
        problems = {row: f"is for the structure '{row.structure}' but is not just on and off" for row in not_binary}
        heading = f"{origin}: {counted(len(problems), 'mask')} cannot be used."
        fix = f"If its values number objects, put `instances = true` under [masks]. If not, make it so, or {declare}"
        raise UnusableMasksError(heading, problems, fix)
    return Structures(tuple(dict.fromkeys(str(row.structure) for row, _ in layers)))


def _discovered(origin: str, masks: Surveyed, config: DatasetConfig, names: Mapping[int, str]) -> Structures:
    background = config.background
    labels = sorted({label for _, facts in masks for label in facts.classes} - set(background))
    if not labels or (len(set(labels) - set(names)) > MOST_CLASSES and config.instances is None):
        crowded = {row: f"has {len(facts.classes):,}" for row, facts in masks if len(facts.classes) > MOST_CLASSES}
        crowded = crowded if len(crowded) < len(masks) else {}
        examples = f" ({some(f'{row.mask_name} {why}' for row, why in crowded.items())})" * bool(crowded)
        answers = OBJECTS_OR_CLASSES if labels else {}
        answers = answers | {"To name the structures": f"give their values under [structures] in {CONFIG_NAME}"}
        found = f"The masks hold {counted(len(labels), 'value')} besides the background{examples}."
        ask(origin, [Question(found, answers, crowded)])
    return Structures(
        tuple(names.get(label) or default_name(label) for label in labels),
        tuple((label,) for label in labels),
        background,
    )


def default_name(label: int) -> str:
    return f"{'colour' if is_colour(label) else 'value'}-{str(label_text(label)).lstrip('#')}"


def _check_labels(origin: str, masks: Surveyed, structures: Structures, config: DatasetConfig) -> None:
    if config.invert:
        several = {row: "has several values" for row, facts in masks if not facts.on_off}
        if 0 < 2 * len(several) < len(masks):
            heading = f"{origin}: `invert` is for masks that are just on and off, as most of these are."
            raise UnusableMasksError(heading, several, "Save the others so too.")
        raise RatersegError(
            f"{origin}: `invert` is for masks that are just on and off, and these have several values. "
            f"Name the background's value instead: `background = [255]` under [masks] in {CONFIG_NAME}."
        )
    allowed = structures.all_labels
    problems = {
        row: f"has the value {some(map(label_text, sorted(strays)))}"
        for row, facts in masks
        if (strays := set(facts.classes) - set(allowed))
    }
    if problems:
        raise UnusableMasksError(
            f"{origin}: values that {CONFIG_NAME} does not declare are in {counted(len(problems), 'mask')}.",
            problems,
            "Add each value to a structure, to `background = [0, ...]` under [masks], or to its rater's `values`.",
        )
    lossy = [row for row, facts in masks if facts.lossy and not facts.reading.values]
    if lossy and any(antialiasing.near_any(to_rgb(np.array([a])), [b])[0] for a, b in combinations(allowed, 2)):
        why = (
            f"is in a lossy format such as JPEG, which cannot keep the values {some(map(label_text, allowed), 6)} apart"
        )
        heading = f"{origin}: {counted(len(lossy), 'mask')} cannot be used."
        raise UnusableMasksError(heading, dict.fromkeys(lossy, why), "Export the masks as PNG.")


def report_edges(masks: Surveyed, reader: MaskReader) -> None:
    is_binary = all(reader.binary_layers if row.structure else reader.binary_maps for row, _ in masks)
    classes = [] if is_binary else reader.structures.all_labels
    treatment = "snapped to the nearest class" if classes else "cut at mid-range"
    if lossy := [row for row, facts in masks if facts.lossy]:
        kind = "JPEG" if all(row.mask_name.lower().endswith((".jpg", ".jpeg")) for row in lossy) else "lossy"
        warn(f"{counted(len(lossy), f'{kind} mask')} {'was' if len(lossy) == 1 else 'were'} {treatment}.")
    if blended := [row.mask_name for row, facts in masks if set(facts.blends) - set(classes)]:
        warn(
            f"Anti-aliased edges or stray pixels in {counted(len(blended), 'mask')} ({some(blended)}) were "
            f"{treatment}. If a thin line there is a class of its own, declare its value in {CONFIG_NAME}."
        )
