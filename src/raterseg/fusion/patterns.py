"""Masks as patterns of votes. STAPLE depends only on how often each pattern occurs."""

from dataclasses import dataclass

import numpy as np

from raterseg.core.arrays import Array, Floats, Mask

_PIXELS_AT_ONCE = 1 << 18
"""Few enough to stay in the processor's cache."""
_MOST_FOR_A_TABLE = 16


@dataclass(frozen=True, eq=False)
class VotePatterns:
    votes: Mask
    """`[P, N]`: each distinct pattern. Pattern 0 has no votes and pattern 1 all, though either may not occur."""
    counts: Array
    """`[P]`: the pixels with that pattern."""
    _unanimous: Mask
    _disputed: Array
    _disputed_patterns: Array

    def paint(self, values: Floats) -> Floats:
        """The picture with `values[p]` wherever the pattern is p."""
        picture = np.full(self._unanimous.shape, values[0], np.float32)
        np.copyto(picture, np.float32(values[1]), where=self._unanimous)
        picture.reshape(-1)[self._disputed] = values[self._disputed_patterns]
        return picture


def count_patterns(masks: Mask, outside: int = 0) -> VotePatterns:
    """From masks `[N, ...]`, beyond which lie `outside` pixels without a vote.

    Only the disputed pixels, usually a thin edge, are sorted into patterns.
    """
    flat = masks.reshape(len(masks), -1)
    unanimous = np.empty(flat.shape[1], bool)
    places = []
    for start in range(0, flat.shape[1], _PIXELS_AT_ONCE):
        part = slice(start, start + _PIXELS_AT_ONCE)
        everyone = flat[:, part].all(axis=0, out=unanimous[part])
        places.append(start + np.flatnonzero(flat[:, part].any(axis=0) ^ everyone))
    disputed = np.concatenate(places)
    votes, which, counts = _distinct_columns(flat.take(disputed, axis=1))
    agreed = np.count_nonzero(unanimous)
    return VotePatterns(
        np.concatenate([np.zeros((1, len(masks)), bool), np.ones((1, len(masks)), bool), votes]),
        np.concatenate([[outside + flat.shape[1] - agreed - len(disputed), agreed], counts]),
        unanimous.reshape(masks.shape[1:]),
        disputed,
        which + 2,
    )


def _distinct_columns(votes: Mask) -> tuple[Mask, Array, Array]:
    """The distinct columns as rows, which of them each column is, and how often each occurs."""
    if len(votes) > _MOST_FOR_A_TABLE:
        packed = np.ascontiguousarray(np.packbits(votes, axis=0).T)
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, first, which, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        return votes[:, first].T, which, counts
    codes = np.zeros(votes.shape[1], np.uint16)
    for row in votes[::-1]:
        codes += codes
        codes += row
    counts = np.bincount(codes)
    present = np.flatnonzero(counts)
    return (present[:, None] >> np.arange(len(votes)) & 1 > 0, (np.cumsum(counts > 0) - 1)[codes], counts[present])
