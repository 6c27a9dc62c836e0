"""Label maps among files that each hold one structure."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

from raterseg.core.arrays import Array
from raterseg.core.sources import PICTURE_SUFFIXES, Computed, UnreadableError
from raterseg.data.manifest import Row
from raterseg.data.masks.survey import survey_mask
from raterseg.data.meaning.matches import MOST_CLASSES
from raterseg.discovery.layout import Layout
from raterseg.io.pictures.labels import label_text, read_labels

_FILES_TRIED = 3


def split_label_maps(layout: Layout) -> None:
    """Where the files of `regions` have the values 1 and 2, they hold the structures `regions-1` and `regions-2`."""
    files = defaultdict(list)
    for row in () if layout.config.structures or layout.config.instances else layout.rows:
        if row.structure and isinstance(row.mask, Path) and row.mask.name.lower().endswith(PICTURE_SUFFIXES):
            files[row.structure].append(row.mask)
    maps = {}
    for structure, paths in files.items():
        if any(len(_values(path)) > 1 for path in paths[:: len(paths) // _FILES_TRIED + 1]):
            found = list(map(_values, paths))
            # Numbered objects are no classes: each file has another number of them.
            if 2 * found.count(values := set[int]().union(*found)) > len(found) and len(values) <= MOST_CLASSES:
                maps[structure] = sorted(values)
    if maps:
        layout.rows = [new for row in layout.rows for new in _by_value(row, maps.get(row.structure or "", []))]


def _values(path: Path) -> set[int]:
    try:
        return set(survey_mask(path, True, ())[0].classes) - {0}
    except UnreadableError:  # reported with the other files
        return set()


def _by_value(row: Row, values: list[int]) -> list[Row]:
    if not (values and isinstance(file := row.mask, Path)):
        return [row]
    names = {value: f"{row.structure}-{str(label_text(value)).lstrip('#')}" for value in values}
    return [
        replace(
            row,
            mask=Computed(file, partial(_pixels_of, file, value)),
            mask_name=f"{row.mask_name}#{name}",
            structure=name,
        )
        for value, name in names.items()
    ]


def _pixels_of(path: Path, value: int) -> Array:
    return read_labels(path).labels == value
