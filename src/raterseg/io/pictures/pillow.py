"""PNG, JPEG and the other formats that Pillow decodes itself."""

import struct
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import Image

from raterseg.core.arrays import Array
from raterseg.core.limits import check_pixels
from raterseg.core.sources import UnreadableError
from raterseg.io.pictures.picture import ORIENTATION_TAG, Picture

HEAD = 1 << 16
_USUAL = ("PNG", "JPEG", "BMP", "GIF", "PPM")
_OTHERS = (
    *("WEBP", "AVIF", "JPEG2000", "PSD", "QOI", "SGI", "SUN", "DDS", "BLP", "MSP", "XBM", "XPM", "PIXAR", "FITS"),
    *("ICNS", "ICO", "DCX", "PCX", "DIB", "IM", "TGA"),
)
"""Not EPS, which Pillow hands to Ghostscript, nor IPTC, which may hold one. Those with weak signatures come last."""
_WHOLE_IN_FIRST_FRAME = ("JPEG", "PSD")
"""Their further frames are previews or layers."""
_PNG_DEEP_COLOUR = (b"\x10\x02", b"\x10\x04", b"\x10\x06")


def decode_with_pillow(path: Path, head: bytes) -> Picture:
    """`head` is the file's first `HEAD` bytes."""
    if _is_small_bare_png(head):  # opening it with Pillow would take longer than decoding it
        check_pixels(path, struct.unpack(">II", head[16:24]))
        return Picture(imagecodecs.png_decode(head))
    with path.open("rb") as file:
        kind, image = _opened(path, file, head)
        check_pixels(path, image.size)
        if kind not in _WHOLE_IN_FIRST_FRAME and getattr(image, "n_frames", 1) > 1:
            raise UnreadableError(path, "holds several frames. Save each as its own picture")
        if kind == "FITS" and image.mode != "L" and b"BZERO" in head:
            raise UnreadableError(path, "is a FITS file with scaled values. Save it as TIFF")
        image.load()
        orientation, palette = image.getexif().get(ORIENTATION_TAG, 1), None
        if kind == "PNG" and head[24:26] in _PNG_DEEP_COLOUR:
            pixels = imagecodecs.png_decode(path.read_bytes())  # Pillow would keep only 8 of the 16 bits
        elif image.mode == "P":
            pixels, palette = _indexed(image)
        elif image.mode in ("CMYK", "YCbCr", "LAB", "PA"):
            pixels = np.asarray(image.convert("RGBA" if image.mode == "PA" else "RGB"))
        else:
            pixels = np.asarray(image, np.uint16 if (kind, image.mode) == ("PPM", "I") else None)
    return Picture(pixels, palette, _is_lossy(kind, head), orientation=orientation)


def _opened(path: Path, file: BinaryIO, head: bytes) -> tuple[str, Image.Image]:
    """Not by `Image.open`, which has a limit on pixels that only a setting for the whole process changes."""
    for register, kinds in ((Image.preinit, _USUAL), (Image.init, _OTHERS)):
        register()
        for kind in filter(Image.OPEN.__contains__, kinds):
            reader, accepts = Image.OPEN[kind]
            if accepts(head[:16]) is True if accepts else Image.EXTENSION.get(path.suffix.lower()) == kind:
                file.seek(0)
                with suppress(*[SyntaxError] * (kind not in _USUAL)):  # its signature may fit by chance
                    return kind, reader(file, str(path))
    raise UnreadableError(path, "not a picture in a format that raterseg reads, or damaged. Save it as PNG or TIFF")


def _is_lossy(kind: str, head: bytes) -> bool:
    if kind == "WEBP":
        return b"VP8 " in head and b"VP8L" not in head.partition(b"VP8 ")[0]
    if kind == "JPEG2000":  # the 13th byte after the marker of the coding style names the wavelet, and 1 is reversible
        return head[head.find(b"\xff\x52\0", head.find(b"\xff\x4f\xff\x51")) + 13] != 1
    return kind in ("JPEG", "AVIF")


def _is_small_bare_png(head: bytes) -> bool:
    """Whether this is a whole file, with no palette before its pixels and no orientation after them."""
    return len(head) < HEAD and head[12:16] == b"IHDR" and head[37:41] == b"IDAT" and b"eXIf" not in head


def _indexed(image: Image.Image) -> tuple[Array, Array | None]:
    indices = np.asarray(image)
    colours = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
    palette = np.pad(colours, ((0, 256 - len(colours)), (0, 0)))
    if image.has_transparency_data and len(np.unique(palette[np.unique(indices)], axis=0)) == 1:
        return np.asarray(image.convert("RGBA")), None  # only the transparency tells the entries apart
    return indices, palette
