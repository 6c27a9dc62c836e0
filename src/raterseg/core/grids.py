"""Where an image's pixels lie in space."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array, Box, Floats, Shape
from raterseg.core.sources import UnreadableError

_THICK = 1.5
"""Slices this much further apart than their pixels were acquired as slices."""


@dataclass(frozen=True)
class Orientation:
    """A reordering and mirroring of the spatial axes."""

    order: tuple[int, ...]
    flips: tuple[int, ...]
    """The mirrored axes, counted after the reordering."""

    def apply(self, array: Array) -> Array:
        """A view, so writing into it fills the array in its own order."""
        axes = range(-len(self.order), 0)
        moved = np.moveaxis(array, [axes[axis] for axis in self.order], axes)
        return np.flip(moved, tuple(axes[axis] for axis in self.flips))


@dataclass(frozen=True)
class Grid:
    shape: Shape
    """A volume's slices, then rows and columns, as the file stores them: the last varies fastest."""
    matrix: tuple[float, ...]
    """The affine, row by row: from a volume's indices to millimetres right, anterior and superior, or from a
    picture's to distances down and across."""
    nifti_header: bytes | None = field(default=None, compare=False, repr=False)
    unit: str = "mm"
    slice_depths: tuple[float, ...] = field(default=(), compare=False, repr=False)
    """Where a DICOM series' slices really lie along the first axis. Of several gaps, the grid has the smallest."""
    frame_of_reference: str = field(default="", compare=False, repr=False)
    has_position: bool = field(default=True, compare=False, repr=False)
    """False for a TIFF stack, which says at most how large its voxels are."""
    is_around_crops: bool = field(default=False, compare=False, repr=False)
    """Whether it was made to hold masks at several positions, so that none need be of its size."""

    @classmethod
    def of_picture(cls, shape: Shape, spacing: tuple[float, float] | None = None) -> "Grid":
        down, across = spacing or (1.0, 1.0)
        return cls(shape, (down, 0, 0, 0, across, 0, 0, 0, 1), unit="mm" if spacing else "px")

    @classmethod
    def of(cls, path: Path, shape: Shape, affine: Floats, nifti_header: bytes | None = None) -> "Grid":
        if not np.isfinite(affine).all() or not abs(np.linalg.det(affine[:3, :3])) > 0:
            raise UnreadableError(path, "its header has no usable spacing or orientation. Export it again")
        return cls(tuple(map(int, shape)), tuple(affine.ravel().tolist()), nifti_header)

    @classmethod
    def of_stack(cls, path: Path, shape: Shape, spacing: Sequence[float] | None) -> "Grid":
        """With the axes that programs built on ITK give to a file without any."""
        grid = cls.of(path, shape, affine_from_lps(np.diag(spacing or [1.0] * 3)[::-1], np.zeros(3)))
        return replace(grid, unit="mm" if spacing else "px", has_position=False)

    def __str__(self) -> str:
        size, steps = ("×".join(f"{value:.4g}" for value in values[::-1]) for values in (self.shape, self.spacing))
        if not self.has_position:
            return f"{size} voxels"
        world_axes = self._world_axes
        letters = "".join(("LR", "PA", "IS")[w][int(self.affine[w, a] > 0)] for a, w in enumerate(world_axes))
        origin = ", ".join(f"{value + 0:.6g}" for value in self.affine[:3, 3])
        return f"{size} voxels of {steps} mm, {letters[::-1]}, from ({origin})"

    @property
    def dimensions(self) -> int:
        return len(self.shape)

    @property
    def affine(self) -> Floats:
        return np.array(self.matrix, float).reshape(self.dimensions + 1, -1)

    @cached_property
    def spacing(self) -> tuple[float, ...]:
        return tuple(np.linalg.norm(self.affine[:-1, :-1], axis=0).tolist())

    @property
    def is_unplaced(self) -> bool:
        """Whether it has the origin and spacing that an array gets when it is saved without any."""
        return set(self.spacing) == {1} and not self.affine[:-1, -1].any()

    @property
    def plane(self) -> int:
        """How it is best sliced: 0 axial, 1 coronal or 2 sagittal."""
        if self.dimensions == 2:
            return 0
        steps = np.where(np.array(self.shape) == 1, np.inf, self.spacing)
        return 2 - self._world_axes[steps.argmax()] if steps.max() > _THICK * np.median(steps) else 0

    def slices(self, array: Array, plane: int) -> Array:
        """A view of `[..., *shape]` as the canonical slices `[..., D, H, W]` of that plane. A picture is one slice."""
        return self.canonical(plane).apply(array) if self.dimensions == 3 else array[..., None, :, :]

    def box_in_slices(self, box: Box, plane: int) -> Box:
        """Where a box of the stored array lies in `slices`."""
        orientation = self.canonical(plane)
        spans = self._mirrored([box[axis] for axis in orientation.order], orientation)
        return (slice(0, 1), *spans)[-3:]

    def stored_box(self, box: Box, plane: int) -> Box:
        """The reverse of `box_in_slices`."""
        orientation = self.canonical(plane)
        spans = self._mirrored(list(box[-self.dimensions :]), orientation)
        return tuple(spans[orientation.order.index(axis)] for axis in range(self.dimensions))

    def slice_shape(self, plane: int) -> Shape:
        return (1, *(self.shape[axis] for axis in self.canonical(plane).order))[-3:]

    def slice_spacing(self, plane: int) -> tuple[float, ...]:
        return (1.0, *(self.spacing[axis] for axis in self.canonical(plane).order))[-3:]

    def canonical(self, plane: int) -> Orientation:
        """The orientation in which the axes run through the slices of that plane, and down and across each."""
        if self.dimensions == 2:
            return Orientation((0, 1), ())
        world_axes, wanted = self._world_axes, [2 - plane, *(w for w in (2, 1, 0) if w != 2 - plane)]
        order = tuple(world_axes.index(w) for w in wanted)
        return Orientation(order, tuple(axis for axis, w in enumerate(wanted) if self.affine[w, order[axis]] > 0))

    @property
    def acquired(self) -> Array:
        """The index of each real slice. Any others repeat one of them."""
        has_all = len(self.slice_depths) in (0, self.shape[0])
        return np.arange(self.shape[0]) if has_all else np.rint(self.slice_depths).astype(int)

    @property
    def shown(self) -> Array:
        """For each slice, the number of the nearest real one, and of two such, the further from the thin slices."""
        acquired = self.acquired
        is_beyond = np.logical_or.accumulate(np.diff(acquired) == 1)
        middles = (acquired[1:] + acquired[:-1]) / 2 - 0.25 * is_beyond
        return np.searchsorted(middles, np.arange(self.shape[0]))

    def spread(self, voxels: Array) -> Array:
        """What is drawn on the real slices alone, on those that repeat them too."""
        if len(self.acquired) == self.shape[0] or np.delete(voxels.any(axis=(1, 2)), self.acquired).any():
            return voxels
        return voxels[self.acquired[self.shown]]

    def evened(self, depths: Floats) -> Floats:
        """Positions along the first axis, moved so that those on a real slice become its index."""
        if not self.slice_depths:
            return depths
        return depths + np.interp(depths, self.slice_depths, self.acquired - self.slice_depths)

    def _mirrored(self, spans: list[slice], orientation: Orientation) -> list[slice]:
        for axis in orientation.flips:
            side = self.shape[orientation.order[axis]]
            spans[axis] = slice(side - spans[axis].stop, side - spans[axis].start)
        return spans

    @cached_property
    def _world_axes(self) -> tuple[int, ...]:
        """For each of the array's axes, the nearest of the world's."""
        closeness = np.abs(self.affine[:3, :3]) / self.spacing
        return max(permutations(range(3)), key=lambda axes: closeness[axes, range(3)].sum())


def affine_from_lps(steps: Floats, origin: Floats) -> Floats:
    """From DICOM's and ITK's axes (left, posterior, superior), with a column of `steps` per array axis."""
    return np.diag([-1.0, -1, 1, 1]) @ np.vstack([np.column_stack([steps, origin]), [0, 0, 0, 1]])
