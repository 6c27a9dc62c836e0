"""A prediction's contours on its image, for a notebook."""

import io
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from raterseg.core.arrays import Mask
from raterseg.core.errors import RatersegError
from raterseg.core.grids import Grid
from raterseg.core.image import Image

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = ("#56b4e9", "#f0e442", "#009e73", "#cc79a7", "#e69f00", "#0072b2", "#d55e00", "#999999")
_DASHES: tuple[Any, ...] = ("solid", "dashed", "dotted", "dashdot")
MOST_PLOTTED = len(_COLOURS)


def png_of(plot: Callable[["Axes"], object]) -> bytes:
    """Without pyplot, or a notebook would show the figure twice."""
    from matplotlib.figure import Figure

    figure, content = Figure((5.5, 4), layout="constrained"), io.BytesIO()
    plot(figure.subplots())
    figure.savefig(content, format="png")
    return content.getvalue()


def plot_contours(
    image: Image | None,
    masks: Mapping[str, Mask],
    structures: Sequence[str],
    grid: Grid,
    plane: int,
    index: int,
    axes: "Axes | None",
) -> "Axes":
    """Each output has a colour, the first white, and each structure has a kind of line."""
    from matplotlib import pyplot
    from matplotlib.lines import Line2D

    (slices, *shape), (_, down, across) = grid.slice_shape(plane), grid.slice_spacing(plane)
    if not 0 <= index < slices:
        raise RatersegError(f"There is no slice {index}. Give one from 0 to {slices - 1}.")
    axes = axes or pyplot.subplots(layout="constrained")[1]
    values = grid.slices(image.values, plane)[:, index].astype(np.float32) if image else np.zeros((1, *shape))
    is_colour = len(values) == 3 and grid.dimensions == 2
    values = values if is_colour else values[:1]
    low, high = np.percentile(values, [0.5, 99.5])
    shades = ((values - low) / (high - low or 1)).clip(0, 1)
    axes.imshow(np.moveaxis(shades, 0, -1) if is_colour else shades[0], cmap="gray", aspect=down / across)
    colours = dict(zip(masks, ["white", *(_COLOURS * len(masks))], strict=False))
    dashes = dict(zip(structures, cycle(_DASHES)))
    for name in reversed(colours):
        for mask, dash in zip(grid.slices(masks[name], plane)[:, index], dashes.values(), strict=True):
            if mask.any() and not mask.all():
                axes.contour(mask, [0.5], colors=colours[name], linestyles=dash, linewidths=1.2)
    keys = [(name, Line2D([], [], color=colour)) for name, colour in colours.items()]
    keys += [(name, Line2D([], [], color="white", linestyle=dash)) for name, dash in dashes.items() if len(dashes) > 1]
    names, lines = zip(*keys, strict=True)
    legend = axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), facecolor="0.2", labelcolor="white")
    for text in legend.get_texts():
        text.set_parse_math(False)
    axes.set_title(f"Slice {index} of 0 to {slices - 1}" if slices > 1 else "")
    axes.set_axis_off()
    return axes
