"""What a model says about one image."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np
from scipy.special import entr, logit
from torch import Tensor

from raterseg.arrays import Array, Floats, Mask, Shape
from raterseg.data.structures import Structures
from raterseg.errors import RatersegError, unknown
from raterseg.io.grids import Turn
from raterseg.metrics.agreement import mean_pairwise_dice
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
        variants: tuple[str, ...],
        structures: Structures,
        shape: Shape,
        sampler: Callable[[int, int], Tensor],
        turn: Turn | None = None,
    ) -> None:
        self._turn = turn
        self._consensus = logits[0]
        self._variants = dict(zip(variants, logits[1:], strict=True))
        self._structures = structures
        self._shape = shape
        self._sampler = sampler

    @property
    def structures(self) -> tuple[str, ...]:
        return self._structures.names

    @cached_property
    def consensus(self) -> Mask:
        return self._structures.decide(self.probabilities())

    @property
    def variants(self) -> Mapping[str, Mask]:
        """Each rater's or style's mask, by name."""
        return _VariantMasks(self)

    @cached_property
    def uncertainty(self) -> Floats:
        """`[H, W]`: the consensus's entropy in bits, the largest over structures."""
        inside = self.probabilities()
        return ((entr(inside) + entr(1 - inside)).max(axis=0) / np.float32(np.log(2))).clip(0, 1)

    @cached_property
    def disagreement(self) -> float:
        """1 - the mean pairwise Dice of the variants, the largest over structures.

        With fewer than two variants, the consensus cut at 0.25, 0.5 and 0.75 stands in for them.
        """
        if len(self._variants) > 1:
            masks = np.stack([logits.numpy() > 0 for logits in self._variants.values()])
        else:
            masks = np.stack([self._consensus.numpy() > logit(cut) for cut in _STAND_IN_CUTS])
        return 1 - min(mean_pairwise_dice(own) for own in masks.swapaxes(0, 1))

    def probabilities(self, variant: str | None = None) -> Floats:
        """`[K, H, W]`, of a variant or else of the consensus."""
        if variant is not None and variant not in self._variants:
            raise unknown("variant", variant, self._variants)
        return self._enlarged(self._consensus if variant is None else self._variants[variant])

    def labels(self, variant: str | None = None) -> Array:
        """A variant, or else the consensus, as one picture in the label values of the training masks."""
        if not self._structures.fit_one_picture:
            raise RatersegError("These structures do not fit in one picture. Use .consensus or .variants[name].")
        return self._structures.to_picture(self._structures.decide(self.probabilities(variant)))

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


class _VariantMasks(Mapping[str, Mask]):
    def __init__(self, prediction: Prediction) -> None:
        self._prediction = prediction

    def __getitem__(self, name: str) -> Mask:
        return self._prediction._structures.decide(self._prediction._enlarged(self._prediction._variants[name]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._prediction._variants)

    def __len__(self) -> int:
        return len(self._prediction._variants)
