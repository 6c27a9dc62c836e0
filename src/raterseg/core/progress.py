"""Progress on standard error, and ordered work on several threads."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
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


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None) -> Iterator[Result]:
    """Like `map`. Few items are begun ahead, so that few results are in memory and an error or Ctrl-C ends it soon."""
    threads = threads or min(8, os.cpu_count() or 1)
    begun: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            begun.append(pool.submit(work, item))
            if len(begun) > 2 * threads:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
