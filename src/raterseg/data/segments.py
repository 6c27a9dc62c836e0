"""A DICOM segmentation holds any number of segments. Each becomes a row of its own."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from raterseg.data.manifest import Row
from raterseg.errors import RatersegError, some, unknown, warn
from raterseg.io import dicom
from raterseg.io.names import first_spellings, folded
from raterseg.io.segmentations.segment import Selection
from raterseg.io.sources import PICTURE_SUFFIXES, VOLUME_SUFFIXES, UnreadableError, file_of


def with_segments(origin: str, rows: list[Row]) -> list[Row]:
    """A segment's label is its structure, since its number differs from file to file."""
    segments = {row: found for row in rows if (found := _segments(row))}
    is_one_structure = _labels_are_arbitrary({row: labels for row, labels in segments.items() if not row.structure})
    spellings = first_spellings(label for labels in segments.values() for label in labels.values())
    result = []
    for row in rows:
        labels = segments.get(row)
        if not labels:
            result.append(row)
            continue
        numbers = {folded(label): number for number, label in labels.items()}
        if len(numbers) < len(labels):
            raise RatersegError(f"{origin}, {row.where}: two segments of {row.mask_name} have one label. Rename one.")
        if len(labels) == 1 and (row.structure or is_one_structure):
            result.append(replace(row, segment=_selection(next(iter(labels)))))
        elif not row.structure:
            result += [
                replace(row, segment=_selection(number), structure=spellings[label]) for number, label in labels.items()
            ]
        elif folded(row.structure) in numbers:
            result.append(replace(row, segment=_selection(numbers[folded(row.structure)])))
        else:
            raise RatersegError(f"{origin}, {row.where}: {unknown('segment', row.structure, labels.values())}")
    return result


def _selection(number: int) -> Any:
    return Selection("dicom-seg", ((number, 1),))


def _segments(row: Row) -> dict[int, str]:
    if not isinstance(row.mask, Path) or row.mask.name.lower().endswith(PICTURE_SUFFIXES + VOLUME_SUFFIXES):
        return {}
    try:
        return dicom.read_header(row.mask).segments
    except UnreadableError:  # reported with the other files
        return {}


def _labels_are_arbitrary(segments: dict[Row, dict[int, str]]) -> bool:
    """Whether each file has one segment under a label of its own, such as an annotation's number."""
    labels = Counter(label for named in segments.values() for label in named.values())
    drawn = Counter((file_of(row.image), row.rater) for row in segments if row.rater)
    if len(labels) < 2 or not len(labels) == labels.total() == len(segments) or max(drawn.values(), default=1) > 1:
        return False
    warn(
        f"Each DICOM segmentation has one segment with a label of its own ({some(labels)}), so all are read as one "
        "structure. If they are not, give the manifest a `structure` column."
    )
    return True
