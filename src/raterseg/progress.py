"""Progress on standard error, and ordered work on several threads."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")


def console(verbose: bool = True) -> Console:
    """Markup is off because names and paths come from users."""
    return Console(stderr=True, quiet=not verbose, markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(text: str) -> str:
    """Without control characters, with which a name could steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def tracked(items: Iterable[Item], label: str, total: int, verbose: bool) -> Iterable[Item]:
    screen = console(verbose)
    if not (verbose and screen.is_terminal):
        return items
    return track(items, label, total=total, console=screen, transient=True)


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Like `map`, with only a few results in memory at a time."""
    threads = min(8, os.cpu_count() or 1)
    ahead = 8 * threads
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(items), ahead):
            yield from pool.map(work, items[start : start + ahead])
