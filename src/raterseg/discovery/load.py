"""Making a Dataset from a manifest or a folder."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from raterseg.core.errors import argument, counted, some, warn
from raterseg.core.names import PathFinder, without_folders
from raterseg.core.sources import SUFFIXES
from raterseg.data.config import CONFIG_NAME, read_config
from raterseg.data.dataset import Dataset
from raterseg.data.loading.assemble import BadFiles, assemble
from raterseg.data.manifest import find_manifest, open_manifest, unreadable_lines

if TYPE_CHECKING:
    from raterseg.discovery.layout import Layout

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

    Args:
        path: The manifest, the folder, or an annotation tool's export.
        skip_bad: Whether to leave out, with a warning, the masks and images that cannot be used.
        invert_masks: Whether the masks are dark objects on white.
        resize_masks: Whether to resample the masks that are not on their image's grid.
        verbose: Whether to show progress.

    Returns:
        The data set. Its pixels are read when they are needed.

    Example:
        >>> raterseg.load_dataset("study").raters
        ['careless', 'jagged', 'loose', 'tight']
    """
    return open_dataset(path, "skip" if skip_bad else "refuse", invert_masks, resize_masks, verbose)


def open_dataset(
    path: str | os.PathLike[str],
    bad_files: BadFiles,
    invert_masks: bool = False,
    resize_masks: bool = False,
    verbose: bool = False,
    layout: "Layout | None" = None,
) -> Dataset:
    """`layout` is the reading of the folder, if that has been chosen."""
    location = Path(path)
    if manifest := find_manifest(location):
        table = open_manifest(manifest)
        if table.broken and bad_files != "skip":
            raise unreadable_lines(manifest, table.broken, f"Or leave them out with {argument('skip_bad', True)}.")
        location, rows, broken = manifest, table.rows, table.broken
        unused = dict.fromkeys(table.unmasked, "no row gives it a mask")
        config = read_config(PathFinder(manifest.parent).find(CONFIG_NAME))
    else:
        from raterseg.discovery.detect import find_layout  # every tool's reader, which a manifest does not need

        layout = layout or find_layout([location])
        location = location if location.resolve() == layout.root.resolve() else layout.root
        rows, config = layout.rows, layout.config
        unplaced, broken = layout.unplaced, layout.broken
        unused = {name: without_folders(why) for name, why in unplaced.items() if name.lower().endswith(SUFFIXES)}
        left = f" Not used: {counted(len(unplaced), 'file')} ({some(unplaced)})." if unplaced else ""
        warn(f"{location} has no manifest, and was read as {layout.reading}.{left} `raterseg scan` shows the details.")
    data = assemble(rows, config.with_flags(invert_masks, resize_masks), location, bad_files, verbose, broken)
    return replace(data, left_out={**data.left_out, **unused})


def as_dataset(data: DataLike, verbose: bool = False) -> Dataset:
    return data if isinstance(data, Dataset) else load_dataset(data, verbose=verbose)
