"""Images and masks, decoded and resized once into memory-mapped files."""

import math
import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import torch

from raterseg.arrays import Array, some_values
from raterseg.data.dataset import Case, Dataset
from raterseg.errors import RatersegError
from raterseg.io.digest import digest
from raterseg.io.grids import Volume
from raterseg.model.preprocessing import Geometry, image_tensor, volume_tensor
from raterseg.model.slicing import CONTEXT
from raterseg.progress import in_threads, tracked

FORMAT_VERSION = 1
_ANCHORS = 256
_LARGEST_BYTES = 10 << 30
_PREFIX = "arrays-"
_BUILDING = ".building-"
_ABANDONED_SECONDS = 7 * 24 * 3600
_PARTS = ("images", "masks", "anchors")

Window = tuple[Any, ...]
"""Slices of the rows and columns; in a volume, after the number of a slice."""


def cache_root() -> Path:
    return Path(os.environ.get("RATERSEG_CACHE") or platformdirs.user_cache_path("raterseg"))


class Cache:
    """A data set at its working size. The folder is named for its contents, so changed files get a new one."""

    def __init__(self, data: Dataset, geometry: Geometry, channels: int, verbose: bool) -> None:
        self.data, self.geometry, self.channels = data, geometry, channels
        self._is_8_bit = not data.is_volumetric and all(case.dtype == "uint8" for case in data.cases)
        image_type = "float16" if data.is_volumetric else "uint8" if self._is_8_bit else "float32"
        self._types = [np.dtype(name) for name in (image_type, "uint8", "int32")]
        self._shapes = [self._part_shapes(case) for case in data.cases]
        self._ends = np.cumsum([[math.prod(shape) for shape in shapes] for shapes in self._shapes], axis=0)
        folder = cache_root() / f"{_PREFIX}{self._key()}"
        try:
            if not self._is_whole(folder):
                self._build(folder, verbose)
            with suppress(OSError):  # a shared cache may be read-only
                folder.touch()
            self._parts = [np.memmap(folder / part, kind, "r") for part, kind in zip(_PARTS, self._types, strict=True)]
        except OSError as error:
            raise RatersegError(
                f"{folder.parent}: the cache cannot be written ({error.strerror}). "
                "Free some space, or set RATERSEG_CACHE to another folder."
            ) from error

    def image(self, index: int, window: Window = ()) -> torch.Tensor:
        """`[C, h, w]`; of a volume, the window's slice between its neighbours."""
        if self.geometry.slicing and (grid := self.data.cases[index].grid):
            place, *within = window
            return _floats(self._part(0, index)[self.geometry.slicing.with_neighbours(grid, int(place)), *within], 1)
        return _floats(self._part(0, index)[..., *window], 255 if self._is_8_bit else 1)

    def masks(self, index: int, window: Window = (), rows: list[int] | slice = slice(None)) -> torch.Tensor:
        """`[N, K, h, w]`"""
        return _floats(self._part(1, index)[..., *window][rows], 255)

    def anchors(self, index: int) -> Array:
        """`[n, 2 or 3]`: places on the structures, or anywhere if there are none."""
        return self._part(2, index)

    def intensity_statistics(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The mean and standard deviation of each channel, every image counting once."""
        if self.data.is_volumetric:
            images = (_floats(some_values(self._part(0, i)), 1).expand(CONTEXT, 1, -1) for i in range(len(self.data)))
        else:
            images = (self.image(i) for i in range(len(self.data)))
        # Filled in place: a small tensor kept for each image would pin the freed memory of the large ones.
        variances, means = torch.empty(2, len(self.data), self.channels, dtype=torch.double)
        for index, image in enumerate(images):
            variances[index], means[index] = torch.var_mean(image.double(), dim=(1, 2), correction=0)
        std = (variances.mean(dim=0) + means.var(dim=0, correction=0)).sqrt()
        return tuple(means.mean(dim=0).tolist()), tuple(torch.where(std > 0, std, 1).tolist())

    def structures_drawn(self) -> list[bool]:
        drawn = np.zeros(len(self.data.structures), bool)
        for index in range(len(self.data)):
            drawn |= self._part(1, index).any(axis=0).reshape(len(drawn), -1).any(axis=1)
            if drawn.all():
                break
        return drawn.tolist()

    def _part(self, part: int, index: int) -> Array:
        shape, end = self._shapes[index][part], self._ends[index, part]
        return self._parts[part][end - math.prod(shape) : end].reshape(shape)

    def _part_shapes(self, case: Case) -> list[tuple[int, ...]]:
        shape = self.geometry.working_shape(case.shape, case.grid)
        image = shape if case.grid else (self.channels, *shape)
        return [image, (len(case.annotations), len(self.data.structures), *shape), (_ANCHORS, len(shape))]

    def _key(self) -> str:
        files = [
            (case.digest, case.grid, [(mask.digest, mask.structure) for mask in case.annotations])
            for case in self.data.cases
        ]
        return digest((FORMAT_VERSION, self.geometry, self.channels, self.data.reader, files), 32)

    def _is_whole(self, folder: Path) -> bool:
        return all(
            (folder / part).is_file() and (folder / part).stat().st_size == count * kind.itemsize
            for part, kind, count in zip(_PARTS, self._types, self._ends[-1], strict=True)
        )

    def _build(self, folder: Path, verbose: bool) -> None:
        folder.parent.mkdir(parents=True, exist_ok=True)
        _prune(folder.parent)
        with tempfile.TemporaryDirectory(prefix=_BUILDING, dir=folder.parent) as temporary:
            images, masks, anchors = (Path(temporary, part) for part in _PARTS)
            with images.open("wb") as first, masks.open("wb") as second, anchors.open("wb") as third:
                decoded = (map if self.data.is_volumetric else in_threads)(self._decode, self.data.cases)
                for arrays in tracked(decoded, "Caching", len(self.data), verbose):
                    for file, array, kind in zip((first, second, third), arrays, self._types, strict=True):
                        file.write(array.astype(kind).tobytes())
            folder.mkdir(exist_ok=True)
            for path in (images, masks, anchors):  # another run may do the same, with the same bytes
                path.replace(folder / path.name)

    def _decode(self, case: Case) -> tuple[Array, Array, Array]:
        pixels, geometry = self.data.read_image(case), self.geometry
        if isinstance(pixels, Volume):
            image = volume_tensor(pixels, geometry).numpy()
            stacks = (geometry.shrink_slices(mask, pixels.grid) for mask in self.data.read_targets(case))
            masks = np.stack([np.stack([_bytes(plane) for plane in stack], axis=1) for stack in stacks])
        else:
            image = image_tensor(pixels, self.channels, geometry).numpy()
            masks = np.stack([_bytes(geometry.shrink(torch.from_numpy(mask))) for mask in self.data.read_targets(case)])
        drawn = masks.any(axis=(0, 1))
        places = np.flatnonzero(drawn if drawn.any() else ~drawn)
        chosen = np.random.default_rng(0).choice(places, _ANCHORS)
        anchors = np.stack(np.unravel_index(chosen, drawn.shape), axis=1)
        return np.rint(255 * image).clip(0, 255) if self._is_8_bit else image, masks, anchors


def _bytes(shares: torch.Tensor) -> Array:
    return (255 * shares).round().byte().numpy()


def _floats(array: Array, full_scale: int) -> torch.Tensor:
    return torch.from_numpy(np.array(array, np.float32)).div_(full_scale)


def _prune(root: Path) -> None:
    """Delete the entries unused for longest, beyond the size limit, and what killed runs left half built."""
    total = 0
    with suppress(OSError):  # another run may be pruning too
        for entry in sorted(root.glob(f"{_PREFIX}{'[0-9a-f]' * 32}"), key=lambda entry: -entry.stat().st_mtime):
            total += sum(file.stat().st_size for file in entry.iterdir())
            if total > _LARGEST_BYTES:
                shutil.rmtree(entry)
        for entry in root.glob(f"{_BUILDING}*"):
            if time.time() - entry.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(entry)
