"""From closed contours in space to voxels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array, Floats, Mask, Shape
from raterseg.core.grids import Grid
from raterseg.core.limits import check_voxels
from raterseg.io.regions import Polygon

_OFF_SLICE = 0.3
"""How far a contour may be from its slice, in slices."""
_ONE_PLANE = 0.2
"""How far the contours of one slice may be from each other, in slices."""
_SAME_DEPTH = 0.1
"""In millimetres."""
_ON_CENTRE = 0.02
"""In pixels."""
_INSIDE = 0.95
"""The share of a contour that must lie within others for it to be a hole."""


@dataclass(frozen=True, eq=False)
class Contour:
    points: Floats
    """`[n, 3]` in millimetres, or `[n, 2]` in rows and columns once it is on a slice."""
    is_xor: bool = False
    """Whether it switches all that it encloses. Otherwise it is a hole only if it lies within another."""


@dataclass(frozen=True, eq=False)
class OnSlices:
    shape: Shape
    """Of a grid, with the axis that runs through the slices first."""
    axis: int
    slices: dict[int, list[Contour]]
    """Some may lie outside the grid."""

    def skips_slices(self, grid: Grid) -> bool:
        drawn = [index for index in sorted(self.slices) if 0 <= index < self.shape[0]]
        gaps = np.diff(drawn if self.axis else np.unique(grid.shown[drawn]))
        return len(gaps) > 1 and gaps.min() == gaps.max() > 1

    @property
    def reaches_beyond(self) -> bool:
        points = self._points()
        return bool((points <= -1).any() or (points >= self.shape).any())

    @property
    def meets_image(self) -> bool:
        points = self._points()
        points = points[(points[:, 0] >= 0) & (points[:, 0] < self.shape[0])]
        return bool(len(points) and (points.max(axis=0) >= 0).all() and (points.min(axis=0) < self.shape).all())

    def paint(self, voxels: Array) -> None:
        planes = np.moveaxis(voxels, self.axis, 0)
        for index, contours in self.slices.items():
            if 0 <= index < len(planes):
                planes[index] |= _filled(contours, planes.shape[1:])

    def _points(self) -> Floats:
        parts = self.slices.items()
        return np.vstack([np.insert(part.points, 0, index, axis=1) for index, group in parts for part in group])


def on_slices(contours: Sequence[Contour], grid: Grid) -> OnSlices | None:
    """None if the contours lie between or across the grid's slices."""
    inverse = np.linalg.inv(grid.affine)
    indices = [contour.points @ inverse[:3, :3].T + inverse[:3, 3] for contour in contours]
    is_flat = np.max([np.ptp(points, axis=0) for points in indices], axis=0) <= 2 * _OFF_SLICE
    for axis in np.flatnonzero(is_flat).tolist():
        depths = np.array([points[:, axis].mean() for points in indices])
        depths = grid.evened(depths) if axis == 0 else depths
        nearest = np.rint(depths).astype(int)
        within = np.unique(nearest[(nearest >= 0) & (nearest < grid.shape[axis])])
        offsets = [depths[nearest == index] - index for index in within]
        if all(np.abs(offset).max() <= _OFF_SLICE and np.ptp(offset) <= _ONE_PLANE for offset in offsets):
            slices = defaultdict(list)
            for index, points, contour in zip(nearest.tolist(), indices, contours, strict=True):
                slices[index].append(Contour(np.delete(points, axis, axis=1), contour.is_xor))
            return OnSlices((grid.shape[axis], *np.delete(grid.shape, axis).tolist()), axis, dict(slices))
    return None


def contour_grid(path: Path, contours: Sequence[Contour], image: Grid | None) -> Grid:
    """A grid around the contours whose slices are their planes. If it can, it has the image's rows and columns."""
    centred = np.vstack([contour.points - contour.points.mean(axis=0) for contour in contours])
    normal = np.linalg.eigh(centred.T @ centred)[1][:, 0]
    normal *= np.sign(normal[np.abs(normal).argmax()])
    in_plane, origin = _plane_axes(normal, image), image.affine[:3, 3] if image else np.zeros(3)
    depths = np.sort([(contour.points.mean(axis=0) - origin) @ normal for contour in contours])
    gaps = np.diff(depths)[np.diff(depths) > _SAME_DEPTH]
    if len(gaps):
        step = np.ptp(depths) / np.rint(gaps / gaps.min()).sum()
    else:
        step = np.abs(normal @ image.affine[:3, :3]).max() if image else 1
    steps, origin = np.column_stack([normal * step, in_plane]), origin + normal * depths[0]
    indices = np.linalg.solve(steps, (np.vstack([contour.points for contour in contours]) - origin).T)
    low, high = np.rint(indices.min(axis=1)) - 1, np.rint(indices.max(axis=1)) + 1
    shape = tuple(map(int, high - low + 1))
    check_voxels(path, shape)
    return Grid.of(path, shape, np.vstack([np.column_stack([steps, origin + steps @ low]), [0, 0, 0, 1]]))


def _plane_axes(normal: Floats, image: Grid | None) -> Floats:
    """Two steps within the plane, as columns."""
    if image:
        is_within = np.abs(normal @ image.affine[:3, :3]) < 1e-4 * np.array(image.spacing)
        if is_within.sum() == 2:
            return image.affine[:3, :3][:, is_within]
    across = -np.eye(3)[int(np.abs(normal).argmax() == 0)]
    across -= normal * (across @ normal)
    across /= np.linalg.norm(across)
    return np.column_stack([np.cross(normal, across), across]) * (min(image.spacing) / 2 if image else 1)


def _filled(contours: Sequence[Contour], shape: Shape) -> Mask:
    """One slice. The largest contour comes first, so that a hole and an island in it find what they lie in."""
    mask, on_path, seen = np.zeros(shape, bool), [], set()
    for contour in sorted(contours, key=lambda contour: -_area(contour.points)):
        corners = np.unique(contour.points.round(3), axis=0).tobytes() if len(contours) > 1 else b""
        if corners in seen and not contour.is_xor:
            continue
        seen.add(corners)
        centres = np.rint(contour.points)
        is_centre = np.abs(contour.points - centres).max(axis=1) < _ON_CENTRE
        points = np.where(is_centre[:, None], centres, contour.points)
        box, inside = Polygon(points[:, ::-1] + 0.5).fill(shape)
        under = mask[box][inside]
        mask[box][inside] = ~under if contour.is_xor else under.sum() < _INSIDE * under.size
        on_path.append(_centres_on_path(centres.astype(int), is_centre, shape))
    mask[tuple(np.vstack(on_path).T)] = True
    return mask


def _area(points: Floats) -> float:
    rows, columns = points.T
    return float(abs(rows @ np.roll(columns, 1) - columns @ np.roll(rows, 1)))


def _centres_on_path(corners: Array, is_centre: Mask, shape: Shape) -> Array:
    """DICOM counts the path itself as inside, and programs that trace through the pixels' centres rely on that."""
    edges = np.roll(corners, -1, axis=0) - corners
    counts = np.where(np.roll(is_centre, -1), np.gcd(*edges.T), 1).clip(1)[is_centre]
    starts, steps = corners[is_centre], edges[is_centre] // counts[:, None]
    along = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    centres = np.repeat(starts, counts, axis=0) + np.repeat(steps, counts, axis=0) * along[:, None]
    return centres[((centres >= 0) & (centres < shape)).all(axis=1)]
