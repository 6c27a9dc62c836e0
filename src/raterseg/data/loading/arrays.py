"""Making a data set from arrays in memory."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from raterseg.core.arrays import Array
from raterseg.core.errors import RatersegError, some, unknown
from raterseg.core.image import Image
from raterseg.data.config import parse_config
from raterseg.data.dataset import Dataset
from raterseg.data.loading.assemble import assemble
from raterseg.data.manifest import Row, split_name
from raterseg.data.questions import UnsettledError
from raterseg.io.held import HeldImage, HeldMask


def dataset_from_arrays(
    images: Sequence[Array | Image] | Array,
    masks: Sequence[Mapping[str, Array] | Sequence[Array] | Array] | Array,
    *,
    structures: Mapping[str, Sequence[int]] | None = None,
    splits: Sequence[str] | None = None,
    groups: Sequence[str] | None = None,
    spacing: float | tuple[float, float] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Dataset:
    """Make a data set from images and masks in memory.

    Args:
        images: Pictures as `[H, W]` or `[H, W, C]` arrays, or pictures and volumes as `Image` objects.
        masks: For each image, a dict from rater to mask, a list or `[N, *spatial]` array of unnamed masks, or a
            single mask. A mask has its image's spatial shape, and holds a whole number for each class.
        structures: The mask values of each structure, as under `[structures]` in `dataset.toml`.
        splits: For each image, train, val or test.
        groups: For each image, its patient.
        spacing: Millimetres per pixel of the pictures, as one number or for rows and columns.
        settings: Further sections of `dataset.toml`, such as `{"masks": {"ignore": [255]}}`. Unless they give a rater
            a `not_drawn`, each array is an opinion on every structure.

    Returns:
        The data set.

    Example:
        >>> volume = raterseg.Image.from_array(np.zeros((4, 8, 8)), spacing=(3, 1, 1))
        >>> raterseg.dataset_from_arrays([volume], [{"ann": np.ones((4, 8, 8))}])
        1 volume, 1 mask, 1 rater (ann), structures: foreground
    """
    for name, values in (("masks", masks), ("splits", splits), ("groups", groups)):
        if values is not None and len(values) != len(images):
            raise RatersegError(f"There are {len(images)} images but {len(values)} {name}. Give one item per image.")
    if any(_is_bare_volume(image) for image in images):
        raise RatersegError(
            "These arrays seem to be volumes, or to have their channels first. Give each as an `Image`, such as "
            "raterseg.Image.from_array(voxels, spacing=(3, 0.8, 0.8)), and leave out the data set's spacing."
        )
    rows = []
    for index, (pixels, drawn) in enumerate(zip(images, masks, strict=True)):
        image = HeldImage(pixels) if isinstance(pixels, Image) else np.array(pixels)
        grid = pixels.grid if isinstance(pixels, Image) and pixels.grid.dimensions == 3 else None
        split = None if splits is None else split_name(str(splits[index]))
        if splits is not None and split is None:
            raise unknown("split", str(splits[index]), ["train", "val", "test"])
        group = None if groups is None else str(groups[index])
        for key, rater, mask in _drawn_masks(drawn, 3 if grid else 2):
            name = f"masks[{index}][{key!r}]"
            source = HeldMask(np.array(mask), grid) if grid else np.array(mask)
            rows.append(Row(f"image {index}", image, source, name, rater, split, group))
    if not rows:
        raise RatersegError("There are no masks. Give at least one image with a mask.")
    document = {"structures": dict(structures or {}), "spacing": _shared_spacing(images, spacing), **(settings or {})}
    # Arrays come from code, not from a drawing tool that may swap black and white or write masks unasked.
    document["masks"] = {"invert": False, "complete": True, **(settings or {}).get("masks", {})}
    try:
        return assemble(rows, parse_config(document), None, "refuse", verbose=False)
    except UnsettledError as error:
        questions = (question.text(lambda answer: f"give settings={answer}.") for question in error.questions)
        raise RatersegError("\n\n".join(questions)) from None


def _is_bare_volume(image: Array | Image) -> bool:
    return not isinstance(image, Image) and np.ndim(image) == 3 and np.shape(image)[-1] > 4


def _shared_spacing(images: Iterable[Array | Image], given: float | Sequence[float] | None) -> object:
    """A data set has one spacing for all its pictures."""
    grids = [image.grid for image in images if isinstance(image, Image)]
    if not grids:
        return given
    if len({grid.dimensions for grid in grids}) > 1:
        raise RatersegError("Some images are 2D pictures and others are volumes. Make a data set of each kind.")
    if given is not None:
        raise RatersegError("An Image holds its spacing. Give it to Image.from_array, and not here.")
    found = {grid.spacing if grid.unit == "mm" else None for grid in grids if grid.dimensions == 2}
    if len(found) > 1:
        raise RatersegError(f"The pictures' spacings differ ({some(found)}). Resample them to one, or give none.")
    return next(iter(found), None)


def _drawn_masks(
    drawn: Mapping[str, Array] | Sequence[Array] | Array, dimensions: int
) -> list[tuple[object, str | None, Array]]:
    if isinstance(drawn, Mapping):
        return [(rater, str(rater) or None, mask) for rater, mask in drawn.items() if mask is not None]
    several = [drawn] if isinstance(drawn, np.ndarray) and drawn.ndim == dimensions else list(drawn)
    return [(number, None, mask) for number, mask in enumerate(several)]
