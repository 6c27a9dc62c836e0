"""The manifest: a table with one row per mask."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from raterseg.core.channels import checked_names
from raterseg.core.errors import RatersegError, counted, listed, some, warn
from raterseg.core.names import PathFinder, folded, without_folders
from raterseg.core.sources import SUFFIXES, NoImage, Source, bare_case, files_of
from raterseg.io.channel_files import ChannelFiles
from raterseg.io.segmentations.segment import Selection
from raterseg.storage.tables import CsvFile, read_table, write_table

MANIFEST_NAME = "manifest.csv"
_COLUMNS = {
    "image": ("images", "img", "imagepath", "imagefile", "imagefilename", "imagename"),
    "mask": ("masks", "maskpath", "maskfile", "maskfilename", "maskname", "segmentation", "label"),
    "rater": ("raters", "raterid", "ratername", "annotator", "annotatorid", "reader", "observer", "expert"),
    "split": ("splits", "subset", "partition"),
    "group": ("groups", "groupid", "patient", "patientid", "subject", "subjectid"),
    "structure": ("structures",),
}
_CASE_COLUMNS = ("case", "caseid", "casename")
_CHANNEL_COLUMN = re.compile(r"(?:image|img)[\s_:.\-]+(\S.*)", re.IGNORECASE)
_SPLITS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "validate", "dev"),
    "test": ("test", "testing"),
}
SPLITS = tuple(_SPLITS)
_SPLIT_NAMES = {spelling: name for name, spellings in _SPLITS.items() for spelling in spellings}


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
    segment: Selection | None = None
    """What to read of a file that has several structures."""
    piece: str | None = None
    """Set where the file is one of several that together are a mask."""
    problem: str | None = None
    """Why it cannot be used, and the fix, where that is known without opening it."""

    @property
    def case_key(self) -> object:
        """Equal for the rows of one image."""
        return files_of(self.image) or id(self.image)


def find_manifest(location: Path) -> Path | None:
    """The manifest that `location` is or holds. None for a folder without one, and for a tool's export."""
    if location.is_dir():
        manifest = PathFinder(location).find(MANIFEST_NAME)
        return manifest if manifest.is_file() else None
    if not location.exists():
        raise RatersegError(f"{location}: no such file or folder. Give a folder of images and masks, or a manifest.")
    from raterseg.io.tools.exports import EXPORT_SUFFIXES  # with every tool's reader, which a manifest does not need

    return None if location.suffix.lower() in EXPORT_SUFFIXES else location


def write_manifest(path: Path, rows: Sequence[Mapping[str, str | None]]) -> None:
    """Without the columns that are blank throughout."""
    known = dict.fromkeys(column for row in rows for column in row)
    columns = [column for column in known if any(row.get(column) for row in rows)]
    write_table(path, columns, ([row.get(column) or "" for column in columns] for row in rows))


def path_text(file: Path, folder: Path) -> str:
    """How a manifest in `folder` names a file: relative where possible, so that both can move together."""
    try:
        return Path(os.path.relpath(file.parent.resolve(), folder.resolve()), file.name).as_posix()
    except ValueError:  # on another drive
        return file.as_posix()


def image_columns(image: Source, spelt: Callable[[Path], str]) -> dict[str, str | None]:
    """How a manifest names an image that `is_stored`."""
    if isinstance(image, ChannelFiles):
        return {f"image:{name}": spelt(file) for name, file in zip(image.names, image.files, strict=True)}
    return {"image": None if bare_case(image) else spelt(files_of(image)[0]), "case": bare_case(image)}


@dataclass(frozen=True)
class Manifest:
    rows: list[Row]
    broken: list[str]
    """What is wrong with each line that gives no row."""
    unmasked: list[str]
    """The images whose every row has a blank mask."""


def read_manifest(path: Path) -> list[Row]:
    manifest = open_manifest(path)
    if manifest.broken:
        raise unreadable_lines(path, manifest.broken)
    return manifest.rows


def unreadable_lines(path: Path, problems: Sequence[str], fix: str = "") -> RatersegError:
    return listed(f"{path}: {counted(len(problems), 'row')} cannot be read.", problems, fix)


def open_manifest(path: Path) -> Manifest:
    table = read_table(path, _is_header, "'image' and 'mask' (or, without images, 'case' and 'mask')", strict=False)
    columns = _columns(path, table)
    lines = [
        (line, {name: cell for name, cell in zip(columns, cells, strict=True) if name}) for line, cells in table.rows
    ]
    finder = PathFinder(path.absolute().parent)
    channels = _channel_columns(table, columns)
    images = (
        _channel_files(finder, channels, [values for _, values in lines])
        if channels
        else _images(path, finder, [values for _, values in lines])
    )
    shown = _shown_names([values["mask"] for _, values in lines], path.absolute().parent)
    rows: dict[tuple[object, ...], Row] = {}
    problems, absent, repeated = list(table.overlong), {}, []
    for (line, values), image in zip(lines, images, strict=True):
        name, mask, split = values.pop("image", ""), values.pop("mask"), values.pop("split", "")
        files = {channel: values.pop(column) for column, channel in channels.items()}
        name = name or next(iter(files.values()), "")
        rater, group, structure, piece = (
            values.pop(key, "") or None for key in ("rater", "group", "structure", "piece")
        )
        if "\0" in name + mask + "".join(files.values()):
            problems.append(f"line {line}: a path holds an invisible NUL character. Type it again")
        elif blank := [channel for channel, file in files.items() if not file]:
            problems.append(
                f"line {line}: no file is given for the channel {some(blank)}. Fill it in or delete the row"
            )
        elif image is None:
            problems.append(
                f"line {line}: no image is given. Fill it in, name a `case` that has none, or delete the row"
            )
        elif not mask and name and not name.lower().endswith(SUFFIXES):
            problems.append(f"line {line}: no mask is given. Fill it in or delete the row")
        elif split and not split_name(split):
            problems.append(f"line {line}: unknown split '{split}'. Use train, val or test")
        elif not mask:
            absent[line] = (image, bare_case(image) or without_folders(name))
        else:
            found, mask = finder.find(mask), shown.get(mask, mask)
            row = Row(
                f"line {line}", image, found, mask, rater, split_name(split), group, structure, values, piece=piece
            )
            if rows.setdefault((image, found, rater, row.split, group, structure, *values.values()), row) is not row:
                repeated.append(line)
    if not rows:
        raise (
            unreadable_lines(path, problems)
            if problems
            else RatersegError(f"{path}: lists no masks. Add a row for each mask under the header.")
        )
    if absent:
        warn(f"{path}: {counted(len(absent), 'row')} with a blank mask, taken as absent (line {some(absent)}).")
    if repeated:
        warn(f"{path}: {counted(len(repeated), 'repeated row')}, counted once (line {some(repeated)}).")
    _point_out_lookalikes(path, list(rows.values()))
    masked = {key[0] for key in rows}
    return Manifest(list(rows.values()), problems, [name for image, name in absent.values() if image not in masked])


def _shown_names(masks: Iterable[str], folder: Path) -> dict[str, str]:
    """Reports name masks, and get shared. So absolute paths start at the manifest, or at the last folder they share."""
    paths = {text: Path(text) for text in masks if os.path.isabs(text)}  # noqa: PTH117  (quicker than a Path each)
    outside = [path.parts[:-1] for path in paths.values() if not path.is_relative_to(folder)]
    start = max(len(os.path.commonprefix(outside)) - 1, 1)  # noqa: RUF071  (of parts, and across drives)
    return {
        text: "/".join(path.parts[len(folder.parts) if path.is_relative_to(folder) else start :])
        for text, path in paths.items()
    }


def _is_header(cells: Sequence[str]) -> bool:
    names = {column_name(cell) for cell in cells}
    has_channels = sum(bool(_CHANNEL_COLUMN.fullmatch(name)) for name in names) > 1
    has_cases = any(_squeezed(name) in _CASE_COLUMNS for name in names)
    return "mask" in names and ("image" in names or has_channels or has_cases)


def _channel_columns(table: CsvFile, columns: list[str]) -> dict[str, str]:
    """From columns such as `image:FLAIR` to their channels. Beside a `case`, `image_quality` is just an attribute."""
    found = {
        index: match[1]
        for index, heading in enumerate(table.header)
        if (match := _CHANNEL_COLUMN.fullmatch(heading.strip()))
    }
    has_files = any(cells[index].lower().endswith(SUFFIXES) for _, cells in table.rows for index in found)
    has_colons = all(":" in table.header[index] for index in found)
    has_cases = any(_squeezed(column) in _CASE_COLUMNS for column in columns)
    if "image" in columns or len(found) < 2 or (has_cases and not (has_files or has_colons)):
        return {}
    return dict(zip((columns[index] for index in found), checked_names(list(found.values())), strict=True))


def _channel_files(finder: PathFinder, channels: dict[str, str], lines: list[dict[str, str]]) -> list[ChannelFiles]:
    files = {name: finder.find(name) for name in {values[column] for values in lines for column in channels}}
    return [
        ChannelFiles(tuple(files[values[column]] for column in channels), tuple(channels.values())) for values in lines
    ]


def _images(path: Path, finder: PathFinder, lines: list[dict[str, str]]) -> list[Path | NoImage | None]:
    """Each line's image. A blank one is its case's, if the case's other lines name just one."""
    column = next((name for name in (lines[0] if lines else ()) if _squeezed(name) in _CASE_COLUMNS), "")
    files = {name: finder.find(name) for name in {values.get("image", "") for values in lines} if name}
    by_case: dict[str, set[Path]] = defaultdict(set)
    for values in lines:
        if case := values.get(column):
            by_case[case].update([files[values["image"]]] if values.get("image") else [])
    folder = path.absolute().parent
    implied = {
        case: next(iter(found), None) or NoImage(folder, case) for case, found in by_case.items() if len(found) < 2
    }
    return [files.get(values.get("image", "")) or implied.get(values.get(column, "")) for values in lines]


def column_name(heading: str) -> str:
    """`Annotator` gives `rater`; a heading with no meaning of its own is only lower-cased."""
    squeezed = _squeezed(heading)
    return next((name for name, others in _COLUMNS.items() if squeezed in (name, *others)), heading.strip().lower())


def split_name(text: str) -> str | None:
    return _SPLIT_NAMES.get(text.strip().lower())


def _squeezed(text: str) -> str:
    return re.sub(r"[\s_\-#.:*]", "", folded(text))


def _columns(path: Path, table: CsvFile) -> list[str]:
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
        if name in _COLUMNS or _CHANNEL_COLUMN.fullmatch(name):
            continue
        if meant := get_close_matches(name, set(_COLUMNS) - set(columns), 1, 0.79):
            raise RatersegError(
                f"{path}: the column '{name}' may be a slip for '{meant[0]}'. If so, rename it. If not, add an empty "
                f"column '{meant[0]}'."
            )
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
