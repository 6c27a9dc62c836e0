"""The one type of image, for pictures and volumes with any number of channels."""

from dataclasses import dataclass

import numpy as np

from raterseg.arrays import Array
from raterseg.io.digest import pixel_digest
from raterseg.io.grids import Grid

KINDS = {2: "2D picture", 3: "volume"}


@dataclass(frozen=True, eq=False)
class Image:
    values: Array
    """`[C, *spatial]`, at the file's own depth. Masks are `[K, *spatial]` on the same grid."""
    grid: Grid
    rotated: bool = False
    """Whether its file has an EXIF orientation."""

    @property
    def digest(self) -> str:
        """Of the values as files hold them, so that the image is recognised under another name or lossless format."""
        has_channel_axis = self.grid.dimensions == 2 or len(self.values) > 1
        return pixel_digest(np.moveaxis(self.values, 0, -1) if has_channel_axis else self.values[0])
