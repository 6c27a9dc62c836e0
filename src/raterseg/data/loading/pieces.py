"""Rows that together are one mask, and rows that look as if they were."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

from raterseg.core.crops import Crop
from raterseg.core.errors import counted, some
from raterseg.core.sources import file_of
from raterseg.data.config import DatasetConfig
from raterseg.data.manifest import Row
from raterseg.data.masks.survey import MaskFacts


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


def disjoint_repeats(masks: Sequence[tuple[Row, MaskFacts, Crop]]) -> list[str]:
    """Among one image's masks, each rater's repeats that share no pixel."""
    repeats = defaultdict(list)
    for row, facts, labels in masks:
        if row.rater and row.piece is None:
            repeats[row.rater, row.structure].append((row.mask_name, facts.border or 0, labels))
    found = []
    for group in (group for group in repeats.values() if len(group) > 1):
        drawn = [(name, Crop(crop.values != outside, crop.box, crop.shape)) for name, outside, crop in group]
        pairs = combinations([(name, crop) for name, crop in drawn if crop.values.any()], 2)
        apart = (f"{one} and {other}" for (one, a), (other, b) in pairs if a.shape == b.shape and not a.overlap(b))
        found += [pair] if (pair := next(apart, None)) else []
    return found


def repeats_note(disjoint: Sequence[str]) -> str:
    return (
        f"A rater has masks of one image that do not overlap, {counted(len(disjoint), 'time')} ({some(disjoint, 2)}). "
        "They are read as repeats, each a whole opinion. If they are pieces of one mask, say so with a `piece` column "
        "in the manifest, or with {piece} in the pattern of `raterseg scan`."
    )
