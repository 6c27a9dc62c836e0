"""Reading DICOM segmentations (SEG): frames of segments, each with its own place."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from raterseg.core.arrays import Array, Floats, Mask, Shape
from raterseg.core.grids import Grid, affine_from_lps
from raterseg.core.lattices import TOLERANCE, locate, with_affine
from raterseg.core.limits import check_voxels
from raterseg.core.sources import Derived, UnreadableError
from raterseg.io.dicom import files as dicom
from raterseg.io.segmentations.segment import Selection, keeping_last
from raterseg.io.volumes.placing import Placement

_COARSER = 1.5
_SAME_PLANE = 0.01
"""In millimetres."""


@dataclass(frozen=True, eq=False)
class _Frames:
    shape: Shape
    grids: list[Grid]
    """Of each frame. Empty if they have no place in space."""
    sources: list[set[str]]
    """The images that each frame says it was drawn on."""
    spacing: float
    """Between slices, or 0 if the file does not say."""
    drawn: dict[int, list[tuple[int, Array]]]
    """By segment: the index and the packed bits of each frame that is not empty."""

    def selected(self, selection: Selection) -> list[tuple[int, Array]]:
        """Frames by their index."""
        return [
            (index, np.unpackbits(bits, axis=1, count=self.shape[1]))
            for number in selection.numbers
            for index, bits in self.drawn.get(number, ())
        ]


@dataclass(frozen=True)
class FlatSegments(Derived):
    """Segments of a picture that has no place in space, such as a radiograph."""

    path: Path
    selection: Selection
    instance: str
    """The picture's UID, if it has one."""

    def render(self) -> Array:
        frames = _read_frames(self.path)
        pictures = set().union(*frames.sources)
        if len({grid.matrix for grid in frames.grids}) > 1 or (len(pictures) > 1 and self.instance not in pictures):
            raise UnreadableError(self.path, "was drawn on several images, and not on this one. Give it its own")
        mask = np.zeros(frames.shape, bool)
        for index, pixels in frames.selected(self.selection):
            if len(pictures) <= 1 or self.instance in frames.sources[index]:
                mask |= pixels != 0
        return mask


def read_segments(selection: Selection, placement: Placement) -> Array:
    """Frames are placed by position, and the slices without one are empty."""
    frames, target = _placed_frames(placement.path), placement.grid
    selected = frames.selected(selection)
    locations = [locate(_evened(frames.grids[index], target), target) for index, _ in selected]
    is_off_lattice = not all(locations) or _is_coarser(frames, target)
    if selected and (is_off_lattice or not _meets(frames, target)):
        grid, depths = _stacked(placement.path, frames, target)
        voxels = np.zeros(grid.shape, np.uint8)
        for index, pixels in selected:
            voxels[depths[index]] |= pixels
        if placement.ignore_geometry and grid.shape == target.shape:
            return voxels
        return placement.resampled(voxels, grid)
    voxels = np.zeros(target.shape, np.uint8)
    for (_, pixels), location in zip(selected, filter(None, locations), strict=True):
        placement.paste(pixels[None], location, voxels)
    return target.spread(voxels)


def read_frames_grid(path: Path) -> Grid:
    return _stacked(path, _placed_frames(path), None)[0]


def _placed_frames(path: Path) -> _Frames:
    frames = _read_frames(path)
    if not frames.grids:
        raise UnreadableError(path, "its frames have no position, and its image is a volume. Export it again")
    return frames


def _evened(frame: Grid, target: Grid) -> Grid:
    """Moved as far as the series' slice at that place is from its even grid."""
    affine = frame.affine
    depth = np.linalg.solve(target.affine, affine[:, 3])[:1]
    affine[:, 3] += target.affine[:, 0] * (target.evened(depth) - depth)
    return with_affine(frame, affine)


def _meets(frames: _Frames, target: Grid) -> bool:
    locations = (locate(_evened(grid, target), target) for grid in frames.grids)
    return any(location and location.overlap(target.shape) for location in locations)


def _slice_distance(frames: _Frames, target: Grid) -> float:
    """From one slice of the target to the next, along the frames' normal."""
    normal = frames.grids[0].affine[:3, 0] / frames.grids[0].spacing[0]
    return float(np.abs(normal @ target.affine[:3, :3]).max())


def _depths(frames: _Frames) -> Floats:
    """In millimetres along the normal."""
    normal = frames.grids[0].affine[:3, 0] / frames.grids[0].spacing[0]
    return np.array([grid.matrix[3:12:4] for grid in frames.grids]) @ normal


def _gaps(frames: _Frames) -> Floats:
    gaps = np.diff(np.sort(_depths(frames)))
    return gaps[gaps > _SAME_PLANE]


def _is_coarser(frames: _Frames, target: Grid) -> bool:
    """Whether each frame stands for several slices of the image, of which it would otherwise fill only one."""
    step = min([frames.spacing, frames.grids[0].spacing[0], *_gaps(frames)])
    return bool(step > _COARSER * _slice_distance(frames, target) * np.diff(target.acquired).max(initial=1))


def _slice_step(frames: _Frames, target: Grid | None) -> float:
    """Empty frames are left out, and slices may be thinner or thicker than their distance, so neither says it all."""
    gaps, thickness = _gaps(frames), frames.grids[0].spacing[0]
    guesses = [frames.spacing, *([_slice_distance(frames, target)] if target else []), thickness]
    if not frames.spacing and len(gaps) > 1 and np.ptp(gaps) < TOLERANCE * gaps.min():
        return float(gaps.mean())
    fitting = (step for step in guesses if step and np.allclose(gaps / step, np.rint(gaps / step).clip(1), atol=0.2))
    return float(next(fitting, None) or gaps.min())


def _stacked(path: Path, frames: _Frames, target: Grid | None) -> tuple[Grid, Array]:
    """The grid of all frames as one volume, and each frame's slice in it."""
    depths = _depths(frames)
    step, order = _slice_step(frames, target), depths.argsort()
    slices = np.zeros(len(depths), int)
    slices[order[1:]] = np.rint(np.diff(depths[order]) / step).cumsum()
    affine, last = frames.grids[order[0]].affine, frames.grids[order[-1]].affine
    affine[:, 0] *= step / frames.grids[0].spacing[0]
    if slices.max():
        affine[:, 0] = (last[:, 3] - affine[:, 3]) / slices.max()
    shape = (int(slices.max()) + 1, *frames.shape)
    check_voxels(path, shape)
    return Grid.of(path, shape, affine), slices


@keeping_last
def _read_frames(path: Path) -> _Frames:
    with dicom.opened(path, pixels=False) as file:
        shape, indices = (file.Rows, file.Columns), range(dicom.frame_count(file))
        check_voxels(path, (len(indices), *shape))
    with dicom.opened(path) as file:
        drawn: dict[int, list[tuple[int, Array]]] = {}
        for index, pixels in enumerate(dicom.stored_frames(file)):
            for number, inside in _segments_in(file, index, pixels).items():
                drawn.setdefault(number, []).append((index, np.packbits(inside, axis=1)))
        has_position = "ImagePositionPatient" in dicom.frame_attributes(file, 0, "PlanePositionSequence")
        geometries = [dicom.frame_geometry(path, file, index) for index in indices if has_position]
        spacing = dicom.frame_attributes(file, 0, "PixelMeasuresSequence").get("SpacingBetweenSlices")
        return _Frames(
            shape,
            [Grid.of(path, (1, *shape), affine_from_lps(columns[:, :3], columns[:, 3])) for columns in geometries],
            [set() if has_position else _sources(file, index) for index in indices],
            abs(float(spacing or 0)),
            drawn,
        )


def _segments_in(file: Any, index: int, pixels: Array) -> dict[int, Mask]:
    if file.SegmentationType == "LABELMAP":
        return {number: pixels == number for number in np.unique(pixels[pixels != 0]).tolist()}
    inside = pixels > file.get("MaximumFractionalValue", 1) / 2
    number = dicom.frame_attributes(file, index, "SegmentIdentificationSequence").ReferencedSegmentNumber
    return {int(number): inside} if inside.any() else {}


def _sources(file: Any, index: int) -> set[str]:
    derivation = dicom.frame_attributes(file, index, "DerivationImageSequence")
    return {str(item.ReferencedSOPInstanceUID) for item in derivation.get("SourceImageSequence", ())}
