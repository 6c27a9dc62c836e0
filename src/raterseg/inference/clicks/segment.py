"""`segment`: a box or clicks on a picture, or on slices of a volume."""

import numpy as np
from numpy.typing import ArrayLike

from raterseg.core.arrays import Mask
from raterseg.core.checked_arrays import as_mask, check_same_size
from raterseg.core.errors import RatersegError, some, unknown
from raterseg.core.grids import Grid
from raterseg.core.image import Image
from raterseg.core.sources import files_of
from raterseg.inference.clicks.outline import outline
from raterseg.inference.clicks.prompts import Prompt
from raterseg.inference.model import Model, ModelLike, PictureLike, as_model, as_source
from raterseg.io.formats import load_image
from raterseg.io.on_grid import is_volume


def segment(
    image: PictureLike,
    box: ArrayLike | None = None,
    inside: ArrayLike = (),
    outside: ArrayLike = (),
    model: ModelLike | None = None,
    *,
    structure: str | None = None,
    variant: str | None = None,
    start: ArrayLike | None = None,
) -> Mask:
    """Outline an object from a box or clicks, with SAM 2.1 and no training. Its weights are downloaded once.

    Points are array indices: `(row, column)`, or in a volume `(slice, row, column)`, where each slice that has a part
    of the box or a click is outlined. To add a click, call it again with all of them: the image is encoded only once.

    Args:
        image: A picture or volume, as `Model.predict` takes it.
        box: Its first corner, and the one just past its last.
        inside: Points in the object.
        outside: Points that are not.
        model: A model or its path. Its output is the start, which clicks change only where they are. A box replaces
            the object under it.
        structure: Which of the model's to correct, if it has several.
        variant: The model's rater or style to start from. By default the consensus.
        start: A boolean `[*spatial]` mask to correct, in place of a model's.

    Returns:
        Boolean `[*spatial]`.

    Example:
        >>> raterseg.segment("new.png", box=((8, 8), (56, 56)), inside=[(32, 32)]).shape  # doctest: +SKIP
        (64, 64)
    """
    if model is None and (structure, variant) != (None, None):
        raise RatersegError("structure and variant choose among a model's outputs. Give model too, or drop them.")
    if model is not None and start is not None:
        raise RatersegError("Both model and start give a contour to start from. Drop one of them.")
    if model is None:
        opened = _opened(image)
    else:
        model = as_model(model)
        opened, row = model.read(image), structure_index(model, structure)
    prompt = Prompt.checked(opened.grid.shape, box, inside, outside)
    if model is not None:
        start = model.predict(opened).masks(variant)[row]
    if start is None and not (prompt.box or prompt.inside):
        raise RatersegError("Nothing says where the object is. Give a box, a point inside it, or a model.")
    mask = np.zeros(opened.grid.shape, bool) if start is None else as_mask(start, "start")
    check_same_size(start=mask.shape, image=opened.grid.shape)
    return outline_image(opened, prompt, mask)


def outline_image(image: Image, prompt: Prompt, start: Mask, axis: int | None = None) -> Mask:
    """`outline` for a picture or a volume. `axis` runs through a volume's slices."""
    if image.grid.dimensions == 2:
        return outline(np.moveaxis(image.values, 0, -1), prompt, start)
    axis = _slice_axis(image.grid, prompt) if axis is None else axis
    mask = start.copy()
    for index, (values, drawn) in enumerate(
        zip(*(np.moveaxis(a, axis, 0) for a in (image.values[0], mask)), strict=True)
    ):
        if (flat := prompt.on_slice(axis, index)) != Prompt():
            drawn[...] = outline(values[..., None], flat, drawn)
    return mask


def structure_index(model: Model, structure: str | None) -> int:
    if structure is None and len(model.structures) > 1:
        raise RatersegError(f"The model outlines {some(model.structures, 6)}. Name the structure to correct.")
    if structure is not None and structure not in model.structures:
        raise unknown("structure", structure, model.structures)
    return 0 if structure is None else model.structures.index(structure)


def _slice_axis(grid: Grid, prompt: Prompt) -> int:
    """That of the volume's own slices, unless the box is flat along another."""
    usual = grid.canonical(grid.plane).order[0]
    flat = [axis for axis, span in enumerate(prompt.spans) if span.stop - span.start == 1]
    return flat[0] if flat and usual not in flat else usual


def _opened(image: PictureLike) -> Image:
    if isinstance(image, Image):
        return image
    source = as_source(image)
    return load_image(source, 3 if any(map(is_volume, files_of(source))) else 2)
