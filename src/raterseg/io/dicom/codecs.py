"""A pydicom plug-in that decodes the JPEG family with imagecodecs.

pydicom's own plug-in for lossless and 12-bit JPEG is under the GPL.
"""

from functools import cache
from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels.decoders.base import Decoder

from raterseg.core.arrays import Array

_JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
_JPEG_2000 = (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K, uid.JPEG2000Lossless, uid.JPEG2000)


def decoded_pixels(file: Any) -> Array:
    syntax = file.file_meta.TransferSyntaxUID
    if not is_available(syntax) or (syntax == uid.JPEGExtended12Bit and file.BitsAllocated == 8):
        return file.pixel_array
    return _decoder(syntax).as_array(file, as_rgb=True, correct_unused_bits=True)[0]


def is_available(syntax: str) -> bool:
    return syntax in (*_JPEG, *_JPEG_LS, *_JPEG_2000)


def decode_frame(encoded: bytes, runner: Any) -> bytes:
    if runner.transfer_syntax in _JPEG:
        # Naming one colour space twice leaves the samples as they are stored, for pydicom to convert.
        spaces = {"colorspace": "RGB", "outcolorspace": "RGB"} if runner.samples_per_pixel == 3 else {}
        frame = imagecodecs.jpeg_decode(encoded, **spaces)
    elif runner.transfer_syntax in _JPEG_LS:
        frame = imagecodecs.jpegls_decode(encoded)
        runner.set_option("jls_precision", runner.bits_stored)  # where the sign is, whatever depth the encoder used
    else:
        frame = imagecodecs.jpeg2k_decode(encoded)
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", int(frame.shape[:2] != (runner.rows, runner.columns)))
    return np.ascontiguousarray(frame, runner.pixel_dtype).tobytes()


@cache
def _decoder(syntax: uid.UID) -> Any:
    """Our own, so that other users of pydicom in this process keep their plug-ins."""
    decoder = Decoder(syntax)
    decoder.add_plugin("imagecodecs", (__name__, "decode_frame"))
    return decoder
