"""Tables as LaTeX, in which users' text stays text."""

import re
from collections.abc import Iterable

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
_MINUS = re.compile(r"(?<![\w-])-(?=\d)")
_SHRUNK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def latex(tables: Iterable[Table]) -> str:
    return "\n\n".join([r"% Needs \usepackage{booktabs,graphicx}.", *map(_table, tables)]) + "\n"


def _table(table: Table) -> str:
    lines = [
        r"\begin{table}[!htbp]",
        r"\centering",
        rf"\caption{{{_text(f'{table.title}. {table.note}')}}}",
        _SHRUNK_TO_FIT,
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        r"\toprule",
        _row(map(_text, table.header)),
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
