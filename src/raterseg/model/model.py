"""A trained model: what is stored, and what users ask of it."""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from raterseg.arrays import Array, Mask
from raterseg.data.dataset import Dataset
from raterseg.data.masks import MaskReader
from raterseg.data.outputs import RESERVED
from raterseg.errors import RatersegError, argument, some
from raterseg.io.formats import load_image, on_grid
from raterseg.io.grids import Grid
from raterseg.io.image import KINDS, Image
from raterseg.io.names import folded
from raterseg.io.output import check_output_folder, sole_writer
from raterseg.io.sources import Source
from raterseg.methods.base import Method
from raterseg.model.card import ModelCard, PersonalStyle
from raterseg.model.device import choose_device
from raterseg.model.habits import habit_lines, style_count_lines
from raterseg.model.history import LogEntry, read_history, write_history
from raterseg.model.prediction import Prediction
from raterseg.model.predictor import Predictor, Runner
from raterseg.model.storage import LOG_NAME, fingerprint, read_model, write_model

PictureLike = str | os.PathLike[str] | Array


@dataclass(eq=False, repr=False)
class Model:
    """Make one with `train` or `load_model`."""

    card: ModelCard
    network: Method
    history: tuple[LogEntry, ...] = ()
    spread: float = 1
    runner: Runner | None = None
    """An export of this very model, to predict with."""

    def __repr__(self) -> str:
        variants = some(self.variants, 6) or "none"
        return f"Model({self.method}; structures: {some(self.structures, 6)}; variants: {variants})"

    @property
    def method(self) -> str:
        return self.card.method

    @property
    def structures(self) -> tuple[str, ...]:
        return self.card.structures.names

    @property
    def variants(self) -> tuple[str, ...]:
        return self.card.variants

    @property
    def is_volumetric(self) -> bool:
        return self.card.preprocessing.dimensions == 3

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.card, self.network)

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.card, self.network, self.spread, self.runner)

    def predict(self, image: PictureLike) -> Prediction:
        """Predict a picture or volume file, or an array `[H, W]` or `[H, W, C]` in the training images' units."""
        return next(self.predictor.predict_all([self.read(image)]))

    def with_spread(self, spread: float) -> "Model":
        """This model with each variant's departure from the consensus scaled: 0 is none, 1 is as trained."""
        if not 0 <= spread < math.inf:
            raise RatersegError(f"{argument('spread')} is {spread}. Give a number of 0 or more; 1 is as trained.")
        return Model(self.card, self.network, self.history, spread)

    def describe(self) -> str:
        """How each variant draws, which draw alike, and why there are this many styles."""
        return "\n".join([*style_count_lines(self.card.style_errors), *habit_lines(self.card.habits)])

    def classify_style(self, image: PictureLike, mask: PictureLike) -> dict[str, float]:
        """The probability that `mask` is in each style.

        The mask is a file or `[H, W]` array in the label values of the training masks, or boolean `[K, H, W]`.
        """
        opened = self.read(image)
        [probabilities] = self.predictor.classify(opened, self._read_mask(_source(mask), opened.grid)[None])
        return dict(zip(self.card.trained_variants, probabilities.tolist(), strict=True))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Save into a new or empty folder."""
        with sole_writer(Path(folder)):
            check_output_folder(Path(folder))
            self.write(Path(folder))

    def write(self, folder: Path) -> None:
        """Write over an earlier state of this same model."""
        write_model(folder, self.card, self.network)
        write_history(folder / LOG_NAME, self.history)

    def read(self, image: PictureLike) -> Image:
        return load_image(_source(image), self.card.preprocessing.dimensions, self.card.preprocessing.apply_exif)

    def check_new_name(self, name: str) -> None:
        if not name.strip() or name != name.strip() or not name.isprintable():
            raise RatersegError(f"{name!r} cannot name a style. Give some text, without spaces around it.")
        if folded(name) in map(folded, (*self.variants, *RESERVED)):
            raise RatersegError(f"The model already has an output called '{name}'. Choose another name.")

    def check_suits(self, data: Dataset) -> None:
        wanted, given = KINDS[self.card.preprocessing.dimensions], KINDS[data.dimensions]
        if wanted != given:
            raise RatersegError(f"{data.origin}: holds {given}s, and the model is for {wanted}s. Give it {wanted}s.")

    def with_personal_style(self, name: str, same_as: str | None, network: Method | None = None) -> "Model":
        """With one more variant: another name for `same_as`, or the style that was last fitted in `network`."""
        self.check_new_name(name)
        personal = (*self.card.personal, PersonalStyle(name, same_as))
        card = replace(self.card, personal=personal, format_1_fingerprint=None)
        return Model(card, network or self.network, self.history, self.spread)

    def _read_mask(self, mask: Source, grid: Grid) -> Mask:
        structures, apply_exif = self.card.structures, self.card.preprocessing.apply_exif
        if isinstance(mask, np.ndarray) and mask.dtype == bool and mask.shape == (len(structures), *grid.shape):
            return mask
        if not structures.labels and len(structures) > 1:
            raise RatersegError("These structures have no label values. Give the mask as a boolean [K, H, W] array.")
        return MaskReader.for_outputs(structures, apply_exif).read_checked(on_grid(mask, grid), None, grid.shape)


def load_model(folder: str | os.PathLike[str], *, device: str = "auto") -> Model:
    """Open a model folder. This needs no internet connection, and runs no code from the files."""
    card, network = read_model(Path(folder))
    return Model(card, on_device(network, choose_device(device)), read_history(Path(folder) / LOG_NAME))


def on_device(network: Method, device: torch.device) -> Method:
    return network.to(device).to(memory_format=torch.channels_last)


def _source(picture: PictureLike) -> Source:
    return Path(picture) if isinstance(picture, str | os.PathLike) else np.asarray(picture)
