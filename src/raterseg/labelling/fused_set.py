"""What `fuse` gives: the path of a manifest, which a notebook shows as a picture."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from raterseg.data.dataset import Dataset
from raterseg.discovery.load import load_dataset
from raterseg.inference.plotting import MOST_PLOTTED, plot_contours, png_of

if TYPE_CHECKING:
    _ThisSystemsPath = Path
else:
    _ThisSystemsPath = type(Path())  # `Path` itself has no subclasses before Python 3.12


class FusedManifest(_ThisSystemsPath):
    drawn: Dataset | None = None
    """The masks that went in. A path that is derived from this one has none."""

    def __repr__(self) -> str:
        return repr(Path(self))

    def _repr_png_(self) -> bytes | None:
        """The first image's fused contours, among those of its raters."""
        if self.drawn is None:
            return None
        fused, names = load_dataset(self), self.drawn.structures.names
        case = self.drawn.cases[0]
        result = fused.read_masks(fused.cases[0]).max(axis=0)
        masks = {"fused": result}
        order = [names.index(name) for name in fused.structures.names]
        for number, mask in enumerate(case.annotations[:MOST_PLOTTED], start=1):
            label = mask.rater or f"mask {number}"
            drawn = self.drawn.reader.read_all(replace(case, annotations=(mask,)))[0, order]
            masks[label] = masks.get(label, False) | drawn
        image, grid = self.drawn.read_image(case) if case.has_image else None, case.grid
        index = int(grid.slices(result, grid.plane).sum(axis=(0, 2, 3)).argmax())
        return png_of(lambda axes: plot_contours(image, masks, fused.structures.names, grid, grid.plane, index, axes))
