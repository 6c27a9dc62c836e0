"""Where on a consensus surface the masks lie further out or further in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from raterseg.core.arrays import Array, Floats, Mask
from raterseg.metrics.surface import Surface

DIRECTIONS = {2: ("up", "down", "left", "right"), 3: ("left", "right", "posterior", "anterior", "inferior", "superior")}
"""By the number of dimensions: against and along each axis of a grid's space. A volume's are the patient's."""
_LEAST_COSINE = 0.5
"""A mask that runs on past the end of the consensus counts for that end, and not for the sides next to it."""


@dataclass(frozen=True, eq=False)
class LocalOffsets:
    """For the n edge pixels of a consensus."""

    pixels: Array
    """`[n, dimensions]`"""
    offsets: Floats
    """`[N, n]`: how far outside the consensus each mask's edge lies there."""
    facing: Floats
    """`[directions, n]`: 1 for the direction that the edge faces most, shared where two tie."""

    @classmethod
    def of(cls, consensus: Mask, surfaces: Sequence[Surface], steps: Floats) -> "LocalOffsets":
        """`steps` has a column per axis, as a grid's affine. Neither the consensus nor a surface may be empty."""
        surface = Surface(consensus, np.linalg.norm(steps, axis=0).tolist(), ignored=surfaces[0].ignored)
        long = [axis for axis, side in enumerate(consensus.shape) if side > 1 or consensus.ndim == 2]
        spacing = np.linalg.norm(steps[:, long], axis=0)
        normals = _outwards(consensus.reshape([consensus.shape[axis] for axis in long]), surface.pixels) / spacing
        offsets = np.stack([_local_distances(surface, normals, other) for other in surfaces])
        towards = normals @ (steps[:, long] / spacing).T
        sides = np.stack([-towards, towards], axis=2).reshape(len(towards), -1).T
        facing = (sides > 0) & (sides >= 0.999 * sides.max(axis=0))
        return cls(surface.pixels, offsets, facing / np.maximum(facing.sum(axis=0), 1))

    def by_direction(self, values: Floats) -> Floats:
        """From `[..., n]` to the mean for each direction; NaN where no part of the edge faces it."""
        with np.errstate(invalid="ignore"):
            return values @ self.facing.T / self.facing.sum(axis=1)


def _local_distances(consensus: Surface, normals: Floats, other: Surface) -> Floats:
    """The bidirectional local distance (Kim et al. 2012), with a sign.

    The nearest point alone would miss a narrow mask that runs on far past the consensus. So a pixel takes the
    distance of the furthest of the other's pixels that are nearest to it, where that is larger.
    """
    inwards, back, nearest = consensus.facing(other)
    offsets, normal = -inwards, normals[nearest]
    along = np.abs(np.einsum("ij,ij->i", other.points - consensus.points[nearest], normal))
    is_ahead = along >= _LEAST_COSINE * np.abs(back) * np.linalg.norm(normal, axis=1)
    further = np.flatnonzero(is_ahead & (np.abs(back) > np.abs(offsets[nearest])))
    further = further[np.argsort(-np.abs(back[further]), kind="stable")]
    reached, first = np.unique(nearest[further], return_index=True)
    offsets[reached] = back[further[first]]
    return offsets


def _outwards(mask: Mask, pixels: Array) -> Floats:
    """`[n, dimensions]`: the gradient of the background at these pixels, by Sobel's weights."""
    padded = np.zeros([side + 2 for side in mask.shape], bool)
    padded[(slice(1, -1),) * mask.ndim] = mask
    neighbours, weights = _sobel(mask.ndim)
    strides = np.array(padded.strides)
    return ~padded.ravel()[((pixels + 1) @ strides)[:, None] + neighbours @ strides] @ weights


@cache
def _sobel(dimensions: int) -> tuple[Array, Floats]:
    neighbours = np.array(list(product((-1, 0, 1), repeat=dimensions)))
    return neighbours, neighbours * 0.5 ** np.abs(neighbours).sum(axis=1, keepdims=True)
