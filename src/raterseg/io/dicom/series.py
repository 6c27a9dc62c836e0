"""A DICOM series as a volume."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array, Floats, Mask, Shape
from raterseg.core.digest import digest
from raterseg.core.errors import some
from raterseg.core.grids import Grid, affine_from_lps
from raterseg.core.image import Image
from raterseg.core.limits import check_voxels
from raterseg.core.names import is_system_file
from raterseg.core.sources import UnreadableError
from raterseg.io.dicom import files as dicom

_UNEVEN = 0.05
"""How much a gap may differ from the mean, as a share of it."""
_ROUNDED = 0.25
"""How far rounding may have moved a slice, in slices."""
_SIDEWAYS = 0.15
"""How far it may have moved it within its plane, in millimetres."""
_WIDER, _DOUBLED, _WIDEST = 1.25, 1.75, 16
"""Times the smallest gap."""
_SERIES_NAME = re.compile(r"series-[A-Za-z0-9]*-[0-9a-f]{6}")


@dataclass(frozen=True, eq=False)
class Slice:
    path: Path
    frame: int
    """Its number within the file, from 0."""
    geometry: Floats
    """As `dicom.frame_geometry` gives it."""
    shape: Shape
    number: int
    frame_of_reference: str


def series_among(headers: Mapping[Path, dicom.Header]) -> dict[Path, list[Path]]:
    """The files of each series of several slices, by its folder or, beside another such series, by a name in that."""
    folders: dict[Path, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path, header in headers.items():
        if header.frames == 1 and header.has_position and header.is_image:
            folders[path.parent][header.series].append(path)
    found = {}
    for folder, series in folders.items():
        stacks = {uid: paths for uid, paths in series.items() if paths[1:]}
        for uid, paths in stacks.items():
            name = f"series-{headers[paths[0]].series_label}-{digest(uid, 6)}"
            found[folder / name if len(stacks) > 1 else folder] = paths
    return found


def is_series(location: Path) -> bool:
    return location.is_dir() or _is_named_series(location)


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
    if len({plane.shape for plane in planes.values()} - {grid.shape[1:]}):
        raise UnreadableError(location, "is in colour, and a volume needs one channel. Convert it to grey")
    return Image(np.stack([planes[index] for index in grid.shown])[None], grid)


def sorted_slices(location: Path) -> list[Slice]:
    """In the order of the volume's first axis."""
    if _is_named_series(location):
        return _slices(location, _one_series(location))
    paths = list(_dicom_files(location))
    with suppress(UnreadableError):  # most folders hold nothing else, and so need only one look at each file
        return _slices(location, paths)
    return _slices(location, _one_series(location) if location.is_dir() else paths)


def image_file(location: Path) -> Path | None:
    """The file, or one slice of the series. None if it is no DICOM image."""
    if _is_named_series(location):
        return _one_series(location)[0]
    firsts: dict[str, Path] = {}
    for path in _dicom_files(location):
        header = dicom.read_header(path)
        if header.is_image and firsts.setdefault(header.series, path) != path and header.has_position:
            return firsts[header.series]
    return next(iter(firsts.values()), None)


def image_header(location: Path) -> dicom.Header | None:
    """None for anything but a readable DICOM image."""
    try:
        return dicom.read_header(path) if (path := image_file(location)) else None
    except UnreadableError:
        return None


def _is_named_series(location: Path) -> bool:
    return bool(_SERIES_NAME.fullmatch(location.name)) and location.parent.is_dir() and not location.exists()


def _dicom_files(location: Path) -> Iterator[Path]:
    for path in sorted(location.iterdir()) if location.is_dir() else [location]:
        if not (is_system_file(path.name) or path.is_dir()) and (path.suffix.lower() == ".dcm" or dicom.is_dicom(path)):
            yield path


def _series_in(location: Path) -> dict[Path, list[Path]]:
    folder = location if location.is_dir() else location.parent
    return _series_in_folder(folder, folder.stat().st_mtime_ns)


@lru_cache(8)
def _series_in_folder(folder: Path, _changed: int) -> dict[Path, list[Path]]:
    """Kept, as each series of a folder would otherwise have all the others' files read again."""
    try:
        return series_among({path: dicom.read_header(path) for path in _dicom_files(folder)})
    except UnreadableError as error:
        raise UnreadableError(folder, str(error).removeprefix(f"{folder}{os.sep}")) from error


def _one_series(location: Path) -> list[Path]:
    found = _series_in(location)
    if location in found or not found:
        return found.get(location) or list(_dicom_files(location))
    names = some((path.name for path in found if path != location.parent), 12)
    if location.is_dir():
        cause = f"holds {len(found)} DICOM series. As the image, give this folder followed by one of: {names}"
        raise UnreadableError(location, cause)
    raise UnreadableError(location, "no such series. Give " + (f"one of: {names}" if names else "its folder"))


def _slices(location: Path, paths: list[Path]) -> list[Slice]:
    slices, series = [], set()
    for path in paths:
        try:
            with dicom.opened(path, pixels=False) as file:
                if dicom.is_image(file) or (path == location and "Rows" in file and "SegmentSequence" not in file):
                    count, shape = dicom.frame_count(file), (file.Rows, file.Columns)
                    check_voxels(path, (count, *shape))
                    series.add(file.get("SeriesInstanceUID"))
                    about = shape, int(file.get("InstanceNumber") or 0), str(file.get("FrameOfReferenceUID") or "")
                    slices += [Slice(path, n, dicom.frame_geometry(path, file, n), *about) for n in range(count)]
        except UnreadableError as error:
            cause = f"{path.name}: {error.cause}" if path != location else error.cause
            raise UnreadableError(location, cause) from error
    if not slices:
        raise UnreadableError(location, "holds no DICOM images. Give the folder with the slices of one series")
    if len(series) > 1:
        raise UnreadableError(location, f"holds {len(series)} DICOM series. Put each in a folder of its own")
    normal = slices[0].geometry[:, 0]
    return sorted(slices, key=lambda item: float(item.geometry[:, 3] @ normal))


def _series_grid(location: Path, slices: list[Slice]) -> Grid:
    first = min(slices, key=lambda item: (item.path, item.frame))
    in_plane = first.geometry[:, 1:3]
    if any(item.shape != first.shape or not np.allclose(item.geometry[:, 1:3], in_plane, atol=1e-3) for item in slices):
        raise UnreadableError(location, "its slices differ in size or orientation. Remove those that do not belong")
    origin, step, depths = _axis(location, slices)
    shape = (round(depths[-1]) + 1, *first.shape)
    check_voxels(location, shape)
    grid = Grid.of(location, shape, affine_from_lps(np.column_stack([step, in_plane]), origin))
    return replace(grid, slice_depths=tuple(depths.tolist()), frame_of_reference=first.frame_of_reference)


def _axis(location: Path, slices: list[Slice]) -> tuple[Floats, Floats, Floats]:
    """The origin and step of an even grid, and the slices' depths on it. With several gaps it has the smallest."""
    positions = np.array([item.geometry[:, 3] for item in slices])
    if len(slices) == 1:
        return positions[0], slices[0].geometry[:, 0], np.zeros(1)
    step, gaps = (positions[-1] - positions[0]) / (len(slices) - 1), np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if gaps.max() < _WIDEST * gaps.min():
        normal = slices[0].geometry[:, 0]
        depths = (positions - positions[0]) @ normal / (step @ normal)
        sideways = np.diff(positions - np.outer(depths, step), axis=0)
        if np.linalg.norm(sideways, axis=1).max() > max(_UNEVEN * gaps.mean(), _SIDEWAYS):
            raise UnreadableError(location, "its slices do not lie in one line. Remove those that do not belong")
        is_rounded = np.abs(depths - range(len(slices))).max() <= _ROUNDED and gaps.max() < _DOUBLED * gaps.min()
        if is_rounded or np.abs(np.diff(depths) - 1).max() <= _UNEVEN:
            return positions[0], step, depths
        is_fine = gaps < _WIDER * gaps.min()
        fine = np.diff(depths)[is_fine].mean()
        depths = (depths - depths[is_fine.argmax()]) / fine
        depths -= np.rint(depths[0])
        if np.diff(np.rint(depths)).all() and not _lacks_slices(gaps, is_fine, [item.number for item in slices]):
            return positions[0] - depths[0] * fine * step, fine * step, depths
    raise UnreadableError(
        location,
        f"its slices lie {gaps.min():.3g} to {gaps.max():.3g} mm apart, so some are missing or repeated. "
        "Export the series again",
    )


def _lacks_slices(gaps: Floats, is_fine: Mask, numbers: list[int]) -> bool:
    """A scanner keeps to a gap for several slices, and numbers them without skipping."""
    beside, counted = np.pad(gaps, 1), np.diff(numbers)
    are_in_order = (counted > 0).all() or (counted < 0).all()
    skips = are_in_order and (np.abs(counted[~is_fine]) > np.abs(counted).min()).any()
    return bool(skips or (gaps > _WIDER * np.maximum(beside[:-2], beside[2:])).any())
