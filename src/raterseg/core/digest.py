"""Checksums by which stored files notice that their input has changed."""

import hashlib
from collections import namedtuple
from collections.abc import Iterator, Mapping, Sequence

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


def orderless_digest(channels: Array) -> str:
    """Of `[C, *spatial]`, whatever its number type, and however its channels and axes are ordered or mirrored.

    Empty for a blank image, which could be anyone's.
    """
    profiles = {tuple(sorted(_profiles(channel))) for channel in channels}
    is_blank = all(channel.min() == channel.max() for channel in channels)
    return "" if is_blank else digest(sorted(profiles), 24)


def _profiles(channel: Array) -> Iterator[str]:
    """The sums along each axis, read from either end. They are of the values' bits, as those add up exactly."""
    by_slice, plane = [], np.zeros(channel.shape[-2:], np.uint64)
    for values in channel if channel.ndim == 3 else [channel]:
        bits = np.add(values, 0, dtype=np.float32).view(np.uint32)  # adding turns -0 into 0
        by_slice.append(bits.sum(dtype=np.uint64))
        plane += bits
    for sums in (np.array(by_slice), plane.sum(axis=0), plane.sum(axis=1)):
        yield hashlib.sha256(min(sums.tobytes(), sums[::-1].tobytes())).hexdigest()


def named(name: str, /, **fields: Plain) -> Plain:
    """Fields under names that are part of a stored format, and so never change."""
    return namedtuple(name, fields)(**fields)
