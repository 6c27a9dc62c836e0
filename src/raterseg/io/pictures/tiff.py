"""TIFF files, by their own axes and colour tags."""

import logging
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from defusedxml import ElementTree
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from raterseg.core.arrays import Array, Shape
from raterseg.core.channels import numbered_channels
from raterseg.core.limits import check_pixels
from raterseg.core.sources import UnreadableError
from raterseg.io.pictures.picture import ORIENTATION_TAG, Picture

_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_INK_SET_TAG = 332
_FEWEST_COLUMNS = 17
_GRADUAL = 10
"""The mean step between the colours of a display table is less. That of a photograph's palette is several times it."""


def opened_tiff(path: Path) -> tifffile.TiffFile:
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # its complaints come back as one exception
    return tifffile.TiffFile(path)


def arranged(tiff: tifffile.TiffFile) -> tuple[list[Any], str, Shape]:
    """The series that make the image, and its axes and shape, without those that hold nothing.

    `Q` stands for pages of which the file says nothing.
    """
    series = next((found for found in tiff.series if not found.keyframe.is_reduced), tiff.series[0])
    kept = [(name, size) for name, size in zip(series.axes, series.shape, strict=True) if size > 1 or name in "YX"]
    axes, shape = "".join(name for name, _ in kept).replace("I", "Q"), tuple(size for _, size in kept)
    twins = [other for other in tiff.series if other.shape == series.shape]
    if twins[1:]:  # OME's are images of their own, and others were written a page at a time
        return twins, ("R" if tiff.is_ome else "Q") + axes, (len(twins), *shape)
    # An array that was saved as it stood, channels last, became a page for each row.
    return twins, "YXC" if axes == "QYX" and shape[-1] < min(shape[0], _FEWEST_COLUMNS) else axes, shape


def decode_tiff(path: Path, pages_are_channels: bool) -> Picture:
    with opened_tiff(path) as tiff:
        (series, *twins), axes, shape = arranged(tiff)
        if twins or (others := axes.replace("YX", "", 1)) not in ("", "C", "S", "Q" * pages_are_channels):
            raise UnreadableError(
                path,
                "holds a stack of pictures, and a single one is needed here. If they are channels, save it as an "
                "ImageJ or OME TIFF that says so",
            )
        page, axis = series.keyframe, axes.index(others) if others else None
        axis = 2 if others == "Q" and shape[-1] < shape[0] else axis
        orientation = int(page.tags.valueof(ORIENTATION_TAG, 1))
        lossy = page.compression in _JPEG
        is_colour = len(shape) == 3 and page.samplesperpixel >= 3
        check_pixels(path, (page.imagelength, page.imagewidth) if is_colour else series.shape)
        if page.photometric == PHOTOMETRIC.CIELAB or (page.photometric == PHOTOMETRIC.YCBCR and not lossy):
            return Picture(_converted_by_libtiff(path, orientation), orientation=orientation)
        stored = series.asarray().reshape(shape)
        pixels = stored[..., None] if axis is None else np.moveaxis(stored, axis, -1)
        if page.photometric == PHOTOMETRIC.SEPARATED and page.tags.valueof(_INK_SET_TAG, 1) == 1:
            return Picture(_from_cmyk(pixels), lossy=lossy, orientation=orientation)
        if page.photometric == PHOTOMETRIC.PALETTE and len(series.pages) == 1:
            colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
            indices = pixels.astype(np.uint8) if pixels.dtype == bool else pixels
            is_table = tiff.is_imagej and _is_gradual(colours[indices.min() : int(indices.max()) + 1])
            return Picture(indices, colours.astype(np.uint8), orientation=orientation, has_display_table=is_table)
        # tifffile tags four channels as RGBA, even where it is told that they are channels.
        are_channels = "C" in series.axes and pixels.shape[2] == 4
        real = list(range(4)) if are_channels else _real_channels(page, pixels)
        is_plain = len(real) == (3 if is_colour and page.photometric not in _GREY else 1)
        return Picture(
            pixels[..., : 4 if is_colour else 2] if is_plain else pixels[..., real],
            lossy=lossy,
            white_is_zero=page.photometric == PHOTOMETRIC.MINISWHITE,
            orientation=orientation,
            channels=() if is_plain else channel_names(tiff, len(real)),
            bits=page.bitspersample if page.bitspersample in range(2, 8 * pixels.itemsize) else None,
            has_display_table=tiff.is_imagej and page.photometric == PHOTOMETRIC.MINISWHITE,
        )


def _is_gradual(colours: Array) -> bool:
    return bool(np.abs(np.diff(colours.astype(int), axis=0)).sum() < _GRADUAL * colours.size)


def _real_channels(page: Any, pixels: Array) -> list[int]:
    """All but those that the file calls alpha, and the filling of RGB to four bytes."""
    count = pixels.shape[2]
    alpha = {count - len(page.extrasamples) + place for place, kind in enumerate(page.extrasamples) if kind in _ALPHA}
    if page.photometric == PHOTOMETRIC.RGB and count == 4 and pixels.dtype.kind == "u":
        alpha |= {3} if pixels[..., 3].min() == np.iinfo(pixels.dtype).max else set()
    return [channel for channel in range(count) if channel not in alpha]


def channel_names(tiff: Any, count: int) -> tuple[str, ...]:
    """As ImageJ or OME stores them, if each channel has its own."""
    names = (tiff.imagej_metadata or {}).get("Labels", ())
    if tiff.is_ome:
        names = [
            channel.get("Name", "") for channel in ElementTree.fromstring(tiff.ome_metadata).iterfind(".//{*}Channel")
        ]
    names = tuple(str(name).strip().partition("\n")[0] for name in names)
    return names if len(names) == len(set(names) - {""}) == count else numbered_channels(count)


def _converted_by_libtiff(path: Path, orientation: int) -> Array:
    """It knows the colour tags and subsampling. It also mirrors by the orientation, which is undone here."""
    rgb = imagecodecs.tiff_decode(path.read_bytes(), asrgb=True)[..., :3]
    return rgb[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _from_cmyk(pixels: Array) -> Array:
    inks = (pixels[..., :4] >> 8 * (pixels.itemsize - 1)).astype(np.uint8)
    return np.asarray(Image.frombytes("CMYK", inks.shape[1::-1], inks.tobytes()).convert("RGB"))
