"""Rows that together are one mask, and rows that look as if they were."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

from raterseg.core.crops import Crop
from raterseg.core.errors import counted, some
from raterseg.core.sources import file_of
from raterseg.data.config import IGNORED, DatasetConfig
from raterseg.data.manifest import Row
from raterseg.data.masks.survey import MaskFacts
from raterseg.data.questions import Question


def with_spellings(rows: Sequence[Row], config: DatasetConfig) -> list[Row]:
    """Under the names that `[spellings]` gives. What one file holds under several spellings is pieces of one mask."""
    if not config.spellings:
        return list(rows)
    names = {row.structure: row.structure and config.structure_name(row.structure) for row in rows}
    places = [(row.case_key, row.rater, file_of(row.mask), names[row.structure]) for row in rows]
    spellings: dict[object, set[str | None]] = defaultdict(set)
    for row, place in zip(rows, places, strict=True):
        spellings[place].add(row.structure)
    return [
        replace(
            row,
            structure=names[row.structure],
            piece=f"{row.structure} {row.piece or ''}".strip() if len(spellings[place]) > 1 else row.piece,
        )
        for row, place in zip(rows, places, strict=True)
    ]


def whole_masks(rows: Iterable[Row]) -> list[list[Row]]:
    """One image's rows, by mask. A piece that occurs again starts the next mask."""
    masks: dict[object, list[Row]] = defaultdict(list)
    seen: Counter[object] = Counter()
    for row in rows:
        if row.piece is None:
            masks[row].append(row)
        else:
            owner = (row.rater, row.structure, *row.attributes.values())
            seen[owner, row.piece] += 1
            masks[owner, seen[owner, row.piece]].append(row)
    return list(masks.values())


def as_pieces(rows: Sequence[Row]) -> list[Row]:
    return [replace(row, piece=row.piece or row.mask_name) if row.rater else row for row in rows]


def repeats_apart(masks: Sequence[tuple[Row, MaskFacts, Crop]]) -> list[str | None]:
    """For each rater with several masks of one structure on the image: two that share no pixel, if there are any."""
    repeats = defaultdict(list)
    for row, facts, labels in masks:
        if row.rater and row.piece is None and row.structure != IGNORED:
            repeats[row.rater, row.structure, *row.attributes.values()].append(
                (row.mask_name, facts.border or 0, labels)
            )
    found = []
    for group in (group for group in repeats.values() if len(group) > 1):
        drawn = [(name, Crop(crop.values != outside, crop.box, crop.shape)) for name, outside, crop in group]
        if len(drawn := [(name, crop) for name, crop in drawn if crop.values.any()]) > 1:
            pairs = combinations(drawn, 2)
            found.append(
                next((f"{x} and {y}" for (x, a), (y, b) in pairs if a.shape == b.shape and not a.overlap(b)), None)
            )
    return found


def pieces_or_repeats(repeats: Sequence[str | None]) -> list[Question]:
    """A rater may well choose another object now and then, but not mostly."""
    if 2 * len(apart := list(filter(None, repeats))) <= len(repeats):
        return []
    return [
        Question(
            f"A rater has masks of one image that do not overlap, {counted(len(apart), 'time')} ({some(apart, 2)}).",
            {
                "If together they are one mask, such as two kidneys": {"masks": {"pieces": True}},
                "If each is a whole opinion": {"masks": {"pieces": False}},
            },
        )
    ]
