"""Short marks by which stored files notice that their input has changed."""

import hashlib

import numpy as np

from raterseg.arrays import Array


def digest(value: object, length: int = 16) -> str:
    """Of the value's `repr`, so renaming a field of a class in it changes every stored mark."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:length]


def pixel_digest(pixels: Array) -> str:
    hasher = hashlib.sha256(f"{pixels.shape} {pixels.dtype}".encode())
    hasher.update(np.ascontiguousarray(pixels).data)
    return hasher.hexdigest()[:24]
