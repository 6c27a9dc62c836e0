"""Sharing a folder's pictures between threads, so that one runs the network while another reads or writes."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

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
