"""Checksums by which stored files notice that their input has changed."""

import hashlib
from collections import namedtuple
from collections.abc import Mapping, Sequence

import numpy as np

from raterseg.core.arrays import Array

Plain = str | float | None | Sequence["Plain"] | Mapping[str, "Plain"]


def digest(content: Plain, length: int = 16) -> str:
    """Of plain values, written as a Python literal. No object is taken, so renaming code changes no checksum."""
    return hashlib.sha256(repr(content).encode()).hexdigest()[:length]


def pixel_digest(pixels: Array) -> str:
    hasher = hashlib.sha256(f"{pixels.shape} {pixels.dtype}".encode())
    hasher.update(np.ascontiguousarray(pixels).data)
    return hasher.hexdigest()[:24]


def named(name: str, /, **fields: Plain) -> Plain:
    """Fields under names that are part of a stored format, and so never change."""
    return namedtuple(name, fields)(**fields)
