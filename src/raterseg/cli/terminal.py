"""Printing. Results go to standard output, all else to standard error, and no text is read as markup."""

import shlex
import sys
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.prompt import Confirm, Prompt
from rich.table import Table as RichTable
from rich.text import Text

from raterseg.core.errors import RatersegWarning
from raterseg.core.progress import console, printable

if TYPE_CHECKING:
    from raterseg.report.table import Table


def say(text: str = "", style: str = "") -> None:
    Console(soft_wrap=True).print(Text(printable(text), style))


def conclude(
    answer: Iterable[str], files: str = "", next_step: Sequence[object] = (), tables: Iterable["Table"] = ()
) -> None:
    """How every command ends: its answer, where its files are, and the arguments of a command to run next.

    The `tables`, which `--verbose` asks for, come before, so that the answer is what stays on the screen.
    """
    for table in tables:
        _show_table(table)
        say()
    for line in answer:
        say(line)
    if files or next_step:
        say()
    if files:
        say(files)
    if next_step:
        say(f"Next: {shlex.join(['raterseg', *map(str, next_step)])}", "bold")


def complain(level: str, text: str) -> None:
    console().print(Text.assemble((f"{level}: ", "bold red" if level == "Error" else "bold yellow"), printable(text)))


def can_ask() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


def choose(heading: str, options: Sequence[str]) -> int | None:
    """The index of the one that the user picks. None if they pick none."""
    for line in (heading, *(f"  {number}. {option}" for number, option in enumerate(options, start=1))):
        console().print(Text(printable(line)))
    numbers = [str(number) for number in range(1, len(options) + 1)]
    with suppress(EOFError, ValueError):
        return numbers.index(
            Prompt.ask("Which is meant?", console=console(), choices=[*numbers, "none"], default="none")
        )
    return None


def confirm(question: str) -> bool:
    with suppress(EOFError):
        return Confirm.ask(Text(printable(question)), console=console(), default=False)
    return False


def show_warnings_plainly() -> None:
    """Ours as one line each; other libraries' as Python prints them."""
    default = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *details: Any, **more: Any) -> None:
        if issubclass(category, RatersegWarning):
            complain("Warning", str(message))
        else:
            default(message, category, *details, **more)

    warnings.showwarning = show
    warnings.filterwarnings("ignore", module="pydicom")  # about tags that nothing here reads


def hide_warnings() -> None:
    warnings.simplefilter("ignore", RatersegWarning)


def _show_table(table: "Table") -> None:
    from raterseg.report.table import Best

    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for index, heading in enumerate(table.header):
        grid.add_column(Text(printable(heading)), justify="right" if index else "left")
    for row in table.rows:
        grid.add_row(*(Text(printable(cell), "bold" * isinstance(cell, Best)) for cell in row))
    say(table.title, "bold")
    # Wide enough for any table: a figure cut short to fit would be misread.
    Console(width=1000).print(grid)
    if table.note:
        Console().print(Text(printable(table.note), "dim"))
