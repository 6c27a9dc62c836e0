"""Images and masks, decoded and resized once into memory-mapped files."""

import math
import os
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import platformdirs
import torch

from raterseg.core.arrays import Array, Box, some_values
from raterseg.core.crops import Crop, box_around, box_shape, common_box, stacked
from raterseg.core.digest import digest
from raterseg.core.errors import RatersegError
from raterseg.core.objects import with_gaps
from raterseg.core.progress import in_threads, tracked
from raterseg.data.cases import Annotation, Case
from raterseg.data.dataset import Dataset
from raterseg.methods.batch import shares_of_judged
from raterseg.model.card import ObjectKind
from raterseg.model.preprocessor import Preprocessor
from raterseg.storage.stored import as_plain

FORMAT_VERSION = 3
_ANCHORS = 256
_LARGEST_BYTES = 10 << 30
_PREFIX = "arrays-"
_BUILDING = ".building-"
_ABANDONED_SECONDS = 7 * 24 * 3600
_PARTS = ("images", "masks", "anchors", "boxes")
_ENTRIES = f"{_PREFIX}{'[0-9a-f]' * 32}"
_PRIVATE, _PRIVATE_FILE = 0o700, 0o600


def cache_root() -> Path:
    return Path(os.environ.get("RATERSEG_CACHE") or platformdirs.user_cache_path("raterseg"))


class Cache:
    """A data set at its working size, with each structure's masks in their box, and likewise any ignored pixels.

    The folder is named for its contents, so changed files get a new one.
    """

    def __init__(
        self, data: Dataset, preprocessor: Preprocessor, verbose: bool, objects: ObjectKind = "region"
    ) -> None:
        self.data, self.preprocessor, self._has_gaps = data, preprocessor, objects == "numbered"
        self.is_8_bit = not preprocessor.is_windowed and all(case.dtype == "uint8" for case in data.cases)
        image_type = "float16" if preprocessor.is_windowed else "uint8" if self.is_8_bit else "float32"
        self._types = [np.dtype(name) for name in (image_type, "uint8", "int32", "int32")]
        self.shapes = [preprocessor.working_shape(case.grid) for case in data.cases]
        self._planes = len(data.structures) + data.has_ignored
        folder = cache_root() / f"{_PREFIX}{self._key()}"
        _make_private(folder.parent)
        try:
            if not self._open(folder):
                self._build(folder, verbose)
                self._open(folder)
            with suppress(OSError):  # it may be on a read-only disk
                folder.touch()
        except OSError as error:
            raise RatersegError(
                f"{folder.parent}: the cache cannot be written ({error.strerror}). "
                "Free some space, or set RATERSEG_CACHE to another folder."
            ) from error

    def image(self, index: int, window: Box) -> torch.Tensor:
        """`[C, *input_shape]`"""
        return self._scaled(self.preprocessor.cut(self._stored(index), self.data.cases[index].grid, window))

    def masks(self, index: int, window: Box, rows: list[int] | slice = slice(None)) -> torch.Tensor:
        """`[N, K, *input_shape]`, with NaN where ignored."""
        count, shape = len(self.data.cases[index].annotations), self.shapes[index]
        masks = np.zeros((count, self._planes, *box_shape(window)), np.uint8)
        for structure, (stored, box) in enumerate(self._structures(index)):
            if shared := common_box(box, window):
                for mask, source in zip(masks[:, structure], stored, strict=True):
                    Crop(mask, window, shape).part(shared)[...] = Crop(source, box, shape).part(shared)
        padded = self.preprocessor.padded(masks[rows].reshape(-1, *masks.shape[2:]))
        shares = padded.div_(255).unflatten(0, (-1, self._planes))
        return shares_of_judged(shares[:, :-1], 1 - shares[:, -1:]) if self.data.has_ignored else shares

    def anchors(self, index: int) -> Array:
        """`[n, 3]`: points on the structures, as many on a small one as on a large one. Anywhere, if there are none."""
        return self._parts[2].reshape(-1, _ANCHORS, 3)[index]

    def with_statistics(self) -> Preprocessor:
        """The preprocessor with the mean and standard deviation of each channel, every image counting once."""
        # Filled in place: a small tensor kept for each image would pin the freed memory of the large ones.
        variances, means, peaks = torch.empty(3, len(self.data), self.preprocessor.channels, dtype=torch.double)
        for index in range(len(self.data)):
            values = self._scaled(
                torch.from_numpy(np.array(list(map(some_values, self._stored(index))), np.float32))
            ).double()
            variances[index], means[index] = torch.var_mean(values, dim=1, correction=0)
            peaks[index] = values.max()
        std = (variances.mean(dim=0) + means.var(dim=0, correction=0)).sqrt()
        both = torch.stack([means.mean(dim=0), torch.where(std > 0, std, 1)])
        mean, deviation = both.repeat_interleave(1 + 2 * self.preprocessor.neighbours, dim=1).tolist()
        return replace(self.preprocessor, mean=tuple(mean), std=tuple(deviation), least_peak=float(peaks.min()))

    def stack(self, index: int) -> torch.Tensor:
        """`[C, D, h, w]`"""
        stack = torch.from_numpy(np.array(self._stored(index)))
        return self._scaled(stack.float()) if self.is_8_bit else stack

    def structures_drawn(self) -> list[bool]:
        drawn = np.zeros(len(self.data.structures), bool)
        for index in range(len(self.data)):
            drawn |= [stored.any() for stored, _ in self._structures(index)][: len(drawn)]
            if drawn.all():
                break
        return drawn.tolist()

    def _stored(self, index: int) -> Array:
        start, stop = self._image_starts[index : index + 2]
        return self._parts[0][start:stop].reshape(-1, *self.shapes[index])

    def _structures(self, index: int) -> Iterator[tuple[Array, Box]]:
        """For each, its masks `[N, *box]` and that box."""
        for number, corners in enumerate(self._boxes[index].tolist(), start=index * self._planes):
            (start, stop), box = self._mask_starts[number : number + 2], tuple(slice(*ends) for ends in corners)
            yield self._parts[1][start:stop].reshape(-1, *box_shape(box)), box

    def _scaled(self, values: torch.Tensor) -> torch.Tensor:
        return values.div_(255) if self.is_8_bit else values

    def _key(self) -> str:
        files = [
            (
                case.digest,
                case.channel_names,
                case.grid.matrix,
                [(mask.digest, mask.structure, mask.rater) for mask in case.annotations],
            )
            for case in self.data.cases
        ]
        user = getattr(os, "getuid", int)()  # users who share a cache cannot read each other's entries
        contents = FORMAT_VERSION, as_plain(self.preprocessor), self.data.reader.content, files
        return digest((user, self._has_gaps, *contents), 32)

    def _open(self, folder: Path) -> bool:
        """Whether the folder holds all of it."""
        try:
            parts = [np.memmap(folder / part, kind, "r") for part, kind in zip(_PARTS, self._types, strict=True)]
            self._boxes = np.asarray(parts[3]).reshape(len(self.data), self._planes, 3, 2)
        except (FileNotFoundError, ValueError):
            return False
        self._parts = [np.asarray(part) for part in parts]
        counts = np.array([len(case.annotations) for case in self.data.cases])
        self._mask_starts = np.append(0, np.cumsum(counts[:, None] * np.diff(self._boxes)[..., 0].prod(axis=2)))
        self._image_starts = np.append(0, np.cumsum(self.preprocessor.channels * np.prod(self.shapes, axis=1)))
        sizes = self._image_starts[-1], self._mask_starts[-1], len(self.data) * _ANCHORS * 3
        return sizes == tuple(map(len, parts[:3]))

    def _build(self, folder: Path, verbose: bool) -> None:
        folder.parent.mkdir(_PRIVATE, parents=True, exist_ok=True)
        _prune(folder.parent)
        with tempfile.TemporaryDirectory(prefix=_BUILDING, dir=folder.parent) as temporary:
            with ExitStack() as stack:
                files = [stack.enter_context(Path(temporary, part).open("wb")) for part in _PARTS]
                are_flat = all(shape[0] == 1 for shape in self.shapes)  # several stacks would fill the memory
                decoded = (in_threads if are_flat else map)(self._decode, self.data.cases)
                for arrays in tracked(decoded, "Caching", len(self.data), verbose):
                    for file, array, kind in zip(files, arrays, self._types, strict=True):
                        file.write(np.ascontiguousarray(array, kind).data)
            folder.mkdir(_PRIVATE, exist_ok=True)
            for part in _PARTS:  # another run may do the same, with the same bytes
                Path(temporary, part).chmod(_PRIVATE_FILE)
                Path(temporary, part).replace(folder / part)

    def _decode(self, case: Case) -> tuple[Array, Array, Array, Array]:
        image = self.preprocessor.stack(self.data.read_image(case)).numpy()
        crops: dict[int, dict[int, Crop]] = defaultdict(dict)
        count, shape = len(self.data.structures), image.shape[1:]
        for row, mask in enumerate(case.annotations):
            ignored = self.data.reader.ignored(mask, case.shape)
            for structure, crop in chain(self._targets(case, mask), [(count, ignored)] if ignored else []):
                if (tight := crop.tight()).values.size:
                    crops[structure][row] = self.preprocessor.resample_mask(tight, case.grid)
        boxes = [box_around(crops[plane].values(), shape) for plane in range(self._planes)]
        masks = [stacked(crops[k], len(case.annotations), box, np.uint8) for k, box in enumerate(boxes)]
        return (
            np.rint(255 * image).clip(0, 255) if self.is_8_bit else image,
            np.concatenate([each.ravel() for each in masks]),
            _anchors([Crop(masks[k].max(axis=0), boxes[k], shape) for k in range(count)]),
            np.array([[(span.start, span.stop) for span in box] for box in boxes]),
        )

    def _targets(self, case: Case, mask: Annotation) -> Iterator[tuple[int, Crop]]:
        for structure, crop in self.data.target_crops(case, mask):
            if self._has_gaps and crop.values.dtype == bool and (crop := crop.tight()).values.size:
                numbers = self.data.reader.numbered(mask, structure, crop)
                crop = replace(crop, values=with_gaps(numbers, case.grid.spacing))
            yield structure, crop


def _anchors(structures: list[Crop]) -> Array:
    rng, drawn = np.random.default_rng(0), [crop for crop in structures if crop.values.any()]
    if not drawn:
        return rng.integers(structures[0].shape, size=(_ANCHORS, 3))
    points = []
    for crop in drawn:
        chosen = rng.choice(np.flatnonzero(crop.values), math.ceil(_ANCHORS / len(drawn)))
        points.append(np.stack(np.unravel_index(chosen, crop.values.shape), axis=1) + [x.start for x in crop.box])
    return np.stack(points, axis=1).reshape(-1, 3)[:_ANCHORS]


def _make_private(root: Path) -> None:
    """Earlier releases left their entries, which hold patients' images, readable by every user of the machine.

    A folder that the user named may hold other things, and keeps its own permissions.
    """
    entries = [entry for entry in root.glob(_ENTRIES) if not entry.is_symlink()]
    for folder in entries if os.environ.get("RATERSEG_CACHE") else [root, *entries]:
        with suppress(OSError):  # it is another user's, or gone
            folder.chmod(_PRIVATE)
            for file in folder.iterdir() if folder != root else ():
                if not file.is_symlink():
                    file.chmod(_PRIVATE_FILE)


def _prune(root: Path) -> None:
    """Delete the entries unused for longest, beyond the size limit, and what killed runs left half built."""
    total = 0
    with suppress(OSError):  # another run may be pruning too
        ours = (entry for entry in root.glob(_ENTRIES) if os.access(entry, os.R_OK))
        for entry in sorted(ours, key=lambda entry: -entry.stat().st_mtime):
            total += sum(file.stat().st_size for file in entry.iterdir())
            if total > _LARGEST_BYTES:
                shutil.rmtree(entry)
        for entry in root.glob(f"{_BUILDING}*"):
            if time.time() - entry.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(entry)
