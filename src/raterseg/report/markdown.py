"""Findings and tables as Markdown, in which users' text stays text."""

import re
from collections.abc import Iterable

from raterseg.report.table import Best, Table

_MARKUP = re.compile(r"[\\`*\[\]<>|&~#$!]|(?<!\w)_|_(?!\w)")


def markdown(title: str, headline: str, findings: Iterable[str], tables: Iterable[Table]) -> str:
    blocks = [f"# {title}", _text(headline), "\n".join(f"- {_text(finding)}" for finding in findings)]
    for table in tables:
        lines = [_row(table.header), "|---" + "|--:" * (len(table.header) - 1) + "|", *map(_row, table.rows)]
        blocks += [f"## {_text(table.title)}", "\n".join(lines), _text(table.note)]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _row(cells: Iterable[str]) -> str:
    texts = (f"**{_text(cell)}**" if isinstance(cell, Best) else _text(cell) for cell in cells)
    return f"| {' | '.join(texts)} |"


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
