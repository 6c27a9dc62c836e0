"""Putting a mask on its image's grid."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array
from raterseg.core.errors import argument
from raterseg.core.grids import Grid
from raterseg.core.lattices import Location, locate, resample, with_affine
from raterseg.core.sources import SLICER_SUFFIX, UnreadableError
from raterseg.io.volumes.nifti import qform_of

_LEAST_KEPT = 0.5
BEYOND = "What is drawn beyond the image was left out of {masks}. Check that the images are whole."
_OTHER_AFFINE = (
    "The geometry of {masks} is the image's as ITK reads it (by the qform, or without shear), so the voxels were "
    "taken as they were drawn."
)


class GridError(UnreadableError):
    """A mask does not lie on its image's lattice."""

    def __init__(self, path: Path, found: Grid, wanted: Grid) -> None:
        super().__init__(path, f"has {found}, but its image has {wanted}")
        self.found = found


@dataclass(frozen=True)
class Placement:
    """How the mask in `path` may be brought onto `grid`."""

    path: Path
    grid: Grid
    may_resample: bool
    ignore_geometry: bool
    remarks: set[str]
    """Gains what the user should hear about it, with `{masks}` standing for the files."""

    def place(self, voxels: Array, grid: Grid) -> Array:
        location = locate(grid, self.grid)
        if not (location and location.fills(self.grid.shape)):
            if (self.ignore_geometry or not self.grid.has_position) and grid.shape == self.grid.shape:
                return voxels
            if voxels.size == 1 and not voxels.any():  # how Slicer saves nothing
                return np.zeros(self.grid.shape, voxels.dtype)
            if (slices := self._on_acquired_slices(voxels, grid)) is not None:
                return slices
            if self._is_resized_array(grid):
                return self._stretched(voxels, grid)
            if not grid.has_position:
                raise UnreadableError(
                    self.path,
                    "does not say where it lies, and its image does. If its slices, rows and columns are in the "
                    "image's order, put `ignore_geometry = true` under [masks] in dataset.toml",
                )
            location = self._best_location(grid, location)
        if location and location.fills(self.grid.shape):
            return np.ascontiguousarray(location.orientation.apply(voxels))
        if not (location and location.overlap(self.grid.shape)):
            return self.resampled(voxels, grid)
        placed = np.zeros(self.grid.shape, voxels.dtype)
        self.paste(voxels, location, placed)
        return placed

    def paste(self, voxels: Array, location: Location, placed: Array) -> None:
        """Copy what is not background into `placed`."""
        kept = 0
        if boxes := location.overlap(self.grid.shape):
            inside = location.orientation.apply(voxels)[boxes[1]]
            np.copyto(placed[boxes[0]], inside, where=inside != 0)
            kept = int(np.count_nonzero(inside))
        if kept < np.count_nonzero(voxels):
            self.remarks.add(BEYOND)

    def resampled(self, voxels: Array, grid: Grid) -> Array:
        if not self.may_resample:
            raise GridError(self.path, grid, self.grid)
        placed = resample(voxels, grid, self.grid)
        if _volume(placed, self.grid) < _LEAST_KEPT * _volume(voxels, grid):
            raise UnreadableError(
                self.path,
                f"resampling would lose most of it: it has {grid}, and its image {self.grid}. "
                "Give it the image that it was drawn on",
            )
        return placed

    def _on_acquired_slices(self, voxels: Array, grid: Grid) -> Array | None:
        """ITK gives a series with several slice gaps their mean, and so do the masks that its programs save."""
        if (count := len(self.grid.acquired)) == self.grid.shape[0]:
            return None
        depths, affine = self.grid.slice_depths, self.grid.affine
        affine[:, 3] += affine[:, 0] * depths[0]
        affine[:, 0] *= (depths[-1] - depths[0]) / (count - 1)
        even = replace(with_affine(self.grid, affine), shape=(count, *self.grid.shape[1:]))
        if not ((location := locate(grid, even)) and location.fills(even.shape)):
            return None
        return location.orientation.apply(voxels)[self.grid.shown]

    def _is_resized_array(self, grid: Grid) -> bool:
        """An array that was saved with its image's header, or with none, is on the lattice whatever its shape."""
        shape, wanted = grid.shape, self.grid.shape
        is_copied = np.allclose(grid.affine, self.grid.affine, atol=1e-3 * min(*grid.spacing, 1))
        may_be_bare = not grid.has_position or ((is_copied or grid.is_unplaced) and not self.grid.is_around_crops)
        if shape == wanted or not may_be_bare:
            return False
        if sorted(shape) == sorted(wanted):
            raise UnreadableError(
                self.path,
                f"is transposed: it has {grid}, and its image {self.grid}. Put its axes in the image's order "
                "(nibabel's are the reverse of SimpleITK's), and save it with the image's header",
            )
        scales = [side / other for side, other in zip(shape, wanted, strict=True) if side != other]
        if self.path.name.lower().endswith(SLICER_SUFFIX):  # Slicer crops its files itself
            return False
        is_to_scale = len(scales) > 1 and np.ptp(scales[-2:]) < 0.01
        return not grid.has_position or bool(is_copied and (grid.is_unplaced or is_to_scale))

    def _stretched(self, voxels: Array, grid: Grid) -> Array:
        if not self.may_resample:
            raise UnreadableError(
                self.path,
                f"has another size than its image, and no position or spacing to account for that: it has {grid}, and "
                f"its image {self.grid}. If it was resized, {argument('resize_masks', True)} stretches it over the "
                "image. If it was cropped, pad it to the image's size",
            )
        sides = zip(grid.shape, self.grid.shape, strict=True)
        return voxels[np.ix_(*((2 * np.arange(wanted) + 1) * side // (2 * wanted) for side, wanted in sides))]

    def _best_location(self, grid: Grid, direct: Location | None) -> Location | None:
        """For a mask that, by its header, is not simply on the image's grid."""
        others = [locate(grid, other) for other in _other_readings(self.grid)]
        others += [locate(other, self.grid) for other in _other_readings(grid)] if _is_sheared(grid) else []
        whole = next((found for found in others if found and found.fills(self.grid.shape)), None)
        if whole or not direct:
            found = whole or next(filter(None, others), None)
            self.remarks.update([_OTHER_AFFINE] * bool(found))
            return found
        # An array saved without geometry is on every lattice of whole millimetres, if only by chance.
        return None if grid.is_unplaced and grid.shape == self.grid.shape else direct


def _volume(voxels: Array, grid: Grid) -> float:
    return float(np.count_nonzero(voxels) * abs(np.linalg.det(grid.affine)))


def _is_sheared(grid: Grid) -> bool:
    directions = grid.affine[:3, :3] / grid.spacing
    return not np.allclose(directions.T @ directions, np.eye(3), atol=1e-3)


def _other_readings(grid: Grid) -> Iterator[Grid]:
    """The grids that other programs see in the same file, and so give to the masks that they save."""
    if (qform := qform_of(grid)) is not None and abs(np.linalg.det(qform)) > 0:
        yield with_affine(grid, qform)
    if _is_sheared(grid):
        affine = grid.affine
        step, normal = affine[:3, 0].copy(), np.cross(affine[:3, 1], affine[:3, 2])
        normal *= np.sign(normal @ step) / np.linalg.norm(normal)
        for length in (normal @ step, np.linalg.norm(step)):
            affine[:3, 0] = normal * length
            yield with_affine(grid, affine)
