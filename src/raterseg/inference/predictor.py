"""Running a model over images: in batches or in blended tiles, on torch or on ONNX Runtime."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from raterseg.core.arrays import Array, Box
from raterseg.core.crops import Crop, whole_box
from raterseg.core.errors import warn
from raterseg.core.grids import Grid
from raterseg.core.image import Image
from raterseg.inference.outputs import ImageOutputs
from raterseg.inference.stacks import Stacks, WholeStacks
from raterseg.inference.tiling import TILES_AT_ONCE, inputs_at_once, run_tiled, windows
from raterseg.methods.base import Method
from raterseg.methods.levelling import levelled
from raterseg.model.calibration.familiarity import is_colourful
from raterseg.model.calibration.habits import Habit, measure_habits
from raterseg.model.card import ModelCard

Runner = Callable[[Tensor], Tensor]
_FAR_OFF = 8
"""Standard deviations between an image's mean and the training set's that suggest another unit."""
_MUCH_DARKER = 3


@dataclass(frozen=True, eq=False)
class Predictor:
    card: ModelCard
    network: Method
    spread: float
    runner: Runner | None = None
    """Stands in for `logits` in predictions."""

    def logits(self, images: Tensor) -> Tensor:
        """`[B, 1 + V, K, *spatial]`, for standardised inputs: the consensus, then every variant."""
        order, fitted = self.network.order, self.network.task.fitted
        wanted = torch.cat([order, len(order) + torch.arange(fitted, device=order.device)]) if fitted else order
        consensus, variants = self.network(images, wanted)
        if self.card.calibration.levelled and not self.network.training:
            consensus = levelled(consensus, torch.tensor(self.card.calibration.levelled, device=consensus.device))
        if not self.card.variants:
            return consensus[:, None]
        if (indices := self.card.variant_indices) != list(range(len(wanted))):
            variants = variants[:, indices]
        return torch.cat([consensus[:, None], self._spread(consensus, variants)], dim=1)

    def predict_all(self, images: Iterable[Image]) -> Iterator[ImageOutputs]:
        """Images that fit the network whole go through it several at a time."""
        preprocessor, logits = self.card.preprocessing, self.runner or self.logits
        are_whole = preprocessor.patch_scale is None
        prepared = map(self._prepare, images)
        while group := list(islice(prepared, TILES_AT_ONCE if are_whole else 1)):
            if are_whole:
                inputs = torch.cat(
                    [self._inputs(stack, grid, [whole_box(stack.shape[1:])]) for stack, grid, _ in group]
                )
                outputs: list[Stacks] = [WholeStacks(part[:, :, None]) for part in self._run(logits, inputs)]
            else:
                outputs = [self._tiled(logits, len(self.card.outputs), *group[0][:2])]
            for (stack, grid, lost_colour), output in zip(group, outputs, strict=True):
                sampler, novelty = partial(self._sample, stack, grid), partial(self._novelty, stack, lost_colour)
                yield ImageOutputs(output, self.card, grid, sampler, novelty, self.spread, self.network.order.device)

    def classify(self, image: Image, masks: Iterable[Iterable[Crop]]) -> Array:
        """Probabilities `[N, V]` of the style of each mask, which has a crop for each structure.

        The evidence is averaged over the tiles that most is drawn on.
        """
        stack, preprocessor = self._stack(image), self.card.preprocessing
        tiles = windows(stack.shape[1:], preprocessor.tile)

        def classify(pairs: Tensor) -> Tensor:
            channels = preprocessor.network_channels
            return self.network.classify(pairs[:, :channels], pairs[:, channels:])[:, self.network.order]

        logits = []
        for mask in masks:
            crops = [preprocessor.resample_mask(crop, image.grid) for crop in mask]
            areas = np.array([sum(int(crop.within(tile).sum()) for crop in crops) for tile in tiles])
            count = min(max(np.count_nonzero(areas), 1), TILES_AT_ONCE)
            chosen = [tiles[index] for index in np.argsort(-areas, kind="stable")[:count]]
            drawn = torch.stack([preprocessor.padded(np.stack([crop.within(x) for crop in crops])) for x in chosen])
            pairs = torch.cat([self._inputs(stack, image.grid, chosen), drawn / 255], dim=1)
            logits.append(self._run(classify, pairs).mean(dim=0))
        return torch.stack(logits).softmax(dim=1).numpy()

    def measure_habits(self, batches: Iterable[Tensor]) -> tuple[Habit, ...]:
        """On batches of standardised inputs."""
        count = inputs_at_once(len(self.card.outputs) * len(self.card.structures), self.card.preprocessing.tile)
        outputs = (each for images in batches for part in images.split(count) for each in self._run(self.logits, part))
        return measure_habits(outputs, self.card.variants, self.card.structures.names)

    def _prepare(self, image: Image) -> tuple[Tensor, Grid, bool]:
        """The stack, the grid, and whether colours were lost. The image itself may be large, and is let go."""
        return self._stack(image), image.grid, self.card.preprocessing.channels == 1 and is_colourful(image.values)

    def _novelty(self, stack: Tensor, lost_colour: bool) -> float | None:
        excess = min((known.excess(stack) for known in self.card.calibration.familiar), default=None)
        return max(excess, 1.0) if excess is not None and lost_colour else excess

    def _stack(self, image: Image) -> Tensor:
        preprocessor = self.card.preprocessing
        stack = preprocessor.stack(image)
        if not preprocessor.is_windowed:
            standardised = preprocessor.standardise(stack.movedim(0, 1))
            is_faint = standardised.std() < 1 / _FAR_OFF**2 or 0 < _MUCH_DARKER * stack.max() < preprocessor.least_peak
            is_off = standardised.mean().abs() > _FAR_OFF
        else:
            is_faint, is_off = stack.min() == stack.max(), torch.tensor(False)
        if (is_faint or is_off) and np.ptp(image.values) > 0:
            warn(
                "An image's intensities are on another scale than the training images', so its masks may be wrong. "
                "Give images in the same type and units (8-bit, 16-bit or float) as in training."
            )
        return stack

    def _inputs(self, stack: Tensor, grid: Grid, tiles: Sequence[Box]) -> Tensor:
        preprocessor = self.card.preprocessing
        return preprocessor.standardise(torch.stack([preprocessor.cut(stack, grid, tile) for tile in tiles]))

    def _tiled(self, function: Runner, outputs: int, stack: Tensor, grid: Grid) -> Stacks:
        shape, tile = (outputs, len(self.card.structures), *stack.shape[1:]), self.card.preprocessing.tile
        device = self.network.order.device
        return run_tiled(lambda tiles: self._on_device(function, self._inputs(stack, grid, tiles)), shape, tile, device)

    def _run(self, function: Runner, images: Tensor) -> Tensor:
        return self._on_device(function, images).cpu()

    def _on_device(self, function: Runner, images: Tensor) -> Tensor:
        if self.network.training:
            self.network.eval()
        with torch.no_grad():
            return function(images.to(self.network.order.device)).float()

    def _spread(self, consensus: Tensor, others: Tensor) -> Tensor:
        return others if self.spread == 1 else (1 - self.spread) * consensus[:, None] + self.spread * others

    def _sample(self, stack: Tensor, grid: Grid, count: int, seed: int) -> Stacks:
        def draw(tiles: Tensor) -> Tensor:
            samples = self.network.sample(tiles, count, torch.Generator().manual_seed(seed))
            return samples if self.spread == 1 else self._spread(self.logits(tiles)[:, 0], samples)

        return self._tiled(draw, count, stack, grid)
