"""All that a review asks of a model. A review without one never loads torch."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from raterseg.core.arrays import Floats, Mask, Shape, some_values
from raterseg.core.image import Image
from raterseg.data.dataset import Dataset
from raterseg.io.channel_files import ImageFiles
from raterseg.model.intensities import window_of

if TYPE_CHECKING:
    from raterseg.inference.model import Model
    from raterseg.inference.outputs import ImageOutputs

_MOST_OFFERED = 9


class ReviewedModel:
    """Its outputs go by number: 0 is the consensus, and the variants follow."""

    def __init__(self, model: "Model") -> None:
        self._model, card = model, model.card
        self.method, self.structures, self.spread = model.method, card.structures, model.spread
        self.variants: tuple[str | None, ...] = (None, *model.variants)
        self.names = [output.name for output in card.outputs]
        self.fingerprint, self.is_volumetric = model.fingerprint, model.is_volumetric
        self.apply_exif, self.plane = card.preprocessing.apply_exif, card.preprocessing.plane
        self._declared_channels: tuple[str, ...] = ()
        self.spacing = None if self.is_volumetric else card.picture_spacing
        """Of the pictures under review, as `predict` takes it: what their data set declares, or else the model's."""
        self.offered = self._offered()

    def find_images(self, location: Path) -> dict[ImageFiles, str]:
        from raterseg.inference.folders.inputs import declared, find_images

        config = declared(location)
        self._declared_channels = config.channels
        self.spacing = None if self.is_volumetric else config.spacing or self.spacing
        return find_images(location, self._model)

    def read(self, files: ImageFiles) -> Image:
        """With the model's names for channels that have none."""
        image = self._model.read(files, self.spacing, self._declared_channels)
        is_unnamed = not image.channel_names and len(image.values) == len(self._model.channels)
        return replace(image, channel_names=self._model.channels) if is_unnamed else image

    def window(self, image: Image, channel: int = 0) -> tuple[float, float] | None:
        """The intensities that the model tells apart, where it does not take them all."""
        stored = self._model.card.preprocessing
        if not stored.is_windowed:
            return None
        window = stored.intensities[stored.channel_order(image.channel_names, len(image.values)).index(channel)]
        if isinstance(window, str):
            return tuple(np.percentile(some_values(image.values[channel]), [0.5, 99.5]).tolist())
        return window_of(image.values[channel], window)

    def splits(self, data: Dataset) -> dict[str, str]:
        """By `Case.unit`, the split in which it had those images or patients."""
        return self._model.card.known.splits(data)

    def predict(self, image: Image) -> "Predicted":
        return Predicted(next(self._model.predictor.predict_all([image])), self.variants)

    def save_as(self, folder: Path, name: str, variant: str) -> None:
        self._model.check_new_name(name)
        self._model.with_personal_style(name, variant).save(folder)

    def _offered(self) -> list[str]:
        """The styles to pick from: all of them, or of a great many some from the smallest to the largest."""
        card = self._model.card
        variants = list(card.trained_variants)
        if len(variants) <= _MOST_OFFERED:
            return variants
        variants.sort(
            key=lambda name: sum(habit.area or 0 for habit in card.calibration.habits if habit.variant == name)
        )
        return [variants[round(index)] for index in np.linspace(0, len(variants) - 1, _MOST_OFFERED)]


class Predicted:
    def __init__(self, prediction: "ImageOutputs", variants: tuple[str | None, ...]) -> None:
        self._prediction, self._variants = prediction, variants

    @property
    def disagreement(self) -> float:
        return self._prediction.disagreement

    @property
    def is_empty(self) -> bool:
        return self._prediction.is_empty

    @property
    def is_unfamiliar(self) -> bool:
        """False too where the model cannot tell."""
        return bool(self._prediction.unfamiliar)

    @property
    def most_disputed_slice(self) -> int:
        return self._prediction.most_disputed_slice

    @property
    def uncertainty(self) -> Floats:
        return self._prediction.uncertainty()

    def preview(self, shape: Shape, index: int) -> "Predicted":
        """One slice of the model's plane, at any size."""
        return Predicted(self._prediction.preview(shape, index), self._variants)

    def masks(self, output: int, looseness: float = 0) -> Mask:
        """`looseness` is added to the log odds of being inside."""
        if not looseness:
            return self._prediction.masks(self._variants[output]).whole()
        inside = self._prediction.probabilities(self._variants[output])
        raised = inside * np.float32(np.exp(looseness))
        card = self._prediction.card
        return card.structures.decide(raised / (raised + (1 - inside)), () if output else card.calibration.cuts)
