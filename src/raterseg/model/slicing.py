"""How volumes become the slices that a 2D network sees: one orientation, one spacing, one scale of intensities."""

from dataclasses import dataclass

import numpy as np

from raterseg.arrays import Array, some_values
from raterseg.io.grids import Grid, Turn

PLANES = ("axial", "coronal", "sagittal")
CONTEXT = 3
"""A slice and its two neighbours are the network's channels."""


@dataclass(frozen=True)
class Slicing:
    plane: int
    spacing: tuple[float, ...]
    """Millimetres to the neighbouring slices, between rows and between columns."""
    window: tuple[float, ...] | None
    """The intensities that become 0 and 1. None: each volume's own, as for MR, whose units mean nothing."""

    def __post_init__(self) -> None:
        is_window = self.window is None or (len(self.window) == 2 and self.window[0] < self.window[1])
        if self.plane not in range(3) or len(self.spacing) != 3 or not min(self.spacing) > 0 or not is_window:
            raise ValueError(f"impossible slicing {self}")

    def __str__(self) -> str:
        scale = "each volume's own range" if self.window is None else "{:.4g} to {:.4g}".format(*self.window)
        return f"{PLANES[self.plane]}, neighbours {self.spacing[0]:.3g} mm away, intensities from {scale}"

    def turn(self, grid: Grid) -> Turn:
        return grid.upright(self.plane)

    def extent(self, grid: Grid) -> tuple[float, ...]:
        """The number of slices, and the rows and columns of each at the common spacing."""
        through, *within = self.turn(grid).order
        sides = (
            grid.shape[axis] * grid.spacing[axis] / step for axis, step in zip(within, self.spacing[1:], strict=True)
        )
        return grid.shape[through], *sides

    def with_neighbours(self, grid: Grid, place: int) -> list[int]:
        """The slices nearest to the common distance before and after this one."""
        through = self.turn(grid).order[0]
        reach = max(round(self.spacing[0] / grid.spacing[through]), 1)
        return [max(place - reach, 0), place, min(place + reach, grid.shape[through] - 1)]

    def scaled(self, voxels: Array) -> Array:
        low, high = self.window or usual_range(some_values(voxels))
        values = voxels.astype(np.float32)
        values -= low
        values /= high - low
        return values.clip(0, 1, out=values)


def usual_range(values: Array) -> tuple[float, float]:
    """From the 0.5th to the 99.5th percentile, and half as far again on each side, so that little is cut off."""
    low, high = np.percentile(values, [0.5, 99.5]).tolist()
    margin = (high - low) / 2 or float(values.max()) - float(values.min()) or 1.0
    return low - margin, high + margin
