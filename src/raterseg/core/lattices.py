"""How the voxels of two volumes relate: as one lattice, whatever their extents, or by resampling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import scipy

from raterseg.core.arrays import Array, Floats, Shape
from raterseg.core.grids import Grid, Orientation
from raterseg.core.limits import check_voxels

TOLERANCE = 0.1
"""In voxels, at the far corners. Headers round their numbers, some to a tenth of a millimetre."""


@dataclass(frozen=True)
class Location:
    """Where one grid lies on the lattice of another, the target."""

    orientation: Orientation
    start: Shape
    stop: Shape
    """In the target's indices, which they may exceed on either side."""

    def fills(self, shape: Shape) -> bool:
        return not any(self.start) and self.stop == shape

    def overlap(self, shape: Shape) -> tuple[tuple[slice, ...], tuple[slice, ...]] | None:
        """The voxels that both have: as a box of the target, and as one of the reoriented grid."""
        low, high = np.maximum(self.start, 0), np.minimum(self.stop, shape)
        if (low >= high).any():
            return None
        return tuple(map(slice, low, high)), tuple(map(slice, low - self.start, high - self.start))


def locate(grid: Grid, target: Grid) -> Location | None:
    """None unless the voxels of `grid` are on the lattice of `target`."""
    if (grid.matrix, grid.shape) == (target.matrix, target.shape):
        return Location(Orientation((0, 1, 2), ()), (0, 0, 0), grid.shape)
    actual = np.linalg.solve(target.affine, grid.affine)[:3]
    long = np.array(grid.shape) > 1  # the step along an axis of one voxel says nothing
    ideal = np.rint(actual) * [*long, 1]
    reached, steps = ideal @ _corners(grid), np.abs(ideal[:, :3])
    is_lattice = np.array_equal(steps.sum(axis=0), long) and steps.sum(axis=1).max() <= 1
    if not (is_lattice and np.abs(actual @ _corners(grid) - reached).max() <= TOLERANCE):
        return None
    flat = iter(np.flatnonzero(~long).tolist())
    order = tuple(int(row.argmax()) if row.any() else next(flat) for row in steps)
    flips = tuple(np.flatnonzero(ideal[:, :3].min(axis=1) < 0).tolist())
    start, stop = (tuple(map(int, ends)) for ends in (reached.min(axis=1), reached.max(axis=1) + 1))
    return Location(Orientation(order, flips), start, stop)


def resample(voxels: Array, grid: Grid, target: Grid) -> Array:
    """Each voxel of `target` takes the nearest of the volume's, and 0 outside it."""
    matrix = np.linalg.solve(grid.affine, target.affine)
    return scipy.ndimage.affine_transform(voxels, matrix, output_shape=target.shape, order=0, mode="grid-constant")


def with_affine(grid: Grid, affine: Floats) -> Grid:
    return replace(grid, matrix=tuple(affine.ravel().tolist()), nifti_header=None, slice_depths=())


def enclosing(path: Path, grids: Sequence[Grid]) -> Grid:
    """The lattice that most of the grids are on, extended to hold all that are on it."""
    distinct = list(dict.fromkeys(grids))
    locations = {target: {grid: locate(grid, target) for grid in distinct} for target in distinct}
    best = max(distinct, key=lambda target: (sum(bool(locations[target][g]) for g in grids), np.prod(target.shape)))
    found = [location for location in locations[best].values() if location]
    start = np.min([location.start for location in found], axis=0)
    shape = tuple((np.max([location.stop for location in found], axis=0) - start).tolist())
    if shape == best.shape:
        return best
    check_voxels(path, shape)
    affine = best.affine
    affine[:3, 3] += affine[:3, :3] @ start
    return replace(Grid.of(path, shape, affine), is_around_crops=len({location.start for location in found}) > 1)


def _corners(grid: Grid) -> Array:
    return np.array(list(product(*((0, side - 1) for side in grid.shape), [1]))).T
