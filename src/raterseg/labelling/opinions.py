"""What a model expects of each rater, to blend with their masks."""

from collections.abc import Iterable, Mapping, Sequence

from raterseg.core.crops import Crop
from raterseg.data.cases import Case
from raterseg.data.masks.slab_masks import SlabMasks
from raterseg.data.masks.structure_masks import StructureMasks
from raterseg.inference.outputs import ImageOutputs
from raterseg.labelling.blending import Trials


class Opinions:
    """A prediction's masks, each enlarged once."""

    def __init__(self, prediction: ImageOutputs, channels: Mapping[int, int]) -> None:
        """`channels` leads from a data set's structures to the model's."""
        self._prediction, self.channels = prediction, channels
        self._masks: dict[str | None, SlabMasks] = {}

    def of(self, rater: str | None, structure: int) -> Crop:
        """What the model expects of a rater. Of one whom it does not know, that is the consensus."""
        name = rater if rater in self._prediction.card.variants else None
        if name not in self._masks:
            self._masks[name] = self._prediction.masks(name)
        return self._masks[name].crop(self.channels[structure]).tight()


def try_blends(trials: Sequence[Trials], case: Case, drawn: Iterable[StructureMasks], opinions: Opinions) -> None:
    """`trials` has one for each of the model's structures."""
    for masks in drawn:
        expected = [masks.judged(opinions.of(mask.rater, masks.structure)) for mask in masks.annotations]
        consensus = masks.judged(opinions.of(None, masks.structure))
        trials[opinions.channels[masks.structure]].add(case.unit, masks, expected, consensus, case.grid.spacing)
