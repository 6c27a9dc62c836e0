"""What may count in a model's score: images that it has not seen, and masks that are not its own."""

from collections.abc import Sequence

import numpy as np

from raterseg.core.crops import Crop
from raterseg.core.errors import RatersegError, argument, counted, some, warn
from raterseg.data.cases import Annotation, Case
from raterseg.data.dataset import Dataset
from raterseg.data.decisions.verdicts import MODEL_LABELLED
from raterseg.data.masks.structure_masks import StructureMasks
from raterseg.evaluation.sources.outputs import Outputs
from raterseg.metrics.shape import perimeter

_NO_COINCIDENCE = 100
"""Nobody draws an outline of this many pixels exactly as a model does."""


def without_seen(data: Dataset, seen: Sequence[Case]) -> Dataset:
    """`seen` are the cases whose images or patients trained the model, or chose its checkpoint."""
    names = {case.name for case in seen}
    if not (gone := [case.name for case in data.cases if case.name in names]):
        return data
    if len(gone) == len(data):
        raise RatersegError(
            f"{data.origin}: the model was trained or validated on all these images, or on their patients "
            f"({some(gone)}), so they cannot test it. Give other patients' images. If these are other patients under "
            f"the same group names, rename the groups. {argument('split', 'all')} scores them all the same."
        )
    warn(f"Left out {counted(len(gone), 'image')} ({some(gone)}): the model has seen them, or their patients.")
    return data.with_cases(case for case in data.cases if case.name not in names)


def own_outputs(
    case: Case, drawn: Sequence[StructureMasks], outputs: Outputs, structures: list[int], is_model: bool
) -> set[Annotation]:
    """Masks that a review recorded as a model's unedited output, or that equal one of these outputs.

    Either counts against a model. Files of predictions may come from anywhere, so they need both.
    """
    recorded, equal = set(filter(_is_recorded_as_output, case.annotations)), set()
    for structure in drawn if is_model or recorded else ():
        channel = structures.index(structure.structure)
        predicted = [outputs.mask(number, channel) for number in range(len(outputs.masks))]
        pairs = zip(structure.annotations, structure.crops(), strict=True)
        equal |= {mask for mask, crop in pairs if _is_among(crop.tight(), predicted, mask in recorded)}
    return recorded | equal if is_model else recorded & equal


def _is_recorded_as_output(mask: Annotation) -> bool:
    return mask.attributes.get("origin") == MODEL_LABELLED and mask.attributes.get("edited") == "no"


def _is_among(crop: Crop, predicted: Sequence[Crop], at_any_size: bool) -> bool:
    is_equal = any(crop.box == each.box and np.array_equal(crop.values, each.values) for each in predicted)
    return is_equal and (at_any_size or perimeter(crop.values) > _NO_COINCIDENCE)
