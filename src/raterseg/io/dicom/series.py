"""A DICOM series as a volume."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array, Floats, Shape
from raterseg.core.grids import Grid, affine_from_lps
from raterseg.core.image import Image
from raterseg.core.limits import check_voxels
from raterseg.core.names import is_system_file
from raterseg.core.sources import UnreadableError
from raterseg.io.dicom import files as dicom

_UNEVEN = 0.05
"""Of the distance between slices."""


@dataclass(frozen=True, eq=False)
class Slice:
    path: Path
    frame: int
    """Its number within the file, from 0."""
    geometry: Floats
    """As `dicom.frame_geometry` gives it."""
    shape: Shape


def read_series(location: Path) -> Image:
    """A folder of slices, or one file with all of them, in the order of their positions."""
    slices = sorted_slices(location)
    grid = _series_grid(location, slices)
    indices: dict[Path, dict[int, int]] = {}
    for index, item in enumerate(slices):
        indices.setdefault(item.path, {})[item.frame] = index
    planes: dict[int, Array] = {}
    for path, index_of in indices.items():
        with dicom.opened(path) as file:
            frames = enumerate(dicom.stored_frames(file))
            planes |= {index_of[frame]: dicom.intensities(file, stored, frame) for frame, stored in frames}
    voxels = np.stack([planes.pop(index) for index in range(len(slices))])
    if voxels.ndim != 3:
        raise UnreadableError(location, "is in colour, and a volume needs one channel. Convert it to grey")
    return Image(voxels[None], grid)


def sorted_slices(location: Path) -> list[Slice]:
    """In the order of the volume's first axis."""
    slices, series = [], set()
    for path in _dicom_files(location):
        try:
            with dicom.opened(path, pixels=False) as file:
                if dicom.is_image(file) or (path == location and "Rows" in file and "SegmentSequence" not in file):
                    count, shape = dicom.frame_count(file), (file.Rows, file.Columns)
                    check_voxels(path, (count, *shape))
                    series.add(file.get("SeriesInstanceUID"))
                    slices += [Slice(path, n, dicom.frame_geometry(path, file, n), shape) for n in range(count)]
        except UnreadableError as error:
            cause = f"{path.name}: {error.cause}" if path != location else error.cause
            raise UnreadableError(location, cause) from error
    if not slices:
        raise UnreadableError(location, "holds no DICOM images. Give the folder with the slices of one series")
    if len(series) > 1:
        raise UnreadableError(location, f"holds {len(series)} DICOM series. Put each in a folder of its own")
    normal = slices[0].geometry[:, 0]
    return sorted(slices, key=lambda item: float(item.geometry[:, 3] @ normal))


def image_file(location: Path) -> Path | None:
    """The file, or one slice in the folder. None if it is no DICOM image."""
    return next((path for path in _dicom_files(location) if dicom.read_header(path).is_image), None)


def image_header(location: Path) -> dicom.Header | None:
    """None for anything but a readable DICOM image."""
    try:
        return dicom.read_header(path) if (path := image_file(location)) else None
    except UnreadableError:
        return None


def _dicom_files(location: Path) -> Iterator[Path]:
    for path in sorted(location.iterdir()) if location.is_dir() else [location]:
        if not (is_system_file(path.name) or path.is_dir()) and (path.suffix.lower() == ".dcm" or dicom.is_dicom(path)):
            yield path


def _series_grid(location: Path, slices: list[Slice]) -> Grid:
    first = min(slices, key=lambda item: (item.path, item.frame))
    in_plane = first.geometry[:, 1:3]
    if any(item.shape != first.shape or not np.allclose(item.geometry[:, 1:3], in_plane, atol=1e-3) for item in slices):
        raise UnreadableError(location, "its slices differ in size or orientation. Remove those that do not belong")
    shape = (len(slices), *first.shape)
    check_voxels(location, shape)
    positions = np.array([item.geometry[:, 3] for item in slices])
    step = (positions[-1] - positions[0]) / (len(slices) - 1) if len(slices) > 1 else first.geometry[:, 0]
    gaps, length = np.diff(positions, axis=0), np.linalg.norm(step)
    if not length or (np.linalg.norm(gaps - step, axis=1) > _UNEVEN * length).any():
        sizes = np.linalg.norm(gaps, axis=1)
        raise UnreadableError(
            location,
            f"its slices lie {sizes.min():.3g} to {sizes.max():.3g} mm apart, so some are missing or repeated. "
            "Export the series again",
        )
    steps = np.column_stack([step, in_plane])
    grid = Grid.of(location, shape, affine_from_lps(steps, positions[0]))
    return replace(grid, slice_depths=tuple(np.linalg.solve(steps, (positions - positions[0]).T)[0].tolist()))
