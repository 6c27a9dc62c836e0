"""Batches from the cache. Which images a step gets depends only on the seed, the step's number and the process."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import count

import numpy as np
import torch

from raterseg.core.arrays import Array, Box
from raterseg.core.processes import Processes
from raterseg.core.progress import in_threads
from raterseg.data.dataset import Dataset
from raterseg.data.matching import match_structures
from raterseg.methods.base import TrainingSubsets
from raterseg.methods.batch import UNNAMED, Batch
from raterseg.training.cache.cache import Cache

_ON_STRUCTURE = {2: 0.5, 3: 0.67}
"""By the network's dimensions, the share of patches that are placed on a structure, so that a small one is seen."""

_Item = tuple[int, list[int]]
"""An image of the cache, and some of its masks."""


class Batches:
    def __init__(
        self, cache: Cache, raters: Sequence[str], size: int, seed: int, structures: Sequence[str] = ()
    ) -> None:
        """With `structures`, masks have those channels, and give no opinion on one that the data set lacks."""
        self._cache, self.size, self.seed, self._channels = cache, size, seed, None
        if structures and tuple(structures) != cache.data.structures.names:
            pairs = match_structures(cache.data, tuple(structures))
            self._channels = torch.zeros(len(cache.data.structures), len(structures))
            self._channels[list(pairs), list(pairs.values())] = 1
        self._rater_numbers: dict[str | None, int] = {rater: number for number, rater in enumerate(raters)}

    def endless(self, subsets: TrainingSubsets, processes: Processes, first_step: int = 0) -> Iterator[Batch]:
        """Each epoch shows every image once, over all processes together, and a batch may span two epochs."""
        members = [[self._items(masks) for masks in sets] for sets in subsets]

        @lru_cache(maxsize=4 * len(members))
        def order(epoch: int, part: int, images: int) -> Array:
            return self._rng(0, epoch, part).permutation(images)

        for step in count(first_step):
            turn, member = divmod(step, len(members))
            start = (turn * processes.count + processes.rank) * self.size
            items = [
                subset[order(index // len(subset), part, len(subset))[index % len(subset)]]
                for part, subset in enumerate(members[member], start=member * len(members[member]))
                for index in range(start, start + self.size)
            ]
            yield replace(self._gather(items, self._rng(1, step, processes.rank)), member=member)

    def series(self, masks: Dataset, part: int) -> Callable[[int], Batch]:
        """From a number to one image or patch with these masks. The numbers go through the images, epoch by epoch."""
        items = self._items(masks)

        def at(number: int) -> Batch:
            epoch, place = divmod(number, len(items))
            return self._gather([items[self._rng(0, epoch, part).permutation(len(items))[place]]], self._rng(4, number))

        return at

    def fixed(self, most: int) -> Iterator[Batch]:
        """The same batches every time: up to `most` of the images, or that many patches."""
        items, inputs = self._all_items, self.fixed_count(most)
        chosen = [items[index] for index in np.resize(self._rng(2, 0).permutation(len(items)), inputs)]
        for step in range(math.ceil(inputs / self.size)):
            yield self._gather(chosen[step * self.size : (step + 1) * self.size], self._rng(3, step))

    def fixed_count(self, most: int) -> int:
        return min(most, len(self._all_items)) if self._cache.preprocessor.patch_scale is None else most

    @cached_property
    def _all_items(self) -> list[_Item]:
        return self._items(self._cache.data)

    def _items(self, data: Dataset) -> list[_Item]:
        wanted = set(data.annotations)
        rows = ([row for row, mask in enumerate(case.annotations) if mask in wanted] for case in self._cache.data.cases)
        return [(index, masks) for index, masks in enumerate(rows) if masks]

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *key])

    def _gather(self, items: list[_Item], rng: np.random.Generator) -> Batch:
        cache, cases = self._cache, self._cache.data.cases
        windows = [(index, rows, self._window(index, rng)) for index, rows in items]
        raters = [cases[index].annotations[row].rater for index, rows in items for row in rows]
        masks = torch.cat([cache.masks(index, window, rows) for index, rows, window in windows])
        annotated = torch.from_numpy(np.concatenate([cache.data.annotated(cases[at])[rows] for at, rows in items]))
        if cache.data.has_ignored:
            annotated &= ~masks.isnan().flatten(2).all(dim=2)
        batch = Batch(
            torch.stack([cache.image(index, window) for index, _, window in windows]),
            masks,
            torch.tensor([number for number, (_, rows) in enumerate(items) for _ in rows]),
            torch.tensor([self._rater_numbers.get(rater, UNNAMED) for rater in raters]),
            annotated.float(),
        )
        if self._channels is None:
            return batch
        masks = torch.einsum("nk...,kj->nj...", batch.masks, self._channels).contiguous()
        return replace(batch, masks=masks, annotated=batch.annotated @ self._channels)

    def _window(self, index: int, rng: np.random.Generator) -> Box:
        preprocessor, whole = self._cache.preprocessor, np.array(self._cache.shapes[index])
        is_placed = rng.random() < _ON_STRUCTURE[len(preprocessor.input_shape)]
        inside = rng.choice(self._cache.anchors(index)) if is_placed else rng.integers(whole)
        before = np.append(0, rng.integers(preprocessor.input_shape))[-3:]
        starts = (inside - before).clip(0, np.maximum(whole - preprocessor.tile, 0))
        return tuple(map(slice, starts.tolist(), np.minimum(starts + preprocessor.tile, whole).tolist()))


def ahead(batches: Iterator[Batch], device: torch.device) -> Iterator[Batch]:
    """Gathered by a thread while the device works. CUDA copies from pinned memory without waiting."""

    def gather(_: int) -> Batch:
        batch = next(batches)
        is_cuda = device.type == "cuda"
        return replace(batch, images=batch.images.pin_memory(), masks=batch.masks.pin_memory()) if is_cuda else batch

    return in_threads(gather, count(), threads=1)
