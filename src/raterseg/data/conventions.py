"""Settling, for a whole data set, what the labels in its masks mean."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, permutations

import numpy as np

from raterseg.data.config import CONFIG_NAME, DatasetConfig
from raterseg.data.dataset import Dataset
from raterseg.data.manifest import Row
from raterseg.data.masks import MaskReader
from raterseg.data.structures import Structures
from raterseg.data.survey import MaskFacts
from raterseg.errors import RatersegError, counted, listed, some, unknown, warn
from raterseg.io import antialiasing
from raterseg.io.labels import is_colour, label_text, to_rgb

Surveyed = Sequence[tuple[Row, MaskFacts]]

_ON_LABELS = {1, 255, 65535}
_MOST_DISCOVERED = 32
_NEARLY_ALL = 0.8


def declared_labels(config: DatasetConfig) -> tuple[int, ...]:
    labels = {label for labels in config.structures.values() for label in labels}
    return tuple(sorted(labels | set(config.background))) if labels else ()


def choose_reader(origin: str, masks: Surveyed, config: DatasetConfig) -> MaskReader:
    maps = [(row, facts) for row, facts in masks if row.structure is None]
    layers = [(row, facts) for row, facts in masks if row.structure is not None]
    declared = declared_labels(config)
    plain = config.background == (0,)
    binary_maps = (
        plain
        and len(config.structures) <= 1
        and set(declared) <= {0, *_ON_LABELS}
        and all(facts.on_off for _, facts in maps)
    )
    binary_layers = plain and all(
        facts.on_off or (not declared and len(set(facts.classes) - {0}) == 1) for _, facts in layers
    )
    if config.structures:
        structures = Structures(tuple(config.structures), tuple(config.structures.values()), config.background)
    elif layers:
        structures = _from_column(origin, maps, layers, binary_layers)
    elif binary_maps:
        structures = Structures(("foreground",), ((255,),))
    else:
        structures = _discovered(origin, maps, config.background)
    for row, _ in layers:
        if row.structure not in structures.names:
            raise RatersegError(f"{origin}, {row.where}: {unknown('structure', str(row.structure), structures.names)}")

    by_label = [*([] if binary_maps else maps), *([] if binary_layers else layers)]
    if by_label and config.soft:
        raise RatersegError(f"{origin}: soft masks hold one structure each. Name it in a `structure` column.")
    if by_label:
        _check_labels(origin, by_label, structures, config)
    check_polarity(origin, masks, config)
    _report_edges(masks, binary=not by_label)
    return MaskReader(
        structures, declared, binary_maps, binary_layers, bool(config.invert), config.apply_exif, config.soft
    )


def with_observed_relations(data: Dataset) -> Dataset:
    """Where each structure has its own files, find the pairs that one hand always keeps nested or apart."""
    count = len(data.structures)
    if count == 1 or data.structures.labels:
        return data
    together, meets, leaves = (np.zeros((count, count), bool) for _ in range(3))
    for case in data.cases:
        masks = data.read_masks(case)
        drawn = Counter((mask.rater, mask.structure) for mask in case.annotations)
        # Of repeats, or of several unnamed masks, nobody knows which belong together.
        sole = [
            (mask.rater, mask.structure or 0, masks[index, mask.structure or 0])
            for index, mask in enumerate(case.annotations)
            if drawn[mask.rater, mask.structure] == 1
        ]
        for (rater, first, a), (other, second, b) in permutations(sole, 2):
            if rater == other and a.any():
                together[first, second] |= b.any()
                meets[first, second] |= (a & b).any()
                leaves[first, second] |= (a & ~b).any()
    structures = replace(
        data.structures,
        nested=tuple(pair for pair in permutations(range(count), 2) if together[pair] and not leaves[pair]),
        exclusive=tuple(pair for pair in combinations(range(count), 2) if together[pair] and not meets[pair]),
    )
    return replace(data, reader=replace(data.reader, structures=structures))


def _from_column(origin: str, maps: Surveyed, layers: Surveyed, binary: bool) -> Structures:
    declare = f"declare each structure's values under [structures] in {CONFIG_NAME}"
    if maps:
        raise RatersegError(
            f"{origin}, {maps[0][0].where}: the structure is blank, though other rows name one. "
            f"Fill it in, or {declare}."
        )
    if not binary:
        row = max(layers, key=lambda layer: len(layer[1].classes))[0]
        raise RatersegError(
            f"{origin}, {row.where}: {row.mask_name} is for the structure '{row.structure}' but is not just on "
            f"and off. Make it so, or {declare}."
        )
    return Structures(tuple(dict.fromkeys(str(row.structure) for row, _ in layers)))


def _discovered(origin: str, masks: Surveyed, background: tuple[int, ...]) -> Structures:
    labels = sorted({label for _, facts in masks for label in facts.classes} - set(background))
    if not 0 < len(labels) <= _MOST_DISCOVERED:
        raise RatersegError(
            f"{origin}: the masks hold {counted(len(labels), 'value')} besides the background. "
            f"Say which belong to which structure under [structures] in {CONFIG_NAME}."
        )
    names = [f"{'colour' if is_colour(label) else 'value'}-{str(label_text(label)).lstrip('#')}" for label in labels]
    return Structures(tuple(names), tuple((label,) for label in labels), background)


def _check_labels(origin: str, masks: Surveyed, structures: Structures, config: DatasetConfig) -> None:
    if config.invert:
        raise RatersegError(
            f"{origin}: `invert` is for masks that are just on and off, and these have several values. "
            f"Name the background's value instead: `background = [255]` under [masks] in {CONFIG_NAME}."
        )
    allowed = structures.all_labels
    problems = [
        f"{row.where}: {row.mask_name} has the value {some(map(label_text, sorted(strays)))}"
        for row, facts in masks
        if (strays := set(facts.classes) - set(allowed))
    ]
    if problems:
        raise listed(
            f"{origin}: values that {CONFIG_NAME} does not declare are in {counted(len(problems), 'mask')}.",
            problems,
            "Add each value to a structure, or to `background = [0, ...]` under [masks].",
        )
    lossy = [row for row, facts in masks if facts.lossy]
    if lossy and any(antialiasing.near_any(to_rgb(np.array([a])), [b])[0] for a, b in combinations(allowed, 2)):
        raise RatersegError(
            f"{origin}, {lossy[0].where}: {lossy[0].mask_name} is a JPEG, which cannot keep the values "
            f"{some(map(label_text, allowed), 6)} apart. Export the masks as PNG."
        )


def check_polarity(origin: str, masks: Surveyed, config: DatasetConfig) -> None:
    if config.invert is not None:
        return
    binary = all(facts.on_off for _, facts in masks)
    drawn = [(row, facts) for row, facts in masks if facts.lossy or len(facts.classes) > 1]
    framed = [(row, facts) for row, facts in drawn if facts.border not in (None, *config.background)]
    if not framed:
        return
    example, facts = framed[0]
    if len(framed) >= _NEARLY_ALL * len(drawn):
        setting = "invert = true" if binary else f"background = [{label_text(facts.border or 0)!r}]"
        fix = f"{'give --invert-masks, or ' if binary else ''}put `{setting}` under [masks] in {CONFIG_NAME}"
        raise RatersegError(
            f"{origin}: the border is foreground in {len(framed):,} of {counted(len(drawn), 'mask')} (such as "
            f"{example.mask_name}), so they look like dark objects on white. If so, {fix}. "
            "If they are right as they are, put `invert = false` there."
        )
    warn(
        f"The whole border is foreground in {counted(len(framed), 'mask')} "
        f"({some(row.mask_name for row, _ in framed)}). Check that they are not inverted."
    )


def _report_edges(masks: Surveyed, binary: bool) -> None:
    treatment = "cut at mid-range" if binary else "snapped to the nearest class"
    if lossy := sum(facts.lossy for _, facts in masks):
        warn(f"{counted(lossy, 'JPEG mask')} {'was' if lossy == 1 else 'were'} {treatment}.")
    if blended := [row.mask_name for row, facts in masks if facts.blended]:
        warn(
            f"Anti-aliased edges or stray pixels in {counted(len(blended), 'mask')} ({some(blended)}) were "
            f"{treatment}. If a thin line there is a class of its own, declare its value in {CONFIG_NAME}."
        )
