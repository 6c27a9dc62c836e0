"""Making a Dataset from a manifest, a folder or arrays."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from raterseg.arrays import Array
from raterseg.data.assemble import BadFiles, assemble
from raterseg.data.config import CONFIG_NAME, parse_config, read_config
from raterseg.data.dataset import Dataset
from raterseg.data.manifest import Row, find_manifest, open_manifest, split_name, unreadable_lines
from raterseg.errors import RatersegError, argument, counted, some, unknown, warn
from raterseg.io.names import PathFinder
from raterseg.io.sources import SUFFIXES

DataLike = Dataset | str | os.PathLike[str]


def load_dataset(
    path: str | os.PathLike[str],
    *,
    skip_bad: bool = False,
    invert_masks: bool = False,
    resize_masks: bool = False,
    verbose: bool = False,
) -> Dataset:
    """Read a manifest, a folder with `manifest.csv`, or what `scan` understands, and check every file.

    With `skip_bad`, masks and images that cannot be used are left out with a warning. `invert_masks` reads dark
    objects on white, and `resize_masks` resamples masks that are not on their image's grid.
    """
    return open_dataset(path, "skip" if skip_bad else "refuse", invert_masks, resize_masks, verbose)


def open_dataset(
    path: str | os.PathLike[str],
    bad_files: BadFiles,
    invert_masks: bool = False,
    resize_masks: bool = False,
    verbose: bool = False,
) -> Dataset:
    location = Path(path)
    if manifest := find_manifest(location):
        table = open_manifest(manifest)
        if table.broken and bad_files != "skip":
            raise unreadable_lines(manifest, table.broken, f"Or leave them out with {argument('skip_bad', True)}.")
        location, rows, broken = manifest, table.rows, table.broken
        unused = dict.fromkeys(table.unmasked, "no row gives it a mask")
        config = read_config(PathFinder(manifest.parent).find(CONFIG_NAME))
    else:
        from raterseg.data.layouts.detect import find_layout  # every tool's reader, which a manifest does not need

        layout = find_layout([location])
        location, rows, config = layout.root, layout.rows, layout.config
        unplaced, broken = layout.unplaced, layout.broken
        unused = {name: why for name, why in unplaced.items() if name.lower().endswith(SUFFIXES)}
        left = f" Not used: {counted(len(unplaced), 'file')} ({some(unplaced)})." if unplaced else ""
        warn(f"{location} has no manifest, and was read as {layout.reading}.{left} `raterseg scan` shows the details.")
    data = assemble(rows, config.with_flags(invert_masks, resize_masks), location, bad_files, verbose, broken)
    return replace(data, left_out={**data.left_out, **unused})


def dataset_from_arrays(
    images: Sequence[Array] | Array,
    masks: Sequence[Mapping[str, Array] | Sequence[Array] | Array] | Array,
    *,
    structures: Mapping[str, Sequence[int]] | None = None,
    splits: Sequence[str] | None = None,
    groups: Sequence[str] | None = None,
    spacing: float | tuple[float, float] | None = None,
) -> Dataset:
    """Make a data set from `[H, W]` or `[H, W, C]` images and `[H, W]` masks.

    Each item of `masks` belongs to one image: a dict from rater to mask, a list or `[N, H, W]` array of
    unnamed masks, or a single mask. `structures` and `spacing` mean what they do in `dataset.toml`.
    """
    for name, values in (("masks", masks), ("splits", splits), ("groups", groups)):
        if values is not None and len(values) != len(images):
            raise RatersegError(f"There are {len(images)} images but {len(values)} {name}. Give one item per image.")
    rows = []
    for index, (pixels, drawn) in enumerate(zip(images, masks, strict=True)):
        image = np.array(pixels)
        split = None if splits is None else split_name(str(splits[index]))
        if splits is not None and split is None:
            raise unknown("split", str(splits[index]), ["train", "val", "test"])
        group = None if groups is None else str(groups[index])
        for key, rater, mask in _drawn_masks(drawn):
            name = f"masks[{index}][{key!r}]"
            rows.append(Row(f"image {index}", image, np.array(mask), name, rater, split, group))
    if not rows:
        raise RatersegError("There are no masks. Give at least one image with a mask.")
    # Arrays come from code, not from a drawing tool that may have swapped black and white.
    settings = {"structures": dict(structures or {}), "spacing": spacing, "masks": {"invert": False}}
    return assemble(rows, parse_config(settings), None, "refuse", verbose=False)


def as_dataset(data: DataLike, verbose: bool = False) -> Dataset:
    return data if isinstance(data, Dataset) else load_dataset(data, verbose=verbose)


def _drawn_masks(drawn: Mapping[str, Array] | Sequence[Array] | Array) -> list[tuple[object, str | None, Array]]:
    if isinstance(drawn, Mapping):
        return [(rater, str(rater) or None, mask) for rater, mask in drawn.items() if mask is not None]
    several = [drawn] if isinstance(drawn, np.ndarray) and drawn.ndim == 2 else list(drawn)
    return [(number, None, mask) for number, mask in enumerate(several)]
