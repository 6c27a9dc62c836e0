"""What a model says about one image."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from raterseg.core.arrays import Array, Floats, Mask, Shape
from raterseg.core.errors import RatersegError, some
from raterseg.core.image import Image
from raterseg.core.lazy import LazyMapping
from raterseg.core.names import respelt
from raterseg.data.outputs import CONSENSUS
from raterseg.inference.outputs import ImageOutputs
from raterseg.inference.plotting import MOST_PLOTTED, plot_contours, png_of
from raterseg.inference.saving import save_outputs
from raterseg.io.channel_files import ImageFiles
from raterseg.metrics.intervals import Estimate
from raterseg.metrics.sizes import in_words, pixel_size, size_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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

    def __init__(self, outputs: ImageOutputs, image: Image | None = None, file: ImageFiles | None = None) -> None:
        self._outputs, self._card, self._grid = outputs, outputs.card, outputs.grid
        self._image, self._file = image, file

    def __repr__(self) -> str:
        sizes = zip(self.structures, self.areas(), strict=True)
        found = some(
            (f"{name} {area * pixel_size(self._grid):,.{2 * (self._grid.unit == 'mm')}f}" for name, area in sizes), 6
        )
        unit, variants = in_words(size_columns(self._grid)[0])[1], some(self._card.variants, 6) or "none"
        note = "; unfamiliar" if self.unfamiliar else ""
        return f"Prediction({'×'.join(map(str, self.shape))}; consensus in {unit}: {found}; variants: {variants}{note})"

    def _repr_png_(self) -> bytes:
        return png_of(lambda axes: self.plot(axes=axes))

    @property
    def shape(self) -> Shape:
        """The image's spatial shape."""
        return self._grid.shape

    @property
    def spacing(self) -> tuple[float, ...]:
        """The distance between neighbours along each of those axes, in millimetres where that is known."""
        return self._grid.spacing

    @property
    def affine(self) -> Floats:
        """From a volume's indices to millimetres right, anterior and superior, or a picture's to down and across."""
        return self._grid.affine

    @property
    def unfamiliar(self) -> bool | None:
        """Whether the image is unlike those that the model was made from. None if the model cannot tell."""
        return self._outputs.unfamiliar

    @property
    def measurements(self) -> dict[str, dict[str, Estimate]]:
        """By structure and measurement, such as `volume_ml`: the consensus's `value`, and from `low` to `high` the
        range that holds nine in ten raters' values. The range is NaN where the model has none."""
        return self._outputs.measurements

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
        names = self._card.variants
        return LazyMapping(names, self.masks, lambda name: respelt([str(name)], names)[0])

    @cached_property
    def uncertainty(self) -> Floats:
        """`[H, W]`: the consensus's entropy in bits, the largest over structures."""
        return self._outputs.uncertainty()

    @property
    def disagreement(self) -> float:
        """1 - the mean pairwise Dice of the raters and discovered styles, the largest over structures.

        With fewer than two, the consensus cut at 0.25, 0.5 and 0.75 stands in for them.
        """
        return self._outputs.disagreement

    @property
    def area_range(self) -> Array:
        """`[K, 2]`: the smallest and the largest area in pixels, over the consensus and the masks of `disagreement`."""
        return self._outputs.area_range

    def areas(self, variant: str | None = None) -> list[int]:
        """Count the pixels of each structure.

        Args:
            variant: The output to measure.

        Returns:
            A count for each structure.

        Example:
            >>> areas = raterseg.load_model("model").predict("new.png").areas("loose")
        """
        return self._outputs.areas(variant)

    def masks(self, variant: str | None = None) -> Mask:
        """Give one output's masks, nested or apart as the training masks are.

        Args:
            variant: The output to give.

        Returns:
            Boolean `[K, *spatial]`.

        Example:
            >>> raterseg.load_model("model").predict("new.png").masks("tight").shape
            (1, 64, 64)
        """
        return self._outputs.masks(variant).whole()

    def objects(self, variant: str | None = None) -> Array:
        """Give each object a number of its own. Objects that touch stay apart if they did in the training masks.

        Args:
            variant: The output to give.

        Returns:
            Whole numbers `[K, *spatial]`, from 1 for each structure, and 0 for the background.

        Example:
            >>> count = raterseg.load_model("model").predict("new.png").objects().max()
        """
        return np.stack([self._outputs.objects(variant, index).whole() for index in range(len(self.structures))])

    def probabilities(self, variant: str | None = None) -> Floats:
        """Give the probability that each pixel is inside each structure.

        Args:
            variant: The output to give. For the consensus it is the expected share of raters.

        Returns:
            `[K, *spatial]`, from 0 to 1.

        Example:
            >>> doubtful = abs(raterseg.load_model("model").predict("new.png").probabilities() - 0.5) < 0.3
        """
        return self._outputs.probabilities(variant)

    def labels(self, variant: str | None = None) -> Array:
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
        return self._outputs.masks(variant).label_map(self._card.structures)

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
        return np.stack([masks.whole() for masks in self._outputs.samples(n, seed)])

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
        return save_outputs(Path(folder), name, self._outputs, self._file, format)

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
        index = self._outputs.most_disputed_slice if index is None else index
        return plot_contours(
            self._image, masks, self.structures, self._grid, self._card.preprocessing.plane, index, axes
        )
