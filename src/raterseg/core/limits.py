"""Limits on what is read. Each is checked before the memory is spent, and has a variable that raises it."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from raterseg.core.errors import RatersegError
from raterseg.core.sources import UnreadableError

_DEFAULTS = {"PIXELS": 250_000_000, "VOXELS": 1_500_000_000, "TEXT_BYTES": 500_000_000}


def check_pixels(path: Path, shape: Sequence[int]) -> None:
    _check(path, math.prod(shape), "pixels", "PIXELS")


def check_voxels(path: Path, shape: Sequence[int]) -> None:
    _check(path, math.prod(shape), "voxels", "VOXELS")


def check_text_bytes(path: Path, size: int) -> None:
    _check(path, size, "bytes", "TEXT_BYTES")


def _check(path: Path, count: int, unit: str, kind: str) -> None:
    variable = f"RATERSEG_MAX_{kind}"
    text = os.environ.get(variable) or str(_DEFAULTS[kind])
    try:
        limit = float(text)
    except ValueError:
        limit = math.nan
    if not limit > 0:
        raise RatersegError(f"{variable} is '{text}'. Set it to a number above 0, such as 2e9.")
    if count > limit:
        raise UnreadableError(
            path, f"has {count:,} {unit}, and the limit is {limit:,.0f}. To read it, set {variable}={count}"
        )
