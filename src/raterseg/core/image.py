"""The one type of image, for pictures and volumes with any number of channels."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array, Floats
from raterseg.core.channels import checked_names
from raterseg.core.digest import orderless_digest, pixel_digest
from raterseg.core.errors import RatersegError, counted
from raterseg.core.grids import Grid, affine_from_lps
from raterseg.core.sources import Derived

KINDS = {2: "2D picture", 3: "volume"}
_MOST_COLOURS = 4


@dataclass(frozen=True, eq=False, repr=False)
class Image:
    """A picture or a volume, with its place in space.

    Example:
        >>> raterseg.Image.from_array(np.zeros((48, 64)), spacing=(0.5, 0.5)).values.shape
        (1, 48, 64)
    """

    values: Array
    """`[C, *spatial]`, at the file's own depth. Masks are `[K, *spatial]` on the same grid."""
    grid: Grid
    """Its shape and its geometry."""
    rotated: bool = False
    """Whether its file has an EXIF orientation."""
    channel_names: tuple[str, ...] = ()
    """Empty where its channels have none. A model with named channels matches them by name, and else by order."""

    @classmethod
    def from_array(
        cls,
        values: Array,
        *,
        spacing: Sequence[float] | None = None,
        affine: Floats | None = None,
        channel_names: Sequence[str] = (),
    ) -> "Image":
        """Make an image from an array. With neither `spacing` nor `affine`, it is a picture measured in pixels.

        Args:
            values: `[*spatial]`, or `[C, *spatial]` with the channels first.
            spacing: Millimetres along each spatial axis, in the array's order. Two make a picture. Three make an
                axial volume of slices, rows and columns, as DICOM stores it.
            affine: For a volume, the 4×4 matrix from the array's indices to millimetres right, anterior and superior.
            channel_names: One for each channel, such as `["FLAIR", "T1c"]`.

        Returns:
            The image.

        Example:
            >>> raterseg.Image.from_array(np.zeros((20, 64, 64)), spacing=(3, 0.8, 0.8)).spacing
            (3.0, 0.8, 0.8)
        """
        array = np.asarray(values)
        matrix = _checked_affine(spacing, affine)
        dimensions = 2 if matrix is None else len(matrix) - 1
        if array.ndim not in (dimensions, dimensions + 1) or not array.size:
            axes = ", ".join("DHW"[-dimensions:])
            raise RatersegError(
                f"The array's shape is {array.shape}. Give a {KINDS[dimensions]} as [{axes}] or [C, {axes}]."
            )
        count, names = len(array) if array.ndim > dimensions else 1, checked_names(channel_names)
        if names and len(names) != count:
            raise RatersegError(
                f"The array has {counted(count, 'channel')} and {counted(len(names), 'name')}. Put its channels first, "
                "and give a name for each."
            )
        if not names and array.shape[-1] <= _MOST_COLOURS < count:
            raise RatersegError(
                f"The array's shape is {array.shape}, so its channels seem to come last. Put them first, with "
                "np.moveaxis(values, -1, 0)."
            )
        if array.dtype.kind not in "uif" or not np.isfinite(array).all():
            raise RatersegError("The array has NaN, infinite or other values than numbers. Give integers or floats.")
        shape = array.shape[-dimensions:]
        grid = Grid.of_picture(shape) if matrix is None else Grid(shape, tuple(matrix.ravel().tolist()))
        kind = np.float32 if array.dtype.kind == "f" else array.dtype.newbyteorder("=")
        return cls(np.ascontiguousarray(array.reshape(-1, *shape), kind), grid, channel_names=names)

    def __repr__(self) -> str:
        spacing = "×".join(f"{step:.4g}" for step in self.spacing)
        return f"Image({self.values.dtype} {list(self.values.shape)}, spacing {spacing} {self.grid.unit})"

    @property
    def spacing(self) -> tuple[float, ...]:
        """The distance between neighbours along each spatial axis, in millimetres where that is known."""
        return self.grid.spacing

    @property
    def affine(self) -> Floats:
        """From a volume's indices to millimetres right, anterior and superior, or a picture's to down and across."""
        return self.grid.affine

    @property
    def digest(self) -> str:
        """Of the values as files hold them, so that the image is recognised under another name or lossless format."""
        has_channel_axis = self.grid.dimensions == 2 or len(self.values) > 1
        return pixel_digest(np.moveaxis(self.values, 0, -1) if has_channel_axis else self.values[0])

    @property
    def identity(self) -> str:
        """As `digest`, but the same for a copy that is stored in another order. Empty if it is blank."""
        return orderless_digest(self.values)


class ImageSource(Derived):
    """A source that is more than one picture, and puts its image together itself."""

    @abstractmethod
    def image(self, load: Callable[[Path], Image]) -> Image:
        """`load` reads one file."""


def _checked_affine(spacing: Sequence[float] | None, affine: Floats | None) -> Floats | None:
    if affine is not None:
        matrix = np.asarray(affine, float)
        if spacing is not None:
            raise RatersegError("An affine holds the spacing too. Give only one of them.")
        if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or not np.linalg.det(matrix):
            raise RatersegError("The affine cannot be used. Give an invertible 4×4 matrix, as a NIfTI file has.")
        return matrix
    if spacing is None:
        return None
    steps = np.asarray(spacing, float)
    if steps.shape not in ((2,), (3,)) or not (np.isfinite(steps) & (steps > 0)).all():
        raise RatersegError(f"The spacing is {spacing!r}. Give two or three distances above 0, one for each axis.")
    return np.diag([*steps, 1]) if len(steps) == 2 else affine_from_lps(np.diag(steps)[::-1], np.zeros(3))
