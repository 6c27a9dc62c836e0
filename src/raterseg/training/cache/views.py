"""Batches for a frozen encoder on a CPU, which is too slow to encode new images at every step.

A view is one image under one augmentation. Steps draw from a pool of views that slowly grows and turns over, so the
encoder can remember their features. Which views a step gets depends only on the seed, its number and the process.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count

import numpy as np
import torch

from raterseg.core.processes import Processes
from raterseg.methods.base import TrainingSubsets
from raterseg.methods.batch import Batch, concatenated
from raterseg.training.cache.batches import Batches

POOL = 384
"""The most views in use at one time."""
_AT_FIRST, _LATER = 3.0, 1 / 40
"""A new view is worth most early on, when the pool is small and many steps are left to learn from it."""


def views_after(samples: int) -> int:
    return math.ceil(_AT_FIRST * math.sqrt(samples) + _LATER * samples)


def pooled_views(
    batches: Batches, subsets: TrainingSubsets, prepare: Callable[[Batch], Batch], processes: Processes, first_step: int
) -> Iterator[Batch]:
    """`prepare` standardises and augments."""
    members = [
        [batches.series(masks, part) for part, masks in enumerate(sets, member * len(sets))]
        for member, sets in enumerate(subsets)
    ]

    def view(series: Callable[[int], Batch], number: int) -> Batch:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(np.random.default_rng([batches.seed, 5, number]).integers(2**32)))
            return prepare(series(number))

    for step in count(first_step):
        turn, member = divmod(step, len(members))
        made = max(views_after((turn + 1) * batches.size), batches.size)
        pool = np.arange(max(made - max(POOL // len(members), batches.size), 0), made)
        drawn = np.random.default_rng([batches.seed, 6, step, processes.rank]).choice(pool, batches.size, replace=False)
        numbers = (drawn * processes.count + processes.rank).tolist()
        yield replace(
            concatenated([view(series, number) for series in members[member] for number in numbers]), member=member
        )
