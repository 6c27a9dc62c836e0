"""Images and masks, decoded and resized once into memory-mapped files."""

import math
import os
import shutil
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import platformdirs
import torch

from raterseg.arrays import Array, some_values
from raterseg.data.dataset import Case, Dataset
from raterseg.errors import RatersegError
from raterseg.io.digest import digest
from raterseg.io.stored import as_plain
from raterseg.model.preprocessor import Preprocessor
from raterseg.progress import in_threads, tracked

FORMAT_VERSION = 2
_ANCHORS = 256
_LARGEST_BYTES = 10 << 30
_PREFIX = "arrays-"
_BUILDING = ".building-"
_ABANDONED_SECONDS = 7 * 24 * 3600
_PARTS = ("images", "masks", "anchors")

Window = tuple[int, slice, slice]
"""A slice's index, and its rows and columns."""


def cache_root() -> Path:
    return Path(os.environ.get("RATERSEG_CACHE") or platformdirs.user_cache_path("raterseg"))


class Cache:
    """A data set at its working size. The folder is named for its contents, so changed files get a new one."""

    def __init__(self, data: Dataset, preprocessor: Preprocessor, verbose: bool) -> None:
        self.data, self.preprocessor = data, preprocessor
        is_windowed = preprocessor.intensities != "bit-depth"
        self.is_8_bit = not is_windowed and all(case.dtype == "uint8" for case in data.cases)
        image_type = "float16" if is_windowed else "uint8" if self.is_8_bit else "float32"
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

    def image(self, index: int, window: Window) -> torch.Tensor:
        """`[C, h, w]`: the window's slice, between its neighbours if the network sees any."""
        context = self.preprocessor.context(self.data.cases[index].grid, window[0])
        return self._intensities(self._part(0, index)[:, context, *window[1:]]).flatten(0, 1)

    def masks(self, index: int, window: Window, rows: list[int] | slice = slice(None)) -> torch.Tensor:
        """`[N, K, h, w]`"""
        return _floats(self._part(1, index)[..., *window][rows], 255)

    def anchors(self, index: int) -> Array:
        """`[n, 3]`: points on the structures, or anywhere if there are none."""
        return self._part(2, index)

    def with_statistics(self) -> Preprocessor:
        """The preprocessor with the mean and standard deviation of each channel, every image counting once."""
        # Filled in place: a small tensor kept for each image would pin the freed memory of the large ones.
        variances, means, peaks = torch.empty(3, len(self.data), self.preprocessor.channels, dtype=torch.double)
        for index in range(len(self.data)):
            values = self._intensities(np.stack([some_values(channel) for channel in self._part(0, index)])).double()
            variances[index], means[index] = torch.var_mean(values, dim=1, correction=0)
            peaks[index] = values.max()
        std = (variances.mean(dim=0) + means.var(dim=0, correction=0)).sqrt()
        both = torch.stack([means.mean(dim=0), torch.where(std > 0, std, 1)])
        mean, deviation = both.repeat_interleave(1 + 2 * self.preprocessor.neighbours, dim=1).tolist()
        return replace(self.preprocessor, mean=tuple(mean), std=tuple(deviation), least_peak=float(peaks.min()))

    def stack(self, index: int) -> torch.Tensor:
        """`[C, D, h, w]`"""
        return self._intensities(self._part(0, index))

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

    def _intensities(self, stored: Array) -> torch.Tensor:
        return _floats(stored, 255 if self.is_8_bit else 1)

    def _part_shapes(self, case: Case) -> list[tuple[int, ...]]:
        shape, masks = self.preprocessor.working_shape(case.grid), (len(case.annotations), len(self.data.structures))
        return [(self.preprocessor.channels, *shape), (*masks, *shape), (_ANCHORS, 3)]

    def _key(self) -> str:
        files = [
            (case.digest, case.grid.matrix, [(mask.digest, mask.structure, mask.rater) for mask in case.annotations])
            for case in self.data.cases
        ]
        return digest((FORMAT_VERSION, as_plain(self.preprocessor), self.data.reader.content, files), 32)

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
                are_flat = all(image[1] == 1 for image, _, _ in self._shapes)  # several stacks would fill the memory
                decoded = (in_threads if are_flat else map)(self._decode, self.data.cases)
                for arrays in tracked(decoded, "Caching", len(self.data), verbose):
                    for file, array, kind in zip((first, second, third), arrays, self._types, strict=True):
                        file.write(array.astype(kind).tobytes())
            folder.mkdir(exist_ok=True)
            for path in (images, masks, anchors):  # another run may do the same, with the same bytes
                path.replace(folder / path.name)

    def _decode(self, case: Case) -> tuple[Array, Array, Array]:
        image = self.preprocessor.stack(self.data.read_image(case)).numpy()
        stacks = (self.preprocessor.resample(mask, case.grid) for mask in self.data.read_targets(case))
        masks = np.stack([stack.mul_(255).round_().byte().numpy() for stack in stacks])
        drawn = masks.any(axis=(0, 1))
        points = np.flatnonzero(drawn if drawn.any() else ~drawn)
        chosen = np.random.default_rng(0).choice(points, _ANCHORS)
        anchors = np.stack(np.unravel_index(chosen, drawn.shape), axis=1)
        return np.rint(255 * image).clip(0, 255) if self.is_8_bit else image, masks, anchors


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
