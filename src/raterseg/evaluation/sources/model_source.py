"""A model's outputs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from raterseg.core.crops import Crop, joined
from raterseg.core.errors import argument, some
from raterseg.data.cases import Case
from raterseg.data.dataset import Dataset
from raterseg.data.matching import match_structures
from raterseg.evaluation.sources.numbering import with_objects
from raterseg.evaluation.sources.outputs import Outputs
from raterseg.metrics.sizes import size_columns

if TYPE_CHECKING:
    from raterseg.inference.model import Model
    from raterseg.inference.outputs import ImageOutputs


class ModelSource:
    def __init__(self, model: "Model", data: Dataset, samples: int) -> None:
        self._model, self._samples = model, samples
        pairs = match_structures(data, model.structures)
        self.label, self.variants, self.is_hard = model.method, model.variants, False
        self.structures, self._channels = list(pairs), list(pairs.values())
        self.with_objects = with_objects(data)

    def has(self, data: Dataset) -> bool:
        return True

    def has_any(self, case: Case) -> bool:
        return True

    def outputs(self, data: Dataset) -> Iterator[Outputs]:
        predictions = self._model.predictor.predict_all(map(data.read_image, data.cases))
        for case, prediction in zip(data.cases, predictions, strict=True):
            yield self._outputs(prediction, self._classified(data, case), int(case.digest[:8], 16))

    def _outputs(self, prediction: "ImageOutputs", classified: list[int] | None, seed: int) -> Outputs:
        """Each image has its own `seed`, so that one unlucky draw does not decide a whole score."""
        masks = list(map(prediction.masks, self._model.card.outputs))
        samples = list(prediction.samples(self._samples, seed)) if self._samples else []
        ranges = [prediction.measurements[prediction.structures[channel]] for channel in self._channels]

        def numbered(output: int, channel: int) -> Crop | None:
            card = self._model.card
            return prediction.objects(card.outputs[output], channel) if card.objects == "numbered" else None

        return Outputs(masks, self._channels, prediction.probability, numbered, samples, classified, ranges)

    def _classified(self, data: Dataset, case: Case) -> list[int] | None:
        if not self._model.network.has_classifier:
            return None
        masks = [[joined([], case.shape, bool)] * len(self._model.structures) for _ in case.annotations]
        for drawn in data.structure_masks(case, self.structures):
            for row, crop in zip(drawn.indices, drawn.crops(), strict=True):
                masks[row][self._channels[self.structures.index(drawn.structure)]] = crop
        return self._model.predictor.classify(data.read_image(case), masks).argmax(axis=1).tolist()


def range_caveat(model: "Model", data: Dataset) -> str | None:
    """Why some of the data set's measurements get no range from this model."""
    ranges = model.card.calibration.ranges
    if not ranges.margins:
        return ranges.caveat
    if model.spread != 1:
        return f"Measurements have no range, as ranges were calibrated for {argument('spread', 1)}."
    reasons = [ranges.caveat] if ranges.caveat else []
    if not any(size_columns(data.cases[0].grid)[0] in columns for columns in ranges.margins.values()):
        reasons.append("Sizes have no range, as only one of this data set and the model's own has a spacing.")
    if new := [ratio.name for ratio in data.ratios if ratio not in ranges.ratios]:
        reasons.append(f"There is no range for {some(new)}, as the model's own data set did not declare it that way.")
    return " ".join(reasons) or None
