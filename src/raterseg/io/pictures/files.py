"""Decoding and writing picture files."""

import io
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from raterseg.core.arrays import Array
from raterseg.core.errors import RatersegError, brief
from raterseg.core.sources import Derived, Source, UnreadableError, first_bytes
from raterseg.io.dicom import files as dicom
from raterseg.io.pictures.picture import ORIENTATIONS, Picture
from raterseg.io.pictures.pillow import HEAD, decode_with_pillow
from raterseg.storage.output import replacing, write_bytes

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_picture(source: Source, apply_exif: bool = True, pages_are_channels: bool = False) -> Picture:
    if isinstance(source, Path):
        picture = _decode(source, pages_are_channels)
    else:
        picture = Picture(source.render() if isinstance(source, Derived) else np.asarray(source))
    pixels = picture.pixels[..., None] if picture.pixels.ndim == 2 else picture.pixels
    if pixels.ndim != 3 or (pixels.shape[2] > 4 and not picture.channels) or pixels.size == 0:
        raise UnreadableError(
            source, f"has shape {picture.pixels.shape}. Give one 2D picture, with at most 4 channels, channels last"
        )
    if pixels.dtype.kind not in "buif":
        raise UnreadableError(source, f"holds {pixels.dtype} values. Give integers or floats")
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise UnreadableError(source, "has NaN or infinite pixels. Replace them with numbers")
    if pixels.dtype == bool:
        pixels = (pixels.view(np.uint8) > 0) * np.uint8(255)
    if apply_exif and picture.rotated:
        swap, flip_rows, flip_columns = ORIENTATIONS[picture.orientation]
        pixels = pixels.swapaxes(0, 1) if swap else pixels
        pixels = pixels[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1]
    return replace(picture, pixels=np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("=")))


def image_pixels(source: Source, picture: Picture) -> Array:
    """The picture as an image, at its own depth: `[H, W, 1]` if it is grey, else with all its channels but alpha."""
    pixels = picture.pixels
    if picture.has_display_table:
        return pixels
    if picture.palette is not None:
        pixels = picture.palette[pixels[..., 0]]
    elif picture.white_is_zero and pixels.dtype.kind == "u":
        pixels = ((1 << (picture.bits or 8 * pixels.itemsize)) - 1) - pixels
    elif picture.white_is_zero:
        pixels = max(pixels.max(), 1) - pixels
    if picture.palette is None and picture.bits and picture.bits < 8:
        pixels = pixels * np.uint8(255 // ((1 << picture.bits) - 1))
    if len(picture.channels) not in (0, 3):
        return pixels
    if pixels.shape[2] in (2, 4) and not _is_transparency(pixels[..., -1]):
        raise UnreadableError(
            source,
            "its last channel is marked as alpha, and looks like a signal. If it is one, save the image as an ImageJ "
            "or OME TIFF with the axes CYX. If it is not, save the image without it",
        )
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1]
    return np.ascontiguousarray(pixels[..., :1] if is_grey(pixels) else pixels)


def read_image(source: Source, apply_exif: bool = True) -> Array:
    return image_pixels(source, read_picture(source, apply_exif))


def is_grey(pixels: Array) -> bool:
    return all(np.array_equal(pixels[..., 0], pixels[..., channel]) for channel in range(1, pixels.shape[-1]))


def png_bytes(pixels: Array) -> bytes:
    if pixels.ndim == 2 and pixels.dtype == np.uint8:  # masks are long runs, which this packs several times faster
        png = imagecodecs.PNG
        return bytes(
            imagecodecs.png_encode(np.ascontiguousarray(pixels), strategy=png.STRATEGY.RLE, filter=png.FILTER.SUB)
        )
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "PNG", compress_level=3)
    return content.getvalue()


def write_png(path: Path, pixels: Array) -> None:
    write_bytes(path, png_bytes(pixels))


def write_image(stem: Path, pixels: Array) -> Path:
    """Write `[H, W, C]` without loss: as PNG if it is 8-bit grey or colour, and else as TIFF."""
    plain = pixels[..., 0] if pixels.shape[2] == 1 else pixels
    is_png = pixels.dtype == np.uint8 and pixels.shape[2] in (1, 3)
    path = stem.with_name(stem.name + (".png" if is_png else ".tif"))
    if is_png:
        write_png(path, plain)
    else:
        import tifffile

        with replacing(path) as temporary:
            if pixels.shape[2] in (1, 3):
                tifffile.imwrite(temporary, plain, photometric="minisblack" if plain.ndim == 2 else "rgb")
            else:
                tifffile.imwrite(
                    temporary, np.moveaxis(plain, -1, 0), photometric="minisblack", metadata={"axes": "CYX"}
                )
    return path


def _is_transparency(alpha: Array) -> bool:
    """What shows of a picture is mostly of one opacity."""
    return bool(2 * np.count_nonzero(alpha == alpha.max()) >= np.count_nonzero(alpha))


def _decode(path: Path, pages_are_channels: bool) -> Picture:
    head = first_bytes(path, HEAD)
    try:
        if head[dicom.SIGNATURE] == b"DICM":
            pixels, spacing = dicom.read_dicom_picture(path)
            return Picture(pixels, spacing=spacing)
        if head.startswith(_TIFF_SIGNATURES):
            from raterseg.io.pictures.tiff import decode_tiff

            return decode_tiff(path, pages_are_channels)
        return decode_with_pillow(path, head)
    except (RatersegError, MemoryError):
        raise
    except Exception as error:  # each codec has its own exceptions for a broken file
        if str(error).endswith("-bit layers"):
            raise UnreadableError(path, "is a JPEG of more than 8 bits. Save it as PNG, TIFF or DICOM") from error
        raise UnreadableError(path, f"damaged or truncated ({brief(error)})") from error
