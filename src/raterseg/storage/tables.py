"""CSV files: read as people save them, written so that a spreadsheet runs nothing in them."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from raterseg.core.errors import RatersegError
from raterseg.storage.output import write_bytes
from raterseg.storage.text import read_text

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060"))


@dataclass(frozen=True)
class CsvFile:
    header: list[str]
    rows: list[tuple[int, list[str]]]
    """Each row's line number, and as many cells as the header has."""
    overlong: list[str] = field(default_factory=list)
    """What is wrong with each line that has too many cells, if the caller deals with them."""


def read_table(path: Path, is_header: Callable[[list[str]], bool], expected: str, strict: bool = True) -> CsvFile:
    """Read the table under the first line that `is_header` accepts, whatever the delimiter."""
    lines = read_text(path).split("\n")
    for number, line in enumerate(lines[:_LINES_ABOVE_HEADER]):
        for delimiter in _DELIMITERS:
            header = _cells(next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), []))
            if is_header(header):
                table = _table(path, lines, number + 1, delimiter, header)
                if strict and table.overlong:
                    raise RatersegError(f"{path}, {table.overlong[0]}.")
                return table
    first = next((line.strip() for line in lines if line.strip()), "")
    found = f"Its first line is '{first[:80]}'." if first else "The file is empty."
    raise RatersegError(f"{path}: no header line with {expected}. {found} Add or rename the header.")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([_written(name) for name in header])
    writer.writerows([_written(cell) for cell in row] for row in rows)
    content = text.getvalue()
    # Excel takes a file for UTF-8 only if it starts with a byte-order mark.
    write_bytes(path, content.encode("ascii" if content.isascii() else "utf-8-sig"))


def write_records(path: Path, records: Sequence[Mapping[str, object]]) -> None:
    """A column for each key that any record has."""
    header = list(dict.fromkeys(key for record in records for key in record))
    write_table(path, header, ([record.get(key, "") for key in header] for record in records))


def _table(path: Path, lines: list[str], start: int, delimiter: str, header: list[str]) -> CsvFile:
    reader = csv.reader((line + "\n" for line in lines[start:]), delimiter=delimiter, skipinitialspace=True)
    table, number = CsvFile(header, []), start + 1
    try:
        for raw in reader:
            cells = _cells(raw)
            if _swallowed_rows(raw, delimiter, len(header)):
                raise RatersegError(f"{path}, line {number}: a quotation mark is never closed. Remove or close it.")
            is_comment = bool(cells) and cells[0].startswith("#") and not any(cells[1:])
            if any(cells) and not is_comment and cells != header:
                if any(cells[len(header) :]):
                    table.overlong.append(
                        f"line {number}: {len(cells)} cells under a header of {len(header)}. "
                        f"Put quotation marks around a cell that holds '{delimiter}'"
                    )
                else:
                    table.rows.append((number, (cells + [""] * len(header))[: len(header)]))
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise RatersegError(f"{path}, line {number}: {error}. Check its quotation marks.") from error
    return table


def _swallowed_rows(cells: list[str], delimiter: str, columns: int) -> bool:
    """Whether a cell runs over further lines that look like rows of the table."""
    return any(line.count(delimiter) >= columns - 1 for cell in cells for line in cell.split("\n")[1:])


def _cells(raw: list[str]) -> list[str]:
    cells = [(cell if cell.isascii() else cell.translate(_INVISIBLE).replace("\xa0", " ")).strip() for cell in raw]
    return [cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell for cell in cells]


def _written(cell: object) -> object:
    if isinstance(cell, str):
        return f"'{cell}" if _FORMULA.match(cell) else cell
    if isinstance(cell, float):
        return "" if math.isnan(cell) else f"{cell:.10g}" if abs(cell) >= 1e5 else f"{cell:.6g}"
    return cell
