"""Volumes, and masks that are read on their grid."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from raterseg.core.arrays import Array
from raterseg.core.grids import Grid
from raterseg.core.image import Image
from raterseg.core.lattices import enclosing
from raterseg.core.sources import PICTURE_SUFFIXES, VOLUME_SUFFIXES, Derived, Source, UnreadableError
from raterseg.io.dicom import files as dicom
from raterseg.io.segmentations import dicom_seg, rtstruct
from raterseg.io.segmentations.reading import read_selection
from raterseg.io.segmentations.segment import Selection
from raterseg.io.volumes.files import read_channels, read_grid
from raterseg.io.volumes.placing import Placement


def is_volume(source: Source) -> bool:
    """Whether it is anything but a single picture."""
    if isinstance(source, Derived):
        return source.is_volume or (source.is_stored and not source.case and is_volume(source.path))
    if not isinstance(source, Path):
        return False
    if source.name.lower().endswith(PICTURE_SUFFIXES):
        return False
    if source.name.lower().endswith(VOLUME_SUFFIXES) or source.is_dir():
        return True
    try:
        header = dicom.read_header(source)
    except UnreadableError:
        return False
    return header.frames > 1 or bool(header.segments) or header.is_structure_set


def read_volume(source: Source, with_channels: bool = False) -> Image:
    if not isinstance(source, Path) or source.name.lower().endswith(PICTURE_SUFFIXES):
        raise UnreadableError(
            source, "has no place in space, and a volume is needed here. Give a NIfTI, NRRD, MetaImage or DICOM file"
        )
    volume = read_channels(source)
    if len(volume.values) > 1 and not with_channels:
        raise UnreadableError(source, "has several channels, layers or time points. Save each as a volume of its own")
    return volume


@dataclass(frozen=True)
class OnGrid(Derived):
    """A mask file, read on its image's grid whatever its own extent, and order and direction of axes."""

    path: Path
    grid: Grid
    segment: Selection | None = None
    """What to read of a file with several structures."""
    resample: bool = False
    ignore_geometry: bool = False
    remarks: set[str] = field(default_factory=set, compare=False, repr=False)
    """Once it has been read: what the user should hear about it."""
    is_volume = is_stored = True

    def render(self) -> Array:
        placement = Placement(self.path, self.grid, self.resample, self.ignore_geometry, self.remarks)
        if self.segment:
            return read_selection(self.segment, placement)
        mask = read_volume(self.path)
        return placement.place(mask.values[0], mask.grid)


def common_grid(masks: Iterable[Source]) -> Grid:
    """A grid for the masks of one case that has no image: theirs, extended to hold those that are cropped.

    Files that cannot be read are passed over, unless all are such.
    """
    sources = list(masks)
    files = list(dict.fromkeys(source for source in sources if isinstance(source, Path)))
    if not files:
        return read_volume(sources[0]).grid
    grids, structure_sets, errors = [], [], []
    for path in files:
        try:
            header = dicom.read_header(path) if dicom.is_dicom(path) else None
            if path.name.lower().endswith(VOLUME_SUFFIXES):
                grids.append(read_grid(path))
            elif header and header.is_structure_set:
                structure_sets.append(path)
            else:
                grids.append(dicom_seg.read_frames_grid(path) if header and header.segments else read_volume(path).grid)
        except UnreadableError as error:
            errors.append(error)
    if real := [grid for grid in grids if max(grid.shape) > 1]:
        return enclosing(files[0], real)
    if structure_sets:
        return rtstruct.grid_around(structure_sets)
    if not grids:
        raise errors[0]
    return grids[0]
