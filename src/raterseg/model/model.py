"""A trained model."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from raterseg.arrays import Array, Mask, Shape
from raterseg.data.dataset import Dataset
from raterseg.data.masks import MaskReader
from raterseg.data.outputs import RESERVED
from raterseg.errors import RatersegError, some, warn
from raterseg.io.grids import Grid, Volume
from raterseg.io.names import folded
from raterseg.io.output import check_output_folder
from raterseg.io.pictures import read_image
from raterseg.io.sources import Source, UnreadableError
from raterseg.io.volumes import OnGrid, is_volume, read_volume
from raterseg.methods.base import Method
from raterseg.model.card import ModelCard, PersonalStyle
from raterseg.model.device import choose_device
from raterseg.model.habits import Habit, habit_lines, measure_habits, style_count_lines
from raterseg.model.history import LogEntry, read_history, write_history
from raterseg.model.prediction import Prediction
from raterseg.model.preprocessing import image_tensor, volume_tensor
from raterseg.model.storage import LOG_NAME, fingerprint, read_model, write_model
from raterseg.model.tiling import TILES_AT_ONCE, run_tiled, tile_batches

_FAR_OFF = 8
"""Standard deviations between an image's mean and the training set's that suggest another unit."""

PictureLike = str | os.PathLike[str] | Array


class _Input(NamedTuple):
    pixels: Tensor
    """At the working size: a picture `[C, h, w]`, standardised, or a volume's slices `[D, h, w]`."""
    shape: Shape
    grid: Grid | None = None


class Model:
    """Make one with `train` or `load_model`."""

    def __init__(self, card: ModelCard, network: Method, history: tuple[LogEntry, ...] = (), spread: float = 1) -> None:
        self.card = card
        self.network = network
        self.history = history
        self.spread = spread
        self.runner: Callable[[Tensor], Tensor] | None = None
        """Stands in for `logits` in predictions."""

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
        return self.card.preprocessing.geometry.slicing is not None

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.card, self.network)

    def predict(self, image: PictureLike) -> Prediction:
        """Predict a picture or volume file, or an array `[H, W]` or `[H, W, C]` in the training images' units."""
        return next(self.predict_all([self.read(image)]))

    def with_spread(self, spread: float) -> "Model":
        """This model with each variant's departure from the consensus scaled: 0 is none, 1 is as trained."""
        if not 0 <= spread < math.inf:
            raise RatersegError(f"--spread is {spread}. Give a number of 0 or more; 1 is as trained.")
        return Model(self.card, self.network, self.history, spread)

    def describe(self) -> str:
        """How each variant draws, which draw alike, and why there are this many styles."""
        return "\n".join([*style_count_lines(self.card.style_errors), *habit_lines(self.card.habits)])

    def classify_style(self, image: PictureLike, mask: PictureLike) -> dict[str, float]:
        """The probability that `mask` is in each style.

        The mask is a file or `[H, W]` array in the label values of the training masks, or boolean `[K, H, W]`.
        """
        pixels = self.read(image)
        masks = self._mask_channels(_source(mask), pixels)
        return dict(zip(self.card.trained_variants, self.classify_all(pixels, masks[None])[0].tolist(), strict=True))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Save into a new or empty folder."""
        check_output_folder(Path(folder))
        self.write(Path(folder))

    def write(self, folder: Path) -> None:
        """Write over an earlier state of this same model."""
        write_model(folder, self.card, self.network)
        write_history(folder / LOG_NAME, self.history)

    def check_new_name(self, name: str) -> None:
        if not name.strip() or name != name.strip() or not name.isprintable():
            raise RatersegError(f"{name!r} cannot name a style. Give some text, without spaces around it.")
        if folded(name) in map(folded, (*self.variants, *RESERVED)):
            raise RatersegError(f"The model already has an output called '{name}'. Choose another name.")

    def check_suits(self, data: Dataset) -> None:
        if data.is_volumetric != self.is_volumetric:
            wanted, given = ("volumes", "2D pictures") if self.is_volumetric else ("2D pictures", "volumes")
            raise RatersegError(f"{data.origin}: holds {given}, and the model is for {wanted}. Give it {wanted}.")

    def with_personal_style(self, name: str, same_as: str | None, network: Method | None = None) -> "Model":
        """With one more variant: another name for `same_as`, or the style that was last fitted in `network`."""
        self.check_new_name(name)
        card = replace(self.card, personal=(*self.card.personal, PersonalStyle(name, same_as)))
        return Model(card, network or self.network, self.history, self.spread)

    def measure_habits(self, batches: Iterable[Tensor]) -> tuple[Habit, ...]:
        """On batches of standardised inputs."""
        outputs = (self._run(self.logits, image)[0] for images in batches for image in images.split(1))
        return measure_habits(outputs, self.variants, self.structures)

    def logits(self, images: Tensor) -> Tensor:
        """`[B, 1 + V, K, H, W]`, for standardised inputs: the consensus, then every variant."""
        order, fitted = self.network.order, self.network.task.fitted
        wanted = torch.cat([order, len(order) + torch.arange(fitted, device=order.device)]) if fitted else order
        consensus, variants = self.network(images, wanted)
        if not self.variants:
            return consensus[:, None]
        places = dict(zip(self.card.trained_variants, range(len(order)), strict=True))
        for style in self.card.personal:
            places[style.name] = places[style.same_as] if style.same_as else max(places.values(), default=-1) + 1
        if any(style.same_as for style in self.card.personal):
            variants = variants[:, list(places.values())]
        return torch.cat([consensus[:, None], self._spread(consensus, variants)], dim=1)

    def read(self, image: PictureLike) -> Array | Volume:
        if self.is_volumetric:
            return read_volume(_source(image))
        if is_volume(_source(image)):
            raise UnreadableError(_source(image), "is a volume, and this model is for 2D pictures")
        return read_image(_source(image), self.card.preprocessing.apply_exif)

    def predict_all(self, images: Iterable[Array | Volume]) -> Iterator[Prediction]:
        """Predict images as `read` gives them, several at a time."""
        geometry = self.card.preprocessing.geometry
        prepared = (self._prepare(pixels) for pixels in images)
        while group := list(islice(prepared, TILES_AT_ONCE if geometry.patch_scale is None else 1)):
            if geometry.patch_scale is None:
                outputs = self._run(self.runner or self.logits, torch.stack([image.pixels for image in group]))
            else:
                outputs = self._cover(self.runner or self.logits, group[0])[None]
            for image, logits in zip(group, outputs, strict=True):
                turn = geometry.slicing.turn(image.grid) if geometry.slicing and image.grid else None
                sampler = partial(self._sample, image)
                yield Prediction(logits, self.card, image.shape, sampler, turn)

    def classify_all(self, pixels: Array | Volume, masks: Mask) -> Array:
        """Probabilities `[N, V]` of the style of each mask `[N, K, H, W]`.

        Over tiles, and over the slices of a volume that most is drawn on, the evidence is averaged.
        """
        image, geometry = self._prepare(pixels), self.card.preprocessing.geometry
        channels = self.card.preprocessing.channels

        def classify(pairs: Tensor) -> Tensor:
            return self.network.classify(pairs[:, :channels], pairs[:, channels:])[:, self.network.order]

        logits = []
        for mask in masks:
            if image.grid:
                drawn = torch.stack(list(geometry.shrink_slices(mask, image.grid)))
                areas = drawn.sum(dim=(1, 2, 3))
                places = areas.argsort(descending=True)[: int(areas.count_nonzero().clamp(1, TILES_AT_ONCE))].tolist()
                pairs = torch.cat([self._in_context(image, places), drawn[places]], dim=1)
            else:
                pairs = torch.cat([image.pixels, geometry.shrink(torch.from_numpy(mask.astype(np.float32)))])[None]
            tiles = [self._run(classify, tiles) for _, tiles in tile_batches(pairs, geometry.input_shape)]
            logits.append(torch.cat(tiles).mean(dim=0))
        return torch.stack(logits).softmax(dim=1).numpy()

    def _prepare(self, pixels: Array | Volume) -> _Input:
        preprocessing = self.card.preprocessing
        if isinstance(pixels, Volume):
            slices = volume_tensor(pixels, preprocessing.geometry)
            if slices.min() == slices.max() and pixels.voxels.min() < pixels.voxels.max():
                warn("A volume's intensities all lie outside those of the training volumes. Check its units.")
            return _Input(slices, pixels.grid.shape, pixels.grid)
        image = preprocessing.standardise(image_tensor(pixels, preprocessing.channels, preprocessing.geometry))
        is_unscaled = pixels.dtype not in (np.uint8, np.uint16) and image.mean().abs() > _FAR_OFF
        if is_unscaled or image.std() < 1 / _FAR_OFF**2 < np.ptp(pixels):
            warn(
                "An image's intensities are on another scale than the training images', so its masks may be wrong. "
                "Give images in the same type and units (8-bit, 16-bit or float) as in training."
            )
        return _Input(image, pixels.shape[:2])

    def _in_context(self, volume: _Input, places: Iterable[int]) -> Tensor:
        """These slices `[N, 3, h, w]`, each between its neighbours."""
        preprocessing = self.card.preprocessing
        assert preprocessing.geometry.slicing
        assert volume.grid
        chosen = [preprocessing.geometry.slicing.with_neighbours(volume.grid, place) for place in places]
        return preprocessing.standardise(volume.pixels[torch.tensor(chosen)].float())

    def _cover(self, function: Callable[[Tensor], Tensor], image: _Input) -> Tensor:
        """Run over all tiles of a picture, or of each slice of a volume."""
        tiled = partial(run_tiled, partial(self._run, function), tile=self.card.preprocessing.geometry.input_shape)
        if image.grid is None:
            return tiled(image.pixels[None])[0]
        outputs = torch.empty(0)
        for places in torch.arange(len(image.pixels)).split(TILES_AT_ONCE):
            part = tiled(self._in_context(image, places.tolist())).movedim(0, -3)
            if not outputs.numel():
                outputs = torch.empty(*part.shape[:-3], *image.pixels.shape, dtype=torch.half)
            outputs[..., places, :, :] = part.half()
        return outputs

    def _run(self, function: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        self.network.eval()
        with torch.no_grad():
            return function(images.to(self.network.order.device)).float().cpu()

    def _spread(self, consensus: Tensor, others: Tensor) -> Tensor:
        return others if self.spread == 1 else (1 - self.spread) * consensus[:, None] + self.spread * others

    def _sample(self, image: _Input, count: int, seed: int) -> Tensor:
        def draw(tiles: Tensor) -> Tensor:
            samples = self.network.sample(tiles, count, torch.Generator().manual_seed(seed))
            return samples if self.spread == 1 else self._spread(self.logits(tiles)[:, 0], samples)

        return self._cover(draw, image)

    def _mask_channels(self, mask: Source, image: Array | Volume) -> Mask:
        shape = image.grid.shape if isinstance(image, Volume) else image.shape[:2]
        structures, apply_exif = self.card.structures, self.card.preprocessing.apply_exif
        if isinstance(mask, np.ndarray) and mask.dtype == bool and mask.shape == (len(structures), *shape):
            return mask
        if not structures.labels and len(structures) > 1:
            raise RatersegError("These structures have no label values. Give the mask as a boolean [K, H, W] array.")
        if isinstance(image, Volume) and isinstance(mask, Path):
            mask = OnGrid(mask, image.grid)
        return MaskReader.for_outputs(structures, apply_exif).read_checked(mask, None, shape)


def load_model(folder: str | os.PathLike[str], *, device: str = "auto") -> Model:
    """Open a model folder. This needs no network, and runs no code from the files."""
    card, network = read_model(Path(folder))
    return Model(card, on_device(network, choose_device(device)), read_history(Path(folder) / LOG_NAME))


def on_device(network: Method, device: torch.device) -> Method:
    return network.to(device).to(memory_format=torch.channels_last)


def _source(picture: PictureLike) -> Source:
    return Path(picture) if isinstance(picture, str | os.PathLike) else np.asarray(picture)
