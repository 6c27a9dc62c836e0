"""Predictions that are arrays in memory."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from raterseg.core.arrays import Array, Floats
from raterseg.core.errors import RatersegError, argument, counted, some
from raterseg.data.cases import Case
from raterseg.data.dataset import Dataset
from raterseg.data.matching import match_structures
from raterseg.data.outputs import CONSENSUS
from raterseg.evaluation.sources.coding import Coding, CodingError, Labels
from raterseg.evaluation.sources.numbering import with_objects
from raterseg.evaluation.sources.outputs import Outputs, given_outputs


class ArraySource:
    """By image name, an array or a dict from each output's name to one."""

    def __init__(self, arrays: Mapping[str, Any], data: Dataset, labels: Labels | None = None) -> None:
        self.label, self.is_hard = "arrays", True
        self._arrays = {
            str(name): given if isinstance(given, Mapping) else {CONSENSUS: given} for name, given in arrays.items()
        }
        self._coding = Coding.asked(labels, data.structures) if labels else Coding(data.structures)
        pairs = match_structures(data, self._coding.structures.names)
        self.structures, self._channels = list(pairs), list(pairs.values())
        self.with_objects = with_objects(data)
        names = dict.fromkeys(name for outputs in self._arrays.values() for name in outputs)
        self.variants = tuple(name for name in names if name != CONSENSUS)
        self._names = (CONSENSUS, *self.variants) if CONSENSUS in names or not names else self.variants

    def has(self, data: Dataset) -> bool:
        return not self._not_found(data)

    def has_any(self, case: Case) -> bool:
        return case.name in self._arrays

    def outputs(self, data: Dataset) -> Iterator[Outputs]:
        if missing := self._not_found(data):
            raise RatersegError(
                f"There is no array for {some(missing)}. Give one for each image that is scored, under the name that "
                f"it has in the data set's `cases`. These were given: {some(self._arrays) or 'none'}. "
                f"To score only those, give {argument('partial', True)}."
            )
        for case in data.cases:
            outputs = given_outputs(
                map(partial(self._read, case), self._names), self._channels, CONSENSUS in self._names, case.grid
            )
            self.is_hard &= outputs.is_hard
            yield outputs
        self._coding.warn_of_ignored_values()

    def _not_found(self, data: Dataset) -> list[str]:
        return [
            self._called(case, name)
            for case in data.cases
            for name in self._names
            if name not in self._arrays.get(case.name, ())
        ]

    def _read(self, case: Case, output: str) -> tuple[Array, Floats | None]:
        given = self._arrays[case.name][output]
        values = np.asarray(given.detach().cpu().float() if hasattr(given, "detach") else given)
        try:
            return self._coding.read(values, case.shape, bool(self.with_objects))
        except CodingError as error:
            raise RatersegError(f"The array for {self._called(case, output)} {error}.") from error

    def _called(self, case: Case, output: str) -> str:
        return f"image {case.name}" + f" ({output})" * bool(self.variants)


def by_image(arrays: Sequence[Any], data: Dataset, scored: Dataset) -> dict[str, Any]:
    """A list follows the order of the images that are scored, or of all."""
    for cases in (scored.cases, data.cases):
        if len(arrays) == len(cases):
            return {case.name: array for case, array in zip(cases, arrays, strict=True)}
    raise RatersegError(
        f"There are {counted(len(arrays), 'prediction')}, and {len(scored):,} of the data set's "
        f"{counted(len(data), 'image')} are scored. Give one for each of either, or a dict by image name."
    )
