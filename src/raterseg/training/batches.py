"""Batches from the cache. Which images a step gets depends only on the seed and the step's number."""

import math
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
import torch

from raterseg.methods.batch import UNNAMED, Batch
from raterseg.model.preprocessing import pad_to
from raterseg.training.cache import Cache, Window

_ON_STRUCTURE = 0.5
"""The share of patches that are placed on a structure, so that a small one is seen at all."""


class Batches:
    """Endless training batches. Each pass shows every image once, and a batch may span two passes."""

    def __init__(self, cache: Cache, raters: Sequence[str], size: int, seed: int) -> None:
        self._cache, self._size, self._seed = cache, size, seed
        self._rater_numbers: dict[str | None, int] = {rater: number for number, rater in enumerate(raters)}

    def __iter__(self) -> Iterator[Batch]:
        images = len(self._cache.data)
        order = (index for lap in count() for index in self._rng(0, lap).permutation(images).tolist())
        for step in count():
            yield self._gather([next(order) for _ in range(self._size)], self._rng(1, step))

    def fixed(self, most: int) -> Iterator[Batch]:
        """The same batches every time: up to `most` of the images, or that many patches."""
        images = len(self._cache.data)
        inputs = min(most, images) if self._cache.geometry.patch_scale is None else most
        chosen = np.resize(self._rng(2, 0).permutation(images), inputs)
        for step in range(math.ceil(inputs / self._size)):
            yield self._gather(chosen[step * self._size : (step + 1) * self._size].tolist(), self._rng(3, step))

    def _rng(self, purpose: int, number: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, purpose, number])

    def _gather(self, indices: list[int], rng: np.random.Generator) -> Batch:
        cache, shape = self._cache, self._cache.geometry.input_shape
        cases = [cache.data.cases[index] for index in indices]
        windows = [(index, self._window(index, rng)) for index in indices]
        return Batch(
            torch.stack([pad_to(cache.image(index, window), shape) for index, window in windows]),
            torch.cat([pad_to(cache.masks(index, window), shape) for index, window in windows]),
            torch.tensor([place for place, case in enumerate(cases) for _ in case.annotations]),
            torch.tensor([self._rater_numbers.get(mask.rater, UNNAMED) for case in cases for mask in case.annotations]),
            torch.from_numpy(np.concatenate([cache.data.covers(case) for case in cases])).float(),
        )

    def _window(self, index: int, rng: np.random.Generator) -> Window:
        geometry, case = self._cache.geometry, self._cache.data.cases[index]
        patch, whole = np.array(geometry.input_shape), geometry.working_shape(case.shape, case.grid)
        inside = rng.choice(self._cache.anchors(index)) if rng.random() < _ON_STRUCTURE else rng.integers(whole)
        top, left = (inside[-2:] - rng.integers(patch)).clip(0, np.maximum(whole[-2:] - patch, 0))
        return *inside[:-2], slice(top, top + patch[0]), slice(left, left + patch[1])
