"""A TIFF file whose pages are slices, as Fiji, napari and microscopes save them."""

import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from defusedxml import ElementTree

from raterseg.core.arrays import Shape
from raterseg.core.grids import Grid
from raterseg.core.image import Image
from raterseg.core.limits import check_voxels
from raterseg.core.sources import UnreadableError

TIFF_SUFFIXES = (".tif", ".tiff")
_MILLIMETRES = {
    **dict.fromkeys(("um", "\u00b5m", "\u03bcm", "\\u00b5m", "micron", "microns", "micrometer"), 1e-3),
    **{"nm": 1e-6, "mm": 1.0, "cm": 10.0, "m": 1e3},
}


def stack_pages(path: Path) -> tuple[str, int]:
    """What tifffile calls the axis of its slices, `Z` or an unnamed `Q`, and their number. ("", 1) for a picture."""
    with suppress(Exception):  # a damaged file is reported when it is read
        if path.suffix.lower() in TIFF_SUFFIXES and _has_second_page(path):
            from raterseg.io.pictures.tiff import arranged, opened_tiff

            with opened_tiff(path) as tiff:
                _, axes, shape = arranged(tiff)
            return next((axis, shape[axes.index(axis)]) for axis in "ZQ" if axis in axes)
    return "", 1


def read_stack(path: Path) -> Image:
    from raterseg.io.pictures.files import is_grey
    from raterseg.io.pictures.tiff import arranged, channel_names, opened_tiff

    with opened_tiff(path) as tiff:
        parts, axes, shape = arranged(tiff)
        grid = _grid(path, tiff, axes, shape)
        stored = np.reshape(np.stack([part.asarray() for part in parts]) if parts[1:] else parts[0].asarray(), shape)
        channels = [place for place, axis in enumerate(axes) if axis in "CS"]
        values = np.moveaxis(stored, channels, range(len(channels))).reshape(-1, *grid.shape)
        if "S" in axes and is_grey(np.moveaxis(values[:3], 0, -1)):
            values = values[:1]
        names = channel_names(tiff, len(values)) if len(values) > 1 else ()
    return Image(values.view(np.uint8) if values.dtype == bool else values, grid, channel_names=names)


def read_stack_header(path: Path) -> tuple[Grid, int]:
    """Its grid, and its number of channels that are no colours."""
    from raterseg.io.pictures.tiff import arranged, opened_tiff

    with opened_tiff(path) as tiff:
        _, axes, shape = arranged(tiff)
        return _grid(path, tiff, axes, shape), shape[axes.index("C")] if "C" in axes else 1


def _has_second_page(path: Path) -> bool:
    """From a few bytes, as this is asked of every TIFF picture, and tifffile takes as long as to decode a small one."""
    with path.open("rb") as file:
        start = file.read(16)
        order, is_big = "<" if start[:2] == b"II" else ">", b"+" in start[2:4]
        offset, count, entry = ("Q", "Q", 20) if is_big else ("I", "H", 12)
        file.seek(struct.unpack_from(order + offset, start, 8 if is_big else 4)[0])
        file.seek(entry * struct.unpack(order + count, file.read(struct.calcsize(count)))[0], 1)
        return any(file.read(struct.calcsize(offset)))


def _grid(path: Path, tiff: Any, axes: str, shape: Shape) -> Grid:
    sides = {axis: side for axis, side in zip(axes, shape, strict=True) if axis not in "CS"}
    if axes.replace("C", "").replace("S", "") not in ("ZYX", "QYX"):
        found = "time points" if "T" in axes else "one picture" if len(sides) == 2 else "more than three axes"
        raise UnreadableError(
            path, f"holds {found}, and a volume is needed here. Save one stack of slices, with a Z axis, in each file"
        )
    check_voxels(path, shape)
    return Grid.of_stack(path, tuple(sides.values()), _spacing(tiff))


def _spacing(tiff: Any) -> list[float] | None:
    """In millimetres, as OME or ImageJ stores it."""
    if tiff.is_ome and (pixels := ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")) is not None:
        keys = [f"PhysicalSize{axis}" for axis in "ZYX"]
        steps = [(pixels.get(key), pixels.get(f"{key}Unit", "um")) for key in keys]
    else:
        fields, (across, down) = tiff.imagej_metadata or {}, tiff.pages.first.resolution
        unit = fields.get("unit")
        steps = [
            (fields.get("spacing", 1), fields.get("zunit", unit)),
            (down and 1 / down, fields.get("yunit", unit)),
            (across and 1 / across, unit),
        ]
    sizes = [abs(float(step or 0)) * _MILLIMETRES.get(str(unit).lower(), 0) for step, unit in steps]
    return sizes if all(sizes) else None
