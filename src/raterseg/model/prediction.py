"""What a model says about one image."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from scipy.special import logit

from raterseg.arrays import Array, Box, Floats, Mask, Shape
from raterseg.data.crops import Crop
from raterseg.data.outputs import CONSENSUS, Output, find_output
from raterseg.data.slab_masks import SlabMasks
from raterseg.errors import RatersegError, some
from raterseg.io.channels import ImageFiles
from raterseg.io.grids import Grid
from raterseg.io.image import Image
from raterseg.io.names import composed
from raterseg.metrics.agreement import Overlaps, mean_over_pairs
from raterseg.metrics.intervals import Estimate
from raterseg.metrics.overlap import intersections
from raterseg.metrics.sizes import Sizes, in_words, measure_structures, pixel_size, size_columns
from raterseg.model.card import ModelCard
from raterseg.model.enlarging import Enlarger
from raterseg.model.plotting import MOST_PLOTTED, plot_contours
from raterseg.model.saving import save_outputs
from raterseg.model.stacks import NOTHING, Stacks, WholeStacks, in_parts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STAND_IN_CUTS = (0.25, 0.5, 0.75)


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
        stacks: Stacks,
        card: ModelCard,
        grid: Grid,
        sampler: Callable[[int, int], Stacks],
        novelty: Callable[[], float | None] = lambda: None,
        spread: float = 1,
    ) -> None:
        """`stacks` has the card's outputs."""
        self._stacks, self._card, self.grid, self._sampler = stacks, card, grid, sampler
        self._enlarger = Enlarger(stacks, grid, card.preprocessing.plane)
        self._measure_novelty, self._spread = novelty, spread
        self._trained = card.outputs[1 : 1 + len(card.trained_variants)]
        self._areas: dict[Output, list[int]] = {}
        self._image: Image | None = None
        self._file: ImageFiles | None = None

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
        return measure_structures(self._decided(), self.structures, self.grid, self._card.ranges.ratios)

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
        bits = np.zeros(self.shape, np.float32)
        for box, part in self._uncertainty():
            bits[box] = part
        return bits

    @cached_property
    def disagreement(self) -> float:
        """1 - the mean pairwise Dice of the raters and discovered styles, the largest over structures.

        With fewer than two, the consensus cut at 0.25, 0.5 and 0.75 stands in for them.
        """
        return 1 - min(mean_over_pairs(Overlaps(shared, 0).dice()) for shared in self._shared)

    @cached_property
    def _shared(self) -> Floats:
        """`[K, n, n]`: the pixels that each pair of the masks of `disagreement` shares, at the working size."""
        has_several = len(self._trained) > 1
        count = len(self._trained) if has_several else len(_STAND_IN_CUTS)
        cuts = 0 if has_several else logit(_STAND_IN_CUTS).astype(np.float32)[:, None, None, None]
        shared = np.zeros((len(self.structures), count, count))
        for _, structure, logits in in_parts(self._stacks, slice(1, 1 + count) if has_several else slice(1)):
            masks = logits.numpy() > cuts
            shared[structure] += intersections(masks, masks)
        return shared

    @cached_property
    def area_range(self) -> Array:
        """`[K, 2]`: the smallest and the largest area in pixels, over the consensus and the masks of `disagreement`."""
        if len(self._trained) > 1:
            # With hundreds of raters, enlarging them all just for this would take most of the time.
            order = np.argsort(self._shared.diagonal(axis1=1, axis2=2).T, axis=0)
            extremes = {self._trained[number] for number in order[[0, -1]].ravel()}
            areas = [self.areas(output) for output in self._trained if output in extremes or output in self._areas]
        else:
            counts = np.zeros((len(_STAND_IN_CUTS), len(self.structures)), int)
            for _, inside in self._enlarger.slabs(0):
                counts += [[np.count_nonzero(each > cut) for each in inside] for cut in _STAND_IN_CUTS]
            areas = counts.tolist()
        areas.append(self.areas())
        return np.stack([np.min(areas, axis=0), np.max(areas, axis=0)], axis=1)

    @property
    def is_empty(self) -> bool:
        """Whether the consensus finds nothing."""
        cuts = logit(self._card.cuts or [0.5] * len(self.structures))
        return not any((logits > cuts[structure]).any() for _, structure, logits in in_parts(self._stacks, slice(1)))

    @cached_property
    def most_disputed_slice(self) -> int:
        """Counted in the canonical orientation. Where the outputs all agree, it is the slice with most on it."""
        disputed, drawn = np.zeros((2, self._stacks.shape[2]))
        for span, _, logits in in_parts(self._stacks):
            inside = logits.numpy() > 0
            disputed[span] += (inside.any(axis=0) & ~inside.all(axis=0)).sum(axis=(1, 2))
            drawn[span] += inside[0].sum(axis=(1, 2))
        share = ((disputed if disputed.any() else drawn).argmax() + 0.5) / len(drawn)
        return int(share * self.grid.slice_shape(self._enlarger.plane)[0])

    def preview(self, shape: Shape, index: int) -> "Prediction":
        """One slice, as a picture of any size. It has no samples."""
        logits = torch.full((*self._stacks.shape[:2], 1, *self._stacks.shape[3:]), NOTHING)
        shown = self._enlarger.on_slices(slice(None), slice(index, index + 1), range(len(self.structures)))
        for structure, found in shown.items():
            logits[:, structure] = found
        return Prediction(WholeStacks(logits), self._card, Grid.of_picture(shape), self._sampler)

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
            self._decided(output)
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
        return self._enlarge(find_output(self._card.outputs, variant)).whole()

    def probabilities(self, variant: Output | str | None = None) -> Floats:
        """Give the probability that each pixel is inside each structure.

        Args:
            variant: The output to give. For the consensus it is the expected share of raters.

        Returns:
            `[K, *spatial]`, from 0 to 1.

        Example:
            >>> doubtful = abs(raterseg.load_model("model").predict("new.png").probabilities() - 0.5) < 0.3
        """
        return self._enlarger.probabilities(find_output(self._card.outputs, variant).number)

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
        return self._decided(variant).label_map(self._card.structures)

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
        return np.stack([masks.whole() for masks in self._samples(n, seed)])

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
        named = ((output, self._decided(output)) for output in self._card.outputs)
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

    def _decided(self, variant: Output | str | None = None) -> SlabMasks:
        """As `masks`, for those who need not hold a large volume's structures all at once."""
        output = find_output(self._card.outputs, variant)
        return self._enlarge(output) if output.number else self._decided_consensus

    @cached_property
    def _decided_consensus(self) -> SlabMasks:
        return self._enlarge(self._card.outputs[0])

    def _enlarge(self, output: Output) -> SlabMasks:
        masks = self._enlarger.masks(output.number, self._card.structures, () if output.number else self._card.cuts)
        self._areas[output] = masks.areas
        return masks

    def _probability(self, output: int, structure: int) -> Crop:
        return self._enlarger.probability(output, structure)

    def _samples(self, count: int, seed: int) -> Iterator[SlabMasks]:
        enlarger = replace(self._enlarger, stacks=self._sampler(count, seed))
        return (enlarger.masks(number, self._card.structures) for number in range(count))

    def _uncertainty(self) -> Iterator[tuple[Box, Floats]]:
        for box, inside in self._enlarger.slabs(0):
            bits = np.zeros(inside.shape[1:], np.float32)
            for each in filter(np.any, inside):
                np.maximum(bits, _entropy_term(each) + _entropy_term(1 - each), out=bits)
            yield box, bits.clip(0, 1, out=bits)


def _entropy_term(shares: Floats) -> Floats:
    return -shares * np.log2(shares + np.float32(1e-30))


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
