"""Volumes, and masks that are read on their grid."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from raterseg.core.arrays import Array, Shape
from raterseg.core.grids import Grid
from raterseg.core.image import Image
from raterseg.core.lattices import enclosing
from raterseg.core.sources import PICTURE_SUFFIXES, Derived, Source, UnreadableError, bare_case, file_of
from raterseg.io.dicom import files as dicom
from raterseg.io.dicom.series import is_series
from raterseg.io.segmentations import dicom_seg, rtstruct
from raterseg.io.segmentations.reading import read_selection
from raterseg.io.segmentations.segment import Selection
from raterseg.io.volumes.files import is_volume_file, read_channels, read_grid
from raterseg.io.volumes.placing import Placement
from raterseg.io.volumes.tiff_stacks import TIFF_SUFFIXES, stack_pages

_MOST_CLASS_PAGES = 16


def is_volume(source: Source, is_image: bool = False) -> bool:
    """Whether it is anything but a single picture. A TIFF's unnamed pages are slices, or a mask's classes."""
    if isinstance(source, Derived):
        return source.is_volume or (source.is_stored and not source.case and is_volume(source.path, is_image))
    if not isinstance(source, Path):
        return False
    if _is_picture_file(source):
        return stack_pages(source)[0] in ("Z", *"Q" * is_image)
    if is_volume_file(source) or is_series(source):
        return True
    try:
        header = dicom.read_header(source)
    except UnreadableError:
        return False
    return header.frames > 1 or bool(header.segments) or header.is_structure_set


def is_volume_case(image: Source, mask: Source) -> bool:
    """The image decides, unless it is DICOM, where a slice may be either, or absent."""
    if bare_case(image):
        return is_volume(mask) or (isinstance(mask, Path) and stack_pages(mask)[1] > _MOST_CLASS_PAGES)
    return is_volume(image, is_image=True) or (not _is_picture_file(file_of(image)) and is_volume(mask))


def read_volume(source: Source, with_channels: bool = False) -> Image:
    if not isinstance(source, Path) or (_is_picture_file(source) and source.suffix.lower() not in TIFF_SUFFIXES):
        raise UnreadableError(
            source, "has no place in space, and a volume is needed here. Give NIfTI, NRRD, DICOM or a TIFF stack"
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


@dataclass(frozen=True)
class _OnPicture(Derived):
    path: Path
    shape: Shape
    segment: Selection | None

    def render(self) -> Array:
        grid = Grid.of_stack(self.path, (1, *self.shape), read_grid(self.path).spacing)
        return OnGrid(self.path, grid, self.segment).render()[0]


def on_picture(mask: Source, segment: Selection | None, grid: Grid | None) -> Source:
    """A volume as the mask of a picture, which 3D Slicer holds as a volume of one slice."""
    if isinstance(mask, Path) and mask.suffix.lower() == ".nrrd" and (own := read_grid(mask)).shape[0] == 1:
        return _OnPicture(mask, grid.shape if grid else own.shape[1:], segment)
    raise UnreadableError(mask, "is a folder or a volume, and most of the data set is 2D pictures")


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
            if is_volume_file(path):
                grids.append(read_grid(path))
            elif header and header.is_structure_set:
                structure_sets.append(path)
            else:
                grids.append(dicom_seg.read_frames_grid(path) if header and header.segments else read_volume(path).grid)
        except UnreadableError as error:
            errors.append(error)
    if real := [grid for grid in grids if max(grid.shape) > 1]:
        if not any(grid.has_position for grid in real):
            return max(real, key=lambda grid: (sum(other.shape == grid.shape for other in real), grid.unit == "mm"))
        return enclosing(files[0], real)
    if structure_sets:
        return rtstruct.grid_around(structure_sets)
    if not grids:
        raise errors[0]
    return grids[0]


def _is_picture_file(path: Path | None) -> bool:
    return bool(path and path.name.lower().endswith(PICTURE_SUFFIXES))
