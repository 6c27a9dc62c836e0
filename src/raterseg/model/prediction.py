"""What a model says about one image."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np
from scipy.special import logit
from torch import Tensor

from raterseg.arrays import Array, Floats, Mask, Shape
from raterseg.data.outputs import Output, find_output
from raterseg.errors import RatersegError
from raterseg.io.grids import Grid
from raterseg.io.names import composed
from raterseg.metrics.agreement import mean_pairwise_dice
from raterseg.model.card import ModelCard

_STAND_IN_CUTS = (0.25, 0.5, 0.75)


class Prediction:
    """Masks are boolean `[K, H, W]` at the image's size, in the order of `structures`.

    For a volume they are `[K, D, H, W]`, with the axes as SimpleITK reads the file. They are enlarged when asked for,
    so a large image with many raters takes little memory. A `variant` is a name; None or "consensus" is the consensus.
    """

    def __init__(self, logits: Tensor, card: ModelCard, grid: Grid, sampler: Callable[[int, int], Tensor]) -> None:
        """`logits` has a stack `[K, D, h, w]` for each of the card's outputs."""
        self._logits, self._card, self.grid, self._sampler = logits, card, grid, sampler
        self._trained = card.outputs[1 : 1 + len(card.trained_variants)]
        self._areas: dict[Output, list[int]] = {}

    @property
    def structures(self) -> tuple[str, ...]:
        return self._card.structures.names

    @cached_property
    def consensus(self) -> Mask:
        return self.masks()

    @property
    def variants(self) -> Mapping[str, Mask]:
        """Each rater's or style's mask, by name."""
        return _VariantMasks(self, self._card.variants)

    @cached_property
    def uncertainty(self) -> Floats:
        """`[H, W]`: the consensus's entropy in bits, the largest over structures."""
        inside = self.probabilities()
        return (_entropy_term(inside) + _entropy_term(1 - inside)).max(axis=0).clip(0, 1)

    @cached_property
    def disagreement(self) -> float:
        """1 - the mean pairwise Dice of the raters and discovered styles, the largest over structures.

        With fewer than two, the consensus cut at 0.25, 0.5 and 0.75 stands in for them.
        """
        if len(self._trained) > 1:
            masks = self._logits[1 : 1 + len(self._trained)].numpy() > 0
        else:
            masks = np.stack([self._logits[0].numpy() > logit(cut) for cut in _STAND_IN_CUTS])
        return 1 - min(mean_pairwise_dice(structure) for structure in masks.swapaxes(0, 1))

    @cached_property
    def area_range(self) -> Array:
        """`[K, 2]`: the smallest and the largest area in pixels, over the consensus and the masks of `disagreement`."""
        if len(self._trained) > 1:
            # With hundreds of raters, enlarging them all just for this would take most of the time.
            order = np.argsort([_areas(self._logits[output.number].numpy() > 0) for output in self._trained], axis=0)
            extremes = {self._trained[number] for number in order[[0, -1]].ravel()}
            areas = [self.areas(output) for output in self._trained if output in extremes or output in self._areas]
        else:
            areas = [_areas(self.probabilities() > cut) for cut in _STAND_IN_CUTS]
        areas.append(self.areas())
        return np.stack([np.min(areas, axis=0), np.max(areas, axis=0)], axis=1)

    @property
    def is_empty(self) -> bool:
        """Whether the consensus finds nothing."""
        return not bool((self._logits[0] > 0).any())

    @cached_property
    def most_disputed_slice(self) -> int:
        """Counted in the canonical orientation. Where the outputs all agree, it is the slice with most on it."""
        inside = self._logits.numpy() > 0
        disputed = (inside.any(axis=0) & ~inside.all(axis=0)).sum(axis=(0, 2, 3))
        return int((disputed if disputed.any() else inside[0].sum(axis=(0, 2, 3))).argmax())

    def preview(self, shape: Shape, index: int) -> "Prediction":
        """One slice, as a picture of any size. It has no samples."""
        return Prediction(self._logits[:, :, index, None], self._card, Grid.of_picture(shape), self._sampler)

    def areas(self, variant: Output | str | None = None) -> list[int]:
        """Of each structure, in pixels."""
        if (output := find_output(self._card.outputs, variant)) not in self._areas:
            self.masks(output)
        return self._areas[output]

    def masks(self, variant: Output | str | None = None) -> Mask:
        output = find_output(self._card.outputs, variant)
        masks = self._card.structures.decide(self.probabilities(output))
        self._areas[output] = _areas(masks)
        return masks

    def probabilities(self, variant: Output | str | None = None) -> Floats:
        """`[K, H, W]`, from 0 to 1."""
        logits = self._logits[find_output(self._card.outputs, variant).number]
        return self._card.preprocessing.restore(logits, self.grid)

    def labels(self, variant: Output | str | None = None) -> Array:
        """The masks as one picture in the label values of the training masks."""
        if not self._card.structures.fit_one_picture:
            raise RatersegError("These structures do not fit in one picture. Use .consensus or .variants[name].")
        return self._card.structures.to_picture(self.masks(variant))

    def sample(self, n: int, seed: int = 0) -> Mask:
        """`[n, K, H, W]`: plausible masks, the same for the same seed."""
        if n < 1:
            raise RatersegError(f"Cannot draw {n} samples. Ask for 1 or more.")
        restored = (self._card.preprocessing.restore(logits, self.grid) for logits in self._sampler(n, seed))
        return np.stack([self._card.structures.decide(probabilities) for probabilities in restored])


def _entropy_term(shares: Floats) -> Floats:
    return -shares * np.log2(shares + np.float32(1e-30))


def _areas(masks: Mask) -> list[int]:
    return [int(np.count_nonzero(mask)) for mask in masks]


class _VariantMasks(Mapping[str, Mask]):
    def __init__(self, prediction: Prediction, names: tuple[str, ...]) -> None:
        self._prediction, self._names = prediction, names

    def __getitem__(self, name: str) -> Mask:
        if not isinstance(name, str) or composed(name) not in map(composed, self._names):
            raise KeyError(name)
        return self._prediction.masks(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
