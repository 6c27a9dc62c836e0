"""A picture's pixels as its file stores them."""

from dataclasses import dataclass

from raterseg.core.arrays import Array

ORIENTATION_TAG = 274

# EXIF orientation -> (swap the axes, then flip the rows, flip the columns)
ORIENTATIONS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}


@dataclass(frozen=True)
class Picture:
    """A file's pixels as stored, `[H, W, C]`: its `channels`, or else grey, indices or RGB, and maybe alpha."""

    pixels: Array
    palette: Array | None = None
    """`[entries, 3]`, where the pixels are indices."""
    lossy: bool = False
    white_is_zero: bool = False
    orientation: int = 1
    channels: tuple[str, ...] = ()
    """Their names, where the channels are neither colours nor alpha."""
    bits: int | None = None
    """Of each value, where that is fewer than its type has."""
    has_display_table: bool = False
    """Whether its palette, or that white is zero, only says how a viewer shows the values."""
    spacing: tuple[float, float] | None = None
    """Millimetres from row to row, and from column to column."""

    @property
    def rotated(self) -> bool:
        return self.orientation in ORIENTATIONS
