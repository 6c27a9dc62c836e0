"""A table of text, which the terminal and the HTML page both show."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from raterseg.metrics.intervals import Estimate

_MOST_ROWS = 100
_FIRST_COLUMN = 14
UNDEFINED = "-"


class Best(str):
    """The best value of a column, which is set in bold."""


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    @property
    def least_width(self) -> int:
        """In letters, with the headings and first column wrapped, and each interval or ± under its value."""
        columns = list(zip(self.header, *self.rows, strict=True))[1:]
        parts = (
            [*heading.split(), *(part for cell in cells for part in re.split(" [(±]", cell))]
            for heading, *cells in columns
        )
        return _FIRST_COLUMN + sum(2 + max(map(len, column), default=0) for column in parts)

    def trimmed(self) -> "Table":
        """Without columns and rows that say nothing, and no longer than anyone would read."""
        rows = [row for row in self.rows if any(cell != UNDEFINED for cell in row[1:])]
        used = [index for index in range(len(self.header)) if any(row[index] != UNDEFINED for row in rows)]
        cut = f" The first {_MOST_ROWS} of {len(rows):,} rows; the JSON file has all." if len(rows) > _MOST_ROWS else ""
        kept = [[row[index] for index in used] for row in rows[:_MOST_ROWS]]
        return Table(self.title, [self.header[index] for index in used], kept, (self.note + cut).strip())


def number(value: float | Estimate, spec: str = ".3f") -> str:
    plain = value.value if isinstance(value, Estimate) else value
    return UNDEFINED if math.isnan(plain) else format(plain, spec)


def decimals(typical: float) -> str:
    """The format that shows three digits of a value of this size, and no exponent."""
    digits = 2 - math.floor(math.log10(abs(typical))) if typical and math.isfinite(typical) else 2
    return f"z,.{min(max(digits, 0), 6)}f"


def with_interval(estimate: Estimate, spec: str = ".3f") -> str:
    return UNDEFINED if math.isnan(estimate.value) else format(estimate, spec)


def worth_showing(tables: Sequence[Table]) -> list[Table]:
    return [table for table in map(Table.trimmed, tables) if table.rows]
