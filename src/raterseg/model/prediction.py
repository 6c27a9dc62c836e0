"""What a model says about one image."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logit
from torch import Tensor

from raterseg.arrays import Array, Floats, Mask, Shape
from raterseg.data.outputs import CONSENSUS, Output, find_output
from raterseg.errors import RatersegError, some
from raterseg.io.grids import Grid
from raterseg.io.image import Image
from raterseg.io.names import composed
from raterseg.metrics.agreement import mean_pairwise_dice
from raterseg.metrics.intervals import Estimate
from raterseg.metrics.sizes import Sizes, in_words, measure_structures, pixel_size, size_columns
from raterseg.model.card import ModelCard
from raterseg.model.plotting import MOST_PLOTTED, plot_contours
from raterseg.model.saving import save_outputs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STAND_IN_CUTS = (0.25, 0.5, 0.75)
_PIXELS_AT_ONCE = 1 << 20


class Prediction:
    """What a model says about one image. `Model.predict` makes it.

    Masks are boolean `[K, H, W]` at the image's size, in the order of `structures`. For a volume they are
    `[K, D, H, W]`, with the axes as SimpleITK reads the file. They are enlarged when asked for, so a large image with
    many raters takes little memory. A `variant` is a rater's or style's name; None or "consensus" is the consensus.

    Example:
        >>> prediction = raterseg.load_model("model").predict("new.png")
        >>> prediction.consensus.shape, prediction.variants["tight"].dtype
        ((1, 64, 64), dtype('bool'))
    """

    def __init__(
        self,
        logits: Tensor,
        card: ModelCard,
        grid: Grid,
        sampler: Callable[[int, int], Tensor],
        novelty: Callable[[], float | None] = lambda: None,
        spread: float = 1,
    ) -> None:
        """`logits` has a stack `[K, D, h, w]` for each of the card's outputs."""
        self._logits, self._card, self.grid, self._sampler = logits, card, grid, sampler
        self._measure_novelty, self._spread = novelty, spread
        self._trained = card.outputs[1 : 1 + len(card.trained_variants)]
        self._areas: dict[Output, list[int]] = {}
        self._image: Image | None = None
        self._file: Path | None = None

    def __repr__(self) -> str:
        sizes = zip(self.structures, self.areas(), strict=True)
        found = some(
            (f"{name} {area * pixel_size(self.grid):,.{2 * (self.grid.unit == 'mm')}f}" for name, area in sizes), 6
        )
        unit, variants = in_words(size_columns(self.grid)[0])[1], some(self._card.variants, 6) or "none"
        note = "; unfamiliar" if self.unfamiliar else ""
        return f"Prediction({'×'.join(map(str, self.shape))}; consensus in {unit}: {found}; variants: {variants}{note})"

    @property
    def shape(self) -> Shape:
        """The image's spatial shape."""
        return self.grid.shape

    @property
    def spacing(self) -> tuple[float, ...]:
        """The distance between neighbours along each of those axes, in millimetres where that is known."""
        return self.grid.spacing

    @property
    def affine(self) -> Floats:
        """From a volume's indices to millimetres right, anterior and superior, or a picture's to down and across."""
        return self.grid.affine

    @property
    def unfamiliar(self) -> bool | None:
        """Whether the image is unlike those that the model was made from. None if the model cannot tell."""
        return None if self._novelty is None else self._novelty > 0

    @cached_property
    def _novelty(self) -> float | None:
        return self._measure_novelty()

    @cached_property
    def measurements(self) -> dict[str, dict[str, Estimate]]:
        """By structure and measurement, such as `volume_ml`: the consensus's `value`, and from `low` to `high` the
        range that holds nine in ten raters' values. The range is NaN where the model has none."""
        ranges = self._card.ranges if self._spread == 1 else replace(self._card.ranges, margins={})
        return ranges.apply(self._sizes, self.area_range, self.grid)

    @cached_property
    def _sizes(self) -> dict[str, Sizes]:
        return measure_structures(self.consensus, self.structures, self.grid, self._card.ranges.ratios)

    @property
    def structures(self) -> tuple[str, ...]:
        """The names of the K structures."""
        return self._card.structures.names

    @cached_property
    def consensus(self) -> Mask:
        """What most raters would draw."""
        return self.masks()

    @property
    def variants(self) -> Mapping[str, Mask]:
        """Each rater's or style's mask, by name."""
        return _VariantMasks(self, self._card.variants)

    @cached_property
    def uncertainty(self) -> Floats:
        """`[H, W]`: the consensus's entropy in bits, the largest over structures."""
        inside, bits = self.probabilities().reshape(len(self.structures), -1), np.empty(self.shape, np.float32)
        for start in range(0, bits.size, _PIXELS_AT_ONCE):  # or a CT's intermediate arrays would fill the memory
            part = inside[:, start : start + _PIXELS_AT_ONCE]
            bits.ravel()[start : start + _PIXELS_AT_ONCE] = (_entropy_term(part) + _entropy_term(1 - part)).max(axis=0)
        return bits.clip(0, 1, out=bits)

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
        """Count the pixels of each structure.

        Args:
            variant: The output to measure.

        Returns:
            A count for each structure.

        Example:
            >>> areas = raterseg.load_model("model").predict("new.png").areas("loose")
        """
        if (output := find_output(self._card.outputs, variant)) not in self._areas:
            self.masks(output)
        return self._areas[output]

    def masks(self, variant: Output | str | None = None) -> Mask:
        """Give one output's masks, nested or apart as the training masks are.

        Args:
            variant: The output to give.

        Returns:
            Boolean `[K, *spatial]`.

        Example:
            >>> raterseg.load_model("model").predict("new.png").masks("tight").shape
            (1, 64, 64)
        """
        output = find_output(self._card.outputs, variant)
        masks = self._card.structures.decide(self.probabilities(output))
        self._areas[output] = _areas(masks)
        return masks

    def probabilities(self, variant: Output | str | None = None) -> Floats:
        """Give the probability that each pixel is inside each structure.

        Args:
            variant: The output to give. For the consensus it is the expected share of raters.

        Returns:
            `[K, *spatial]`, from 0 to 1.

        Example:
            >>> doubtful = abs(raterseg.load_model("model").predict("new.png").probabilities() - 0.5) < 0.3
        """
        logits = self._logits[find_output(self._card.outputs, variant).number]
        return self._card.preprocessing.restore(logits, self.grid)

    def labels(self, variant: Output | str | None = None) -> Array:
        """Give the masks as one picture in the label values of the training masks.

        Args:
            variant: The output to give.

        Returns:
            `[*spatial]`. A single structure is 0 and 255.

        Example:
            >>> raterseg.load_model("model").predict("new.png").labels().shape
            (64, 64)
        """
        if not self._card.structures.fit_one_picture:
            raise RatersegError("These structures do not fit in one picture. Use .consensus or .variants[name].")
        return self._card.structures.to_picture(self.masks(variant))

    def sample(self, n: int, seed: int = 0) -> Mask:
        """Draw plausible masks, as other raters might.

        Args:
            n: How many.
            seed: The same seed gives the same masks.

        Returns:
            Boolean `[n, K, *spatial]`.

        Example:
            >>> raterseg.load_model("model").predict("new.png").sample(5).shape
            (5, 1, 64, 64)
        """
        if n < 1:
            raise RatersegError(f"Cannot draw {n} samples. Ask for 1 or more.")
        restored = (self._card.preprocessing.restore(logits, self.grid) for logits in self._sampler(n, seed))
        return np.stack([self._card.structures.decide(probabilities) for probabilities in restored])

    def save(self, folder: str | os.PathLike[str], name: str | None = None, *, format: str | None = None) -> list[Path]:
        """Write every output's masks as `predict` lays them out. No existing file is replaced.

        Args:
            folder: Where to write. It may hold the predictions of other images.
            name: The files' name without its suffix. By default the image file's.
            format: rtstruct, dicom-seg or seg.nrrd. By default pictures are PNG, and volumes are NIfTI.

        Returns:
            The files, the consensus first.

        Example:
            >>> raterseg.load_model("model").predict("new.png").save("masks")[0].as_posix()
            'masks/consensus/new.png'
        """
        named = ((output, self.masks(output)) for output in self._card.outputs)
        return save_outputs(Path(folder), name, named, self._card, self.grid, self._file, format)

    def plot(
        self, variants: Sequence[str] | None = None, *, index: int | None = None, axes: "Axes | None" = None
    ) -> "Axes":
        """Draw the consensus and the variants as contours on the image, with Matplotlib.

        Args:
            variants: The outputs to draw beside the consensus. By default the first eight.
            index: A volume's slice, counted from the top, the front or the right. By default the most disputed one.
            axes: Where to draw. By default a new figure.

        Returns:
            The axes.

        Example:
            >>> raterseg.load_model("model").predict("new.png").plot().figure.savefig("contours.png")
        """
        asked = (
            self._card.variants[:MOST_PLOTTED]
            if variants is None
            else [variants]
            if isinstance(variants, str)
            else variants
        )
        masks = {CONSENSUS: self.consensus} | {name: self.masks(name) for name in asked}
        index = self.most_disputed_slice if index is None else index
        return plot_contours(
            self._image, masks, self.structures, self.grid, self._card.preprocessing.plane, index, axes
        )


def _entropy_term(shares: Floats) -> Floats:
    return -shares * np.log2(shares + np.float32(1e-30))


def _areas(masks: Mask) -> list[int]:
    return [int(np.count_nonzero(mask)) for mask in masks]


class _VariantMasks(Mapping[str, Mask]):
    def __init__(self, prediction: Prediction, names: tuple[str, ...]) -> None:
        self._prediction, self._names = prediction, names

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and composed(name) in map(composed, self._names)

    def __getitem__(self, name: str) -> Mask:
        if name not in self:
            raise KeyError(name)
        return self._prediction.masks(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
