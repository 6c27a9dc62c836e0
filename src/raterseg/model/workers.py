"""Sharing a folder's pictures between threads, so that one runs the network while another reads or writes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_WORKERS = 4
"""More would only wait for the interpreter's lock."""


@contextmanager
def shared_threads() -> Iterator[int]:
    """Gives a number of workers, between whom torch's threads are divided meanwhile."""
    threads = torch.get_num_threads()
    workers = min(threads, _MOST_WORKERS)
    torch.set_num_threads(threads // workers)
    try:
        yield workers
    finally:
        torch.set_num_threads(threads)


def in_threads(function: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """In order. Few items are begun ahead, so that an error or Ctrl-C ends it soon."""
    begun: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            begun.append(pool.submit(function, item))
            if len(begun) > workers:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
