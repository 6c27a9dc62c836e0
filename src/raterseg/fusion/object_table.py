"""`objects.csv`: who marked each object that a fusion voted on, and what became of it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from raterseg.core.arrays import Mask
from raterseg.data.cases import Annotation, Case, rater_indices
from raterseg.data.dataset import Dataset
from raterseg.fusion.merging import FusedObjects
from raterseg.metrics.sizes import pixel_size, size_columns
from raterseg.storage.tables import write_table

OBJECTS_NAME = "objects.csv"


def who_marked(masks: Sequence[Annotation], found: Mask, marked: Mask) -> Iterator[tuple[str, ...]]:
    """For each object of `[N, L]`: who found it, who missed it, and who has it only as a part of a larger one."""
    names = np.array([mask.rater or mask.name for mask in masks], object)
    people = np.array(list(dict.fromkeys(names)), object)
    has_found, has_marked = (people[:, None] == names) @ found, (people[:, None] == names) @ marked
    for columns in zip(has_found.T, ~has_found.T, (has_found & ~has_marked).T, strict=True):
        yield tuple("; ".join(people[column]) for column in columns)


def object_rows(case: Case, structure: str, fused: FusedObjects) -> Iterator[list[object]]:
    """The kept objects first. One that was voted down has the mean size of its marks."""
    objects, raters, corner = fused.objects, np.array(rater_indices(fused.masks)), fused.numbers.box
    marked = objects.marks > 0
    members = np.unique(raters)[:, None] == raters
    votes, centres = (members @ marked).sum(axis=0), objects.centres + [span.start for span in corner]
    areas = np.bincount(fused.numbers.values.ravel())[fused.kept_as]
    sizes = np.where(fused.kept_as > 0, areas, objects.areas.sum(axis=0) / marked.sum(axis=0)) * pixel_size(case.grid)
    who = list(who_marked(fused.masks, objects.found, marked))
    for index in np.argsort(fused.kept_as == 0, kind="stable").tolist():
        number, place = int(fused.kept_as[index]) or "", (round(at) + 1 for at in centres[index].tolist())
        yield [structure, number, *place, float(sizes[index]), len(members), int(votes[index]), *who[index]]


def write_objects(folder: Path, data: Dataset, entries: Mapping[str, Any]) -> dict[str, int]:
    """`entries` are the journal's. Gives how many objects were kept and dropped."""
    grid = data.cases[0].grid
    place = ["slice", "row", "column"][-grid.dimensions :]
    header = ["image", "structure", "object", *place, size_columns(grid)[0], "raters", "votes"]
    rows = [[case.name, *row] for case in data.cases for row in entries[case.name]["objects"]]
    write_table(folder / OBJECTS_NAME, [*header, "found_by", "missed_by", "merged_by"], rows)
    kept = sum(bool(row[2]) for row in rows)
    return {"kept": kept, "dropped": len(rows) - kept}
