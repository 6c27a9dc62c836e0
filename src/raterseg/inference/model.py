"""A trained model: what is stored, and what users ask of it."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch
from torch import Tensor

from raterseg.core.arrays import Array, Floats, Mask
from raterseg.core.channels import ChannelError, checked_names
from raterseg.core.checked_arrays import without_torch
from raterseg.core.crops import Crop
from raterseg.core.errors import RatersegError, argument, some
from raterseg.core.grids import Grid
from raterseg.core.image import KINDS, Image
from raterseg.core.names import folded
from raterseg.core.sources import Source, UnreadableError
from raterseg.data.dataset import Dataset
from raterseg.data.masks.reader import MaskReader
from raterseg.data.outputs import RESERVED, find_output
from raterseg.inference.device import choose_device
from raterseg.inference.module import ModelModule
from raterseg.inference.prediction import Prediction
from raterseg.inference.predictor import Predictor, Runner
from raterseg.io.channel_files import ChannelFiles, ImageFiles
from raterseg.io.formats import load_image, on_grid, with_names
from raterseg.methods.base import Method
from raterseg.model.archive import unpacked
from raterseg.model.calibration.habits import style_count_lines
from raterseg.model.card import ModelCard, PersonalStyle
from raterseg.model.history import LogEntry, read_history, write_history
from raterseg.model.storage import LOG_NAME, fingerprint, read_model, write_model
from raterseg.storage.output import check_output_folder, sole_writer

PictureLike = str | os.PathLike[str] | Array | Tensor | Image | Mapping[str, str | os.PathLike[str]]
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


@dataclass(eq=False, repr=False)
class Model:
    """A trained model. Make one with `train` or `load_model`.

    Example:
        >>> raterseg.load_model("model").variants
        ('careless', 'jagged', 'loose', 'tight')
    """

    card: ModelCard
    network: Method
    history: tuple[LogEntry, ...] = ()
    spread: float = 1
    runner: Runner | None = None
    """A quicker way to run this very model."""

    def __repr__(self) -> str:
        variants = some(self.variants, 6) or "none"
        return f"Model({self.method}; structures: {some(self.structures, 6)}; variants: {variants})"

    @property
    def method(self) -> str:
        """The name of the method that trained it."""
        return self.card.method

    @property
    def structures(self) -> tuple[str, ...]:
        """The names of what it outlines, in the order of its masks."""
        return self.card.structures.names

    @property
    def variants(self) -> tuple[str, ...]:
        """Its outputs beside the consensus: the raters, the discovered styles and the personal ones."""
        return self.card.variants

    @property
    def channels(self) -> tuple[str, ...]:
        """The names of the channels that it takes, in order. Empty if the training images named none."""
        return self.card.preprocessing.channel_names

    @property
    def is_volumetric(self) -> bool:
        return self.card.preprocessing.dimensions == 3

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.card, self.network)

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.card, self.network, self.spread, self.runner)

    @overload
    def predict(self, image: PictureLike) -> Prediction: ...
    @overload
    def predict(self, image: list[Any] | tuple[PictureLike, ...]) -> list[Prediction]: ...
    def predict(self, image: Any) -> Any:
        """Predict one image, or a batch of them.

        Args:
            image: A picture or volume file, an `Image`, or an array `[H, W]` or `[H, W, C]`, in the training images'
                units. A tensor is `[H, W]` or `[C, H, W]`, or a volume as MONAI's `MetaTensor`, which holds its affine.
                Channels that have a file each are a dict from their names to the files. A list or tuple of these is
                a batch, and so are an array `[N, H, W, C]` and a tensor `[N, C, *spatial]`.

        Returns:
            The prediction, or for a batch a list of them.

        Example:
            >>> model = raterseg.load_model("model")
            >>> len(model.predict(["new.png", np.zeros((48, 64), np.uint8)]))
            2
        """
        sources = list(image) if (is_batch := _is_batch(image, self.is_volumetric)) else [image]
        images = [self.read(source) for source in sources]
        predictions = list(map(Prediction, self.predictor.predict_all(images), images, map(_files, sources)))
        return predictions if is_batch else predictions[0]

    def module(
        self, variant: str | None = None, *, spacing: Sequence[float] | None = None, affine: Floats | None = None
    ) -> ModelModule:
        """Give one output as a PyTorch module, for MONAI's inferers or as the start of your own training.

        Args:
            variant: A rater's or style's name. By default the consensus.
            spacing: Of the volumes that it will get, as in `Image.from_array`. With neither this nor `affine`, they are
                axial volumes at the training volumes' spacing.
            affine: Of those volumes, as in `Image.from_array`. A `MetaTensor` has it as `affine`.

        Returns:
            A module in evaluation mode. Training it leaves this model as it is.

        Example:
            >>> optimiser = torch.optim.AdamW(raterseg.load_model("model").module("tight").train().parameters())
        """
        number, stored = find_output(self.card.outputs, variant).number, self.card.preprocessing
        if not stored.spacing:
            return ModelModule(self.predictor, number, None)
        if spacing is None and affine is None:
            spacing = np.insert(stored.spacing[1:], stored.plane, stored.spacing[0]).tolist()
        placed = Image.from_array(np.zeros((1, 1, 1, 1)), spacing=spacing, affine=affine)
        return ModelModule(self.predictor, number, self._placed(placed, placed.values).affine)

    def with_spread(self, spread: float) -> "Model":
        """Scale each variant's departure from the consensus.

        Args:
            spread: 0 makes every variant the consensus, 1 is as trained, and more exaggerates.

        Returns:
            A model that shares this one's weights.

        Example:
            >>> exaggerated = raterseg.load_model("model").with_spread(2)
        """
        if not 0 <= spread < math.inf:
            raise RatersegError(f"{argument('spread')} is {spread}. Give a number of 0 or more; 1 is as trained.")
        return Model(self.card, self.network, self.history, spread)

    def describe(self) -> str:
        """Say how each variant draws, which draw alike, why there are this many styles, and how good it is.

        Returns:
            A few lines of text.

        Example:
            >>> print(raterseg.load_model("model").describe())
            Compared with the consensus:
            ...
        """
        card = self.card
        return "\n".join(card.calibration.lines(self.structures, style_count_lines(card.style_errors, card.styles)))

    def classify_style(self, image: PictureLike, mask: PictureLike) -> dict[str, float]:
        """Tell which style a mask is drawn in. Only a StyleSeg model can.

        Args:
            image: The image, as `predict` takes it.
            mask: A file or `[*spatial]` array in the label values of the training masks, or boolean `[K, *spatial]`.

        Returns:
            The probability of each style.

        Example:
            >>> model = raterseg.train("study", method="styleseg", styles=2, verbose=False)
            >>> list(model.classify_style("new.png", np.zeros((1, 64, 64), bool)))
            ['style-1', 'style-2']
        """
        opened = self.read(image)
        [probabilities] = self.predictor.classify(opened, [map(Crop.of, self._read_mask(as_source(mask), opened.grid))])
        return dict(zip(self.card.trained_variants, probabilities.tolist(), strict=True))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Save the model.

        Args:
            folder: A new or empty folder.

        Example:
            >>> raterseg.load_model("model").save("copy")
        """
        with sole_writer(Path(folder)):
            check_output_folder(Path(folder))
            self.write(Path(folder))

    def write(self, folder: Path) -> None:
        """Write over an earlier state of this same model."""
        write_model(folder, self.card, self.network)
        write_history(folder / LOG_NAME, self.history)

    def read(
        self,
        image: PictureLike | ChannelFiles,
        spacing: tuple[float, float] | None = None,
        channels: tuple[str, ...] = (),
    ) -> Image:
        """`spacing` and `channels` are what its data set declares."""
        stored = self.card.preprocessing
        if isinstance(image, Tensor) and self.is_volumetric:
            image = _volume(image)
        if isinstance(image, Image):
            if (dimensions := image.grid.dimensions) != stored.dimensions:
                raise RatersegError(
                    f"The image is a {KINDS[dimensions]}, and the model is for {KINDS[stored.dimensions]}s."
                )
            stored.channel_order(image.channel_names, len(image.values))
            return self._placed(image, image.values)
        source = as_source(image)
        opened = with_names(load_image(source, stored.dimensions, stored.apply_exif, spacing), channels, source)
        try:
            stored.channel_order(opened.channel_names, len(opened.values))
        except ChannelError as error:
            raise UnreadableError(source, error.cause) from error
        return self._placed(opened, source)

    def check_new_name(self, name: str) -> None:
        if not name.strip() or name != name.strip() or not name.isprintable():
            raise RatersegError(f"{name!r} cannot name a style. Give some text, without spaces around it.")
        if folded(name) in map(folded, (*self.variants, *RESERVED)):
            raise RatersegError(f"The model already has an output called '{name}'. Choose another name.")

    def check_suits(self, data: Dataset) -> None:
        wanted, given = KINDS[self.card.preprocessing.dimensions], KINDS[data.dimensions]
        if wanted != given:
            raise RatersegError(f"{data.origin}: holds {given}s, and the model is for {wanted}s. Give it {wanted}s.")
        for case in data.cases if data.has_images else ():
            if problem := self.card.preprocessing.spacing_problem(case.grid):
                raise RatersegError(f"{data.origin}: the image {case.name} {problem}.")
            try:
                self.card.preprocessing.channel_order(case.channel_names, case.channels)
            except ChannelError as error:
                raise RatersegError(f"{data.origin}: the image {case.name} {error.cause}.") from error

    def with_personal_style(self, name: str, same_as: str | None, network: Method | None = None) -> "Model":
        """With `name` for the variant `same_as`, or for the style that was last fitted in `network`."""
        if name not in self.variants:
            self.check_new_name(name)
        personal = (*self.card.personal, PersonalStyle(name, same_as))
        card = replace(self.card, personal=personal, format_1_fingerprint=None)
        return Model(card, network or self.network, self.history, self.spread)

    def _placed(self, image: Image, source: Source) -> Image:
        if problem := self.card.preprocessing.spacing_problem(image.grid):
            raise UnreadableError(source, problem)
        return image

    def _read_mask(self, mask: Source, grid: Grid) -> Mask:
        structures, apply_exif = self.card.structures, self.card.preprocessing.apply_exif
        if isinstance(mask, np.ndarray) and mask.dtype == bool and mask.shape == (len(structures), *grid.shape):
            return mask
        if not structures.labels and len(structures) > 1:
            raise RatersegError("These structures have no label values. Give the mask as a boolean [K, H, W] array.")
        return MaskReader.for_outputs(structures, apply_exif).read_checked(on_grid(mask, grid), None, grid.shape)


def load_model(folder: str | os.PathLike[str], *, device: str = "auto") -> Model:
    """Open a model. This needs no internet connection, and runs no code from the files.

    Args:
        folder: What `train` or `Model.save` wrote, or a `.raterseg` file from `export`.
        device: auto, cpu, cuda, cuda:N or mps.

    Returns:
        The model.

    Example:
        >>> raterseg.load_model("model").method
        'prism'
    """
    with unpacked(Path(folder)) as files:
        (card, network), history = read_model(files), read_history(files / LOG_NAME)
    return Model(card, on_device(network, choose_device(device)), history)


ModelLike = Model | str | os.PathLike[str]


def as_model(model: ModelLike, device: str = "auto") -> Model:
    return model if isinstance(model, Model) else load_model(model, device=device)


def on_device(network: Method, device: torch.device) -> Method:
    for weight in network.to(device).parameters():
        if weight.ndim in (4, 5):
            weight.data = weight.data.to(memory_format=_CHANNELS_LAST[weight.ndim])
    return network


def _is_batch(image: object, is_volumetric: bool) -> bool:
    """Nested lists of numbers are one picture."""
    if isinstance(image, list | tuple):
        return all(
            isinstance(each, str | os.PathLike | Image | Mapping) or getattr(each, "ndim", 0) >= 2 for each in image
        )
    return getattr(image, "ndim", 0) == 4 + (is_volumetric and isinstance(image, Tensor))


def as_source(picture: PictureLike | ChannelFiles) -> Source:
    if isinstance(picture, ChannelFiles):
        return picture
    if isinstance(picture, Image):
        return picture.values.astype(bool) if len(picture.values) > 1 else picture.values[0]
    if isinstance(picture, Tensor):
        values = without_torch(picture)
        has_channels_first = values.ndim == 3 and values.dtype != bool and len(values) <= values.shape[-1]
        return np.moveaxis(values, 0, -1) if has_channels_first else values
    return _files(picture) or np.asarray(picture)


def _volume(tensor: Tensor) -> Image:
    if (affine := getattr(tensor, "affine", None)) is None:
        raise RatersegError(
            "A plain tensor does not say how large its voxels are. Give it as raterseg.Image.from_array(tensor, "
            "spacing=(3, 0.8, 0.8)) with its own spacing, or as MONAI's MetaTensor."
        )
    return Image.from_array(without_torch(tensor), affine=without_torch(affine))


def _files(picture: object) -> ImageFiles | None:
    if isinstance(picture, Mapping):
        if not picture or not all(isinstance(file, str | os.PathLike) for file in picture.values()):
            raise RatersegError(
                "A dict needs a file for each channel. Give arrays as Image.from_array(channel_names=…)."
            )
        return ChannelFiles(tuple(map(Path, picture.values())), checked_names(list(picture)))
    return Path(picture) if isinstance(picture, str | os.PathLike) else None
