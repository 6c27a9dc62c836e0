"""The manifest: a table with one row per mask."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from raterseg.errors import RatersegError, counted, listed, some, warn
from raterseg.io.names import PathFinder, folded
from raterseg.io.sources import SUFFIXES, Source
from raterseg.io.tables import Table, read_table, write_table
from raterseg.io.tools.exports import EXPORT_SUFFIXES

MANIFEST_NAME = "manifest.csv"
_COLUMNS = {
    "image": ("images", "img", "imagepath", "imagefile", "imagefilename", "imagename"),
    "mask": ("masks", "maskpath", "maskfile", "maskfilename", "maskname", "segmentation", "label"),
    "rater": ("raters", "raterid", "ratername", "annotator", "annotatorid", "reader", "observer", "expert"),
    "split": ("splits", "subset", "partition"),
    "group": ("groups", "groupid", "patient", "patientid", "subject", "subjectid"),
    "structure": ("structures",),
}
_SPLITS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "validate", "dev"),
    "test": ("test", "testing"),
}


@dataclass(frozen=True, eq=False, slots=True)
class Row:
    """One mask, before any file has been opened."""

    where: str
    """Where the user finds it, such as `line 7`."""
    image: Source
    mask: Source
    mask_name: str
    rater: str | None = None
    split: str | None = None
    group: str | None = None
    structure: str | None = None
    attributes: Mapping[str, str] = field(default_factory=dict)
    segment: int | None = None
    """Its number, where the mask is a DICOM segmentation."""


def find_manifest(location: Path) -> Path | None:
    """The manifest that `location` is or holds. None for a folder without one, and for a tool's export."""
    if location.is_dir():
        manifest = PathFinder(location).find(MANIFEST_NAME)
        return manifest if manifest.is_file() else None
    if not location.exists():
        raise RatersegError(f"{location}: no such file or folder. Give a folder of images and masks, or a manifest.")
    return None if location.suffix.lower() in EXPORT_SUFFIXES else location


def write_manifest(path: Path, rows: Sequence[Mapping[str, str | None]]) -> None:
    """Without the columns that are blank throughout."""
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    write_table(path, columns, ([row[column] or "" for column in columns] for row in rows))


def path_text(file: Path, folder: Path) -> str:
    """How a manifest in `folder` names a file: relative where possible, so that both can move together."""
    try:
        return Path(os.path.relpath(file.parent.resolve(), folder.resolve()), file.name).as_posix()
    except ValueError:  # on another drive
        return file.as_posix()


def read_manifest(path: Path) -> list[Row]:
    table = read_table(
        path, lambda cells: {"image", "mask"} <= {column_name(cell) for cell in cells}, "'image' and 'mask'"
    )
    columns = _columns(path, table)
    finder = PathFinder(path.absolute().parent)
    images: dict[str, Path] = {}
    rows: dict[tuple[object, ...], Row] = {}
    problems, absent, repeated = [], [], []
    for line, cells in table.rows:
        values = {name: cell for name, cell in zip(columns, cells, strict=True) if name}
        image, mask, split = values.pop("image"), values.pop("mask"), values.pop("split", "")
        rater, group, structure = (values.pop(name, "") or None for name in ("rater", "group", "structure"))
        if not image or not (mask or image.lower().endswith(SUFFIXES)):
            problems.append(f"line {line}: no {'mask' if image else 'image'} is given. Fill it in or delete the row")
        elif split and not split_name(split):
            problems.append(f"line {line}: unknown split '{split}'. Use train, val or test")
        elif not mask:
            absent.append(line)
        else:
            if image not in images:
                images[image] = finder.find(image)
            row = Row(
                f"line {line}",
                images[image],
                finder.find(mask),
                mask,
                rater,
                split_name(split),
                group,
                structure,
                values,
            )
            key = (row.image, row.mask, rater, row.split, group, structure, *values.values())
            if rows.setdefault(key, row) is not row:
                repeated.append(line)
    if problems:
        raise listed(f"{path}: {counted(len(problems), 'row')} cannot be read.", problems)
    if not rows:
        raise RatersegError(f"{path}: lists no masks. Add a row for each mask under the header.")
    if absent:
        warn(f"{path}: {counted(len(absent), 'row')} with a blank mask, taken as absent (line {some(absent)}).")
    if repeated:
        warn(f"{path}: {counted(len(repeated), 'repeated row')}, counted once (line {some(repeated)}).")
    _point_out_lookalikes(path, list(rows.values()))
    return list(rows.values())


def column_name(heading: str) -> str:
    """`Annotator` gives `rater`; a heading with no meaning of its own is only lower-cased."""
    squeezed = _squeezed(heading)
    return next((name for name, others in _COLUMNS.items() if squeezed in (name, *others)), heading.strip().lower())


def split_name(text: str) -> str | None:
    return next((name for name, spellings in _SPLITS.items() if text.strip().lower() in spellings), None)


def _squeezed(text: str) -> str:
    return re.sub(r"[\s_\-#.:*]", "", folded(text))


def _columns(path: Path, table: Table) -> list[str]:
    exact = {_squeezed(heading) for heading in table.header} & set(_COLUMNS)
    # Beside a `rater` column, `annotator` is just another attribute.
    columns = [
        heading.lower() if column_name(heading) in exact - {_squeezed(heading)} else column_name(heading)
        for heading in table.header
    ]
    for index, name in enumerate(columns):
        if name and columns.index(name) != index:
            raise RatersegError(
                f"{path}: the columns '{table.header[columns.index(name)]}' and '{table.header[index]}' "
                f"both stand for '{name}'. Rename or delete one."
            )
        if name not in _COLUMNS and (meant := get_close_matches(name, set(_COLUMNS) - set(columns), 1, 0.79)):
            warn(f"{path}: the column '{name}' is read as an attribute. Rename it if it means '{meant[0]}'.")
    return columns


def _point_out_lookalikes(path: Path, rows: list[Row]) -> None:
    values: dict[str, Iterable[str | None]] = {
        "rater": (row.rater for row in rows),
        "group": (row.group for row in rows),
        "structure": (row.structure for row in rows),
        **{column: [row.attributes[column] for row in rows] for column in rows[0].attributes},
    }
    for column, names in values.items():
        spellings = defaultdict(list)
        for name in filter(None, dict.fromkeys(names)):
            spellings["".join(folded(name).split())].append(f"'{name}'")
        if alike := [" and ".join(found) for found in spellings.values() if len(found) > 1]:
            warn(
                f"{path}: in the column '{column}', {some(alike)} differ only in case or spacing, and are "
                "kept apart. If they are the same, spell them alike."
            )
