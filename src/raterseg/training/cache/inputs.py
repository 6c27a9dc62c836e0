"""A plan's training and validation images, ready to be batched."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from raterseg.core.errors import RatersegError
from raterseg.methods.batch import Batch
from raterseg.training.cache.batches import Batches
from raterseg.training.cache.cache import Cache
from raterseg.training.plan.plan import Plan


class Inputs:
    def __init__(self, plan: Plan, verbose: bool) -> None:
        self._plan, self._verbose = plan, verbose
        self._training = Cache(plan.data.subset("train"), plan.preprocessor, verbose, plan.objects)
        if not plan.base:
            _check_all_drawn(self._training)
        self.preprocessor = plan.preprocessor if plan.base else self._training.with_statistics()
        """The plan's, with the statistics of the images."""

    @cached_property
    def caches(self) -> list[Cache]:
        """The training images, and then any validation images."""
        plan, validation = self._plan, self._plan.data.subset("val")
        held_out = [Cache(validation, plan.preprocessor, self._verbose, plan.objects)] if validation else []
        return [self._training, *held_out]

    @cached_property
    def training(self) -> Batches:
        return self._batches(self._training)

    @cached_property
    def held_out(self) -> Batches:
        """Without validation images, the training images stand in."""
        return self._batches(self.caches[-1])

    def standardised(self, batches: Batches, most: int) -> Iterator[Batch]:
        return (replace(batch, images=self.preprocessor.standardise(batch.images)) for batch in batches.fixed(most))

    def _batches(self, cache: Cache) -> Batches:
        plan = self._plan
        # Raters without an output are numbered too, so that their repeats count once in the consensus.
        raters = plan.raters or self._training.data.raters
        return Batches(cache, raters, plan.recipe.batch_size, plan.seed, plan.structures.names)


def _check_all_drawn(training: Cache) -> None:
    for name, is_drawn in zip(training.data.structures.names, training.structures_drawn(), strict=True):
        if not is_drawn:
            raise RatersegError(
                f"{training.data.origin}: no training mask has any pixel of '{name}', so it cannot be learned. "
                "Check the masks, and the values in dataset.toml."
            )
