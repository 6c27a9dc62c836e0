"""Tables as LaTeX, in which users' text stays text."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from raterseg.report.table import UNDEFINED, Best, Table

LATEX_NAME = "tables.tex"
_SPELT = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "±": r"$\pm$",
        "²": r"\textsuperscript{2}",
        "`": r"\textasciigrave{}",
    }
    # At the start of a row, the rule or the line break before it would take these for its argument.
    | {"[": "{[}", "*": "{*}"}
)
_LETTERS_ACROSS, _GAP = 88, 2.5
"""What fits an article's line on A4, if its type may shrink from 10 to 8 points."""
_MINUS = re.compile(r"(?<![\w-])-(?=\d)")
_SHRUNK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def latex(tables: Iterable[Table]) -> str:
    parts = (part for table in tables for part in _parts(table))
    return "\n\n".join([r"% Needs \usepackage{booktabs,graphicx}.", *map(_table, parts)]) + "\n"


def _parts(table: Table) -> Iterator[Table]:
    """A wide table's columns in several tables, each with its first column."""
    columns = list(zip(table.header, *table.rows, strict=True))
    widths = [_GAP + max(map(len, [*_heading_lines(column), *column[1:]])) for column in columns]
    count = math.ceil(sum(widths[1:]) / max(_LETTERS_ACROSS - widths[0], *widths))
    groups: list[list[int]] = [[0]]
    for index in range(1, len(columns)):
        used = sum(widths[each] for each in groups[-1])
        is_full = used + widths[index] > _LETTERS_ACROSS or used - widths[0] >= sum(widths[1:]) / count
        if is_full and len(groups[-1]) > 1:
            groups.append([0])
        groups[-1].append(index)
    for number, group in enumerate(groups):
        header, *rows = zip(*(columns[index] for index in group), strict=True)
        part = replace(table, header=header, rows=rows)
        yield replace(part, title=f"{table.title.removesuffix(', continued')}, continued", note="") if number else part


def _heading_lines(column: Sequence[str]) -> list[str]:
    width = max([10, *map(len, column[1:])])
    return textwrap.wrap(column[0], width, break_long_words=False, break_on_hyphens=False) or [""]


def _heading(column: Sequence[str]) -> str:
    lines = [_text(line) for line in _heading_lines(column)]
    return r"\shortstack[r]{" + r"\\".join(lines) + "}" if len(lines) > 1 else lines[0]


def _table(table: Table) -> str:
    lines = [
        r"\begin{table}[!htbp]",
        r"\centering",
        rf"\caption{{{_text(f'{table.title}. {table.note}')}}}",
        _SHRUNK_TO_FIT,
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        r"\toprule",
        _row(map(_heading, zip(table.header, *table.rows, strict=True))),
        r"\midrule",
        *(_row([_text(name), *map(_figure, cells)]) for name, *cells in table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _figure(cell: str) -> str:
    text = "--" if cell == UNDEFINED else _MINUS.sub("$-$", _text(cell))
    return rf"\textbf{{{text}}}" if isinstance(cell, Best) else text


def _text(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(printable.split()).translate(_SPELT).replace("--", "-{}-")
