"""A volume's labels, kept in memory from the one time that its file is read."""

from functools import cached_property

import imagecodecs
import numpy as np

from raterseg.core.crops import Crop
from raterseg.core.digest import pixel_digest


class PackedLabels:
    """Cropped and compressed, an organ takes a few kilobytes, and unpacks a hundred times quicker than its file."""

    def __init__(self, labels: Crop, white: int = 1) -> None:
        self.white = white
        self._box, self._shape, self._dtype = labels.box, labels.shape, labels.values.dtype
        self._bytes = bytes(imagecodecs.zstd_encode(labels.values.tobytes(), level=1)) if labels.values.size else b""

    @property
    def size(self) -> int:
        return len(self._bytes)

    def unpack(self) -> Crop:
        values = np.frombuffer(self._bytes and imagecodecs.zstd_decode(self._bytes), self._dtype)
        return Crop(values.reshape([span.stop - span.start for span in self._box]), self._box, self._shape)

    @cached_property
    def digest(self) -> str:
        """Worked out only when asked for, as it takes longer than reading the file."""
        return pixel_digest(self.unpack().whole())
