"""What a model says about one image."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np
from scipy.special import logit
from torch import Tensor

from raterseg.arrays import Array, Floats, Mask, Shape
from raterseg.errors import RatersegError, unknown
from raterseg.io.grids import Turn
from raterseg.metrics.agreement import mean_pairwise_dice
from raterseg.model.card import ModelCard
from raterseg.model.preprocessing import resize

_STAND_IN_CUTS = (0.25, 0.5, 0.75)


class Prediction:
    """Masks are boolean `[K, H, W]` at the image's own size, in the order of `structures`.

    For a volume they are `[K, D, H, W]`, with the axes as SimpleITK reads the file.

    They are enlarged when asked for, so a large image with many raters takes little memory.
    """

    def __init__(
        self,
        logits: Tensor,
        card: ModelCard,
        shape: Shape,
        sampler: Callable[[int, int], Tensor],
        turn: Turn | None = None,
    ) -> None:
        self._logits, self._card, self._turn = logits, card, turn
        self._consensus = logits[0]
        self._variants = dict(zip(card.variants, logits[1:], strict=True))
        self._trained = card.trained_variants
        self._structures = card.structures
        self._shape = shape
        self._sampler = sampler
        self._areas: dict[str | None, list[int]] = {}

    @property
    def structures(self) -> tuple[str, ...]:
        return self._structures.names

    @cached_property
    def consensus(self) -> Mask:
        return self.masks()

    @property
    def variants(self) -> Mapping[str, Mask]:
        """Each rater's or style's mask, by name."""
        return _VariantMasks(self)

    @cached_property
    def uncertainty(self) -> Floats:
        """`[H, W]`: the consensus's entropy in bits, the largest over structures."""
        inside = self.probabilities()
        return (_surprise(inside) + _surprise(1 - inside)).max(axis=0).clip(0, 1)

    @cached_property
    def disagreement(self) -> float:
        """1 - the mean pairwise Dice of the raters and discovered styles, the largest over structures.

        With fewer than two, the consensus cut at 0.25, 0.5 and 0.75 stands in for them.
        """
        if len(self._trained) > 1:
            masks = np.stack([self._variants[name].numpy() > 0 for name in self._trained])
        else:
            masks = np.stack([self._consensus.numpy() > logit(cut) for cut in _STAND_IN_CUTS])
        return 1 - min(mean_pairwise_dice(own) for own in masks.swapaxes(0, 1))

    @cached_property
    def area_range(self) -> Array:
        """`[K, 2]`: the smallest and the largest area in pixels, over the consensus and the masks of `disagreement`."""
        if len(self._trained) > 1:
            # With hundreds of raters, enlarging them all just for this would take most of the time.
            order = np.argsort([_areas(self._variants[name].numpy() > 0) for name in self._trained], axis=0)
            extremes = {self._trained[number] for number in order[[0, -1]].ravel()}
            areas = [self.areas(name) for name in self._trained if name in extremes or name in self._areas]
        else:
            areas = [_areas(self.probabilities() > cut) for cut in _STAND_IN_CUTS]
        areas.append(self.areas())
        return np.stack([np.min(areas, axis=0), np.max(areas, axis=0)], axis=1)

    @property
    def is_empty(self) -> bool:
        """Whether the consensus finds nothing."""
        return not bool((self._consensus > 0).any())

    @cached_property
    def most_disputed_slice(self) -> int:
        """Of a volume, counted upright. Where the outputs all agree, it is the slice with most on it."""
        inside = self._logits.numpy() > 0
        disputed = (inside.any(axis=0) & ~inside.all(axis=0)).sum(axis=(0, 2, 3))
        return int((disputed if disputed.any() else inside[0].sum(axis=(0, 2, 3))).argmax())

    def preview(self, shape: Shape, place: int | None) -> "Prediction":
        """At another size, and of a volume one upright slice. It has no samples."""
        logits = self._logits if place is None else self._logits[:, :, place].float()
        return Prediction(logits, self._card, shape, self._sampler)

    def areas(self, variant: str | None = None) -> list[int]:
        """Of each structure, in pixels."""
        if variant not in self._areas:
            self.masks(variant)
        return self._areas[variant]

    def masks(self, variant: str | None = None) -> Mask:
        masks = self._structures.decide(self.probabilities(variant))
        self._areas[variant] = _areas(masks)
        return masks

    def probabilities(self, variant: str | None = None) -> Floats:
        """`[K, H, W]`, of a variant or else of the consensus."""
        if variant is not None and variant not in self._variants:
            raise unknown("variant", variant, self._variants)
        return self._enlarged(self._consensus if variant is None else self._variants[variant])

    def labels(self, variant: str | None = None) -> Array:
        """A variant, or else the consensus, as one picture in the label values of the training masks."""
        if not self._structures.fit_one_picture:
            raise RatersegError("These structures do not fit in one picture. Use .consensus or .variants[name].")
        return self._structures.to_picture(self.masks(variant))

    def sample(self, n: int, seed: int = 0) -> Mask:
        """`[n, K, H, W]`: plausible masks, the same for the same seed."""
        if n < 1:
            raise RatersegError(f"Cannot draw {n} samples. Ask for 1 or more.")
        return np.stack([self._structures.decide(self._enlarged(logits)) for logits in self._sampler(n, seed)])

    def _enlarged(self, logits: Tensor) -> Floats:
        # Logits vary smoothly across an edge, where probabilities would enlarge into steps.
        if self._turn is None:
            return resize(logits, self._shape).sigmoid().numpy()
        probabilities = np.empty((len(logits), *self._shape), np.float32)
        upright = self._turn.apply(probabilities)
        for place, own in enumerate(logits.unbind(1)):
            upright[:, place] = resize(own.float(), upright.shape[2:]).sigmoid().numpy()
        return probabilities


def _surprise(shares: Floats) -> Floats:
    return -shares * np.log2(shares + np.float32(1e-30))


def _areas(masks: Mask) -> list[int]:
    return [int(np.count_nonzero(mask)) for mask in masks]


class _VariantMasks(Mapping[str, Mask]):
    def __init__(self, prediction: Prediction) -> None:
        self._prediction = prediction

    def __getitem__(self, name: str) -> Mask:
        if name not in self._prediction._variants:
            raise KeyError(name)
        return self._prediction.masks(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._prediction._variants)

    def __len__(self) -> int:
        return len(self._prediction._variants)
