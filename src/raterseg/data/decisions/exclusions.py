"""Leaving masks out: those that `--exclude` lists, and those that a review has excluded or replaced."""

import os
from collections import defaultdict
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from raterseg.core.errors import RatersegError, counted, listed, some, warn
from raterseg.core.names import PathFinder
from raterseg.core.sources import SUFFIXES, file_of
from raterseg.data.cases import Annotation, Case
from raterseg.data.dataset import Dataset
from raterseg.data.decisions.verdicts import with_decisions
from raterseg.data.manifest import column_name
from raterseg.storage.tables import read_table
from raterseg.storage.text import read_text

PathLike = str | os.PathLike[str]


def chosen_masks(data: Dataset, listing: PathLike | None, review: PathLike | None) -> Dataset:
    """Apply a review's decisions, and leave out the listed masks. The list may name masks that the review replaced."""
    # A review copies annotations, but not their readings.
    readings = {mask.reading for mask in _listed(data, Path(listing))} if listing is not None else set()
    decided = data if review is None else _with_reasons(data, with_decisions(data, review))
    if listing is None:
        return decided
    excluded = [mask for mask in decided.annotations if mask.reading in readings]
    if excluded and len(excluded) == len(decided.annotations):
        raise RatersegError(f"{listing}: lists every mask. Give only those to leave out, as an audit's redo.csv does.")
    result = decided.without(excluded, f"it is listed in {Path(listing).name}")
    emptied = [name for name in result.left_out if name not in decided.left_out]
    also = f" That leaves no mask on {counted(len(emptied), 'image')} ({some(emptied)})." if emptied else ""
    warn(f"Left out {counted(len(excluded), 'mask')} listed in {listing}.{also}")
    return result


def _with_reasons(before: Dataset, after: Dataset) -> Dataset:
    kept = {mask.reading for mask in after.annotations}
    settled = {case.name: mask for case in after.cases for mask in case.annotations if mask.settled}

    def reason(case: Case, mask: Annotation) -> str:
        structures = filter(mask.covers, range(len(before.structures)))
        if case.name in settled and all(map(settled[case.name].covers, structures)):
            return "the review settled on another mask in its place"
        return "it was excluded in the review"

    gone = [(case, mask) for case in before.cases for mask in case.annotations if mask.reading not in kept]
    return replace(after, unused=(*before.unused, *(before.unused_mask(*pair, reason(*pair)) for pair in gone)))


def _listed(data: Dataset, path: Path) -> set[Annotation]:
    """The masks in a CSV file's `mask` column, or in a plain list with one to a line."""
    location = (data.location or Path()).absolute()
    finder = PathFinder(location if location.is_dir() else location.parent)
    known: dict[object, list[tuple[Case, Annotation]]] = defaultdict(list)
    for case in data.cases:
        for mask in case.annotations:
            keys = {key for piece in mask.pieces for key in (piece.name, file_of(piece.source))}
            for key in {*keys, (case.name, Path(mask.name).name)}:  # a review's download names no folder above its data
                known[key].append((case, mask))
    excluded, problems = set(), []
    for line, entry in _entries(path, known):
        found = known.get(entry["mask"]) or known.get(finder.find(entry["mask"]), [])
        found = found or known.get((entry.get("image"), entry["mask"]), [])
        # One file can serve several rows of a manifest, such as a blank mask used for many images.
        found = [pair for pair in found if pair[0].name == entry.get("image")] or found
        found = [pair for pair in found if pair[1].rater == entry.get("rater")] or found
        found = [pair for pair in found if _structure(data, pair[1]) == entry.get("structure")] or found
        excluded |= {mask for _, mask in found}
        if not found:
            problems.append(f"line {line}: '{entry['mask']}'")
    if problems:
        raise listed(
            f"{path}: {counted(len(problems), 'line')} without a mask of the data set.",
            problems,
            "Spell each mask as the manifest does, or delete the line.",
        )
    return excluded


def _structure(data: Dataset, mask: Annotation) -> str:
    return "" if mask.structure is None else data.structures.names[mask.structure]


def _entries(path: Path, names: Container[object]) -> list[tuple[int, dict[str, str]]]:
    lines = [(number, line.strip().strip('"')) for number, line in enumerate(read_text(path).split("\n"), start=1)]
    lines = [(number, line) for number, line in lines if line and not line.startswith("#")]
    if not lines or lines[0][1].lower().endswith(SUFFIXES) or lines[0][1] in names:
        return [(number, {"mask": line}) for number, line in lines]
    table = read_table(path, lambda cells: "mask" in map(column_name, cells), "a column 'mask'")
    columns = [column_name(heading) for heading in table.header]
    return [(line, dict(zip(columns[::-1], cells[::-1], strict=True))) for line, cells in table.rows]
