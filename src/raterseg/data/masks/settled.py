"""The masks that a review has settled on, as its folder keeps them."""

import base64
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array, Mask, Shape
from raterseg.core.crops import Crop
from raterseg.core.digest import digest
from raterseg.core.errors import RatersegError
from raterseg.core.sources import Derived
from raterseg.storage.stored import StoredFormat, as_plain


@dataclass(frozen=True)
class PackedMask:
    """The box around a mask, and its pixels there."""

    start: tuple[int, ...]
    size: tuple[int, ...]
    bits: str
    """In the array's order, eight to a byte, deflated, in base 64."""

    @classmethod
    def of(cls, mask: Crop) -> "PackedMask":
        mask = mask.tight()
        bits = base64.b64encode(zlib.compress(np.packbits(mask.values).tobytes())).decode()
        return cls(tuple(int(span.start) for span in mask.box), mask.values.shape, bits)

    def fits(self, shape: Shape) -> bool:
        ends = zip(self.start, self.size, shape, strict=True)
        return all(0 <= start <= start + size <= side for start, size, side in ends)

    def unpack(self, shape: Shape, file: Path) -> Crop:
        try:
            if not self.fits(shape):
                raise ValueError("a mask lies outside its image")
            box = tuple(slice(start, start + size) for start, size in zip(self.start, self.size, strict=True))
            count = math.prod(self.size)
            packed = zlib.decompressobj().decompress(base64.b64decode(self.bits), count // 8 + 1)
            values = np.unpackbits(np.frombuffer(packed, np.uint8))[:count].reshape(self.size)
        except (ValueError, zlib.error) as error:
            raise RatersegError(f"{file}: damaged ({error}). Restore it from a copy.") from error
        return Crop(values.view(bool), box, shape)


@dataclass(frozen=True)
class SettledMasks:
    """One file of the review's `masks` folder, which is named by its checksum and so never changes."""

    structures: dict[str, PackedMask]
    """Those that the decision is about."""

    @classmethod
    def of(cls, masks: Mapping[int, Crop], names: Sequence[str]) -> "SettledMasks":
        return cls({names[structure]: PackedMask.of(masks[structure]) for structure in sorted(masks)})

    @classmethod
    def read(cls, folder: Path, checksum: str) -> "SettledMasks":
        return _FORMAT.read(masks_file(folder, checksum))

    def write(self, folder: Path) -> None:
        _FORMAT.write(masks_file(folder, self.checksum), self, indent=None, durable=True)

    @property
    def checksum(self) -> str:
        return digest(as_plain(self), 24)


_FORMAT = StoredFormat(SettledMasks, fix="Restore it from a copy, or accept its image again.")


def masks_file(folder: Path, checksum: str) -> Path:
    return folder / "masks" / f"{checksum}.json"


@dataclass(frozen=True, eq=False)
class SettledSource(Derived):
    """Settled masks as the source of an annotation. No rule for reading files applies to them."""

    path: Path
    shape: Shape
    masks: Mapping[int, PackedMask]
    origins: Mapping[str, str] = field(default_factory=dict)
    """Where each structure came from, by its name."""

    def channel(self, structure: int) -> Mask:
        if structure not in self.masks:
            return np.zeros(self.shape, bool)
        return self.masks[structure].unpack(self.shape, self.path).whole()

    def render(self) -> Array:
        return np.any([self.channel(structure) for structure in self.masks], axis=0)
