"""How a model takes part in a fusion, without this package knowing of models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from raterseg.core.crops import Crop
from raterseg.data.cases import Case
from raterseg.data.masks.structure_masks import StructureMasks

Refiner = Callable[[Case, StructureMasks, Crop], Crop | None]
"""From an image, one structure's masks and the rule's scores to new scores from 0 to 1, in any box. None keeps them."""


@dataclass(frozen=True)
class Refinement:
    """Each mask whose scores it replaces is marked as model-labelled. It is not asked about what a review settled."""

    refine: Refiner
    fingerprint: str
    """Of the model, which must be the same when a run is resumed."""
    note: Mapping[str, Any]
    """Plain values for the record. Whatever else decides the result belongs here, as a change redoes every image."""
