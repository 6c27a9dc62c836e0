"""Pixels on which a mask gives no opinion: those with an ignored value, and those under a row for `__ignore__`."""

from collections.abc import Callable, Iterable, Sequence

from raterseg.core.sources import file_of
from raterseg.data.config import IGNORED, DatasetConfig
from raterseg.data.manifest import Row
from raterseg.data.masks.reading import Reading
from raterseg.data.masks.survey import MaskFacts, Surveyed
from raterseg.io.pictures.legends import Legend

_VOID = 255
"""The palette index that LabelMe and Pascal VOC give to ignored pixels, and that no list names."""


def split_ignored(
    masks: Surveyed, legend_of: Callable[[Row], Legend], config: DatasetConfig
) -> tuple[Surveyed, dict[Row, Reading]]:
    """The masks, with background in place of ignored values, and how to read the ignored pixels of each such row."""
    kept, regions = [], {}
    for row, facts in masks:
        if row.structure == IGNORED:
            regions[row] = facts.reading
            continue
        ignored = {*config.ignore, *_void(facts, legend_of(row))}
        cleared = facts.translated(dict.fromkeys(ignored, config.background[0]))
        if cleared is not facts:
            regions[row] = facts.translated({label: int(label in ignored) for label in facts.labels}).reading
        kept.append((row, cleared))
    return kept, regions


def ignoring_rows(pieces: Sequence[Row], rows: Iterable[Row]) -> list[Row]:
    """Of an image's rows for `__ignore__`, those of a mask's own file, or else its rater's files that hold no mask."""
    mask = pieces[0]
    theirs = [row for row in rows if (row.rater, row.attributes) == (mask.rater, mask.attributes)]
    others = {file_of(row.mask) for row in theirs if row.structure != IGNORED} - {file_of(row.mask) for row in pieces}
    return [row for row in theirs if row.structure == IGNORED and file_of(row.mask) not in others]


def _void(facts: MaskFacts, legend: Legend) -> list[int]:
    return [_VOID] if legend and _VOID not in legend and facts.palette and _VOID in facts.palette.looks else []
