"""Compressed DICOM pictures."""

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid

from raterseg.io.dicom.files import read_dicom_picture
from tests.volumes import dicom_slice

RAMP = np.add.outer(np.arange(32) * 60, np.arange(40) * 50).astype(np.uint16)
SIGNED = RAMP.astype(np.int16) - 2000
COLOUR = np.stack([RAMP >> 4, RAMP[::-1] >> 4, RAMP[:, ::-1] >> 5], axis=-1).astype(np.uint8)


def lossless(pixels, **options):
    return imagecodecs.jpeg8_encode(pixels, lossless=True, **options)


@pytest.mark.parametrize(
    ("syntax", "pixels", "encode", "error"),
    [
        (uid.JPEGExtended12Bit, RAMP, lambda a: imagecodecs.jpeg8_encode(a, level=100, bitspersample=12), 4),
        (uid.JPEGLosslessSV1, SIGNED, lambda a: lossless(a.view(np.uint16) & 4095, bitspersample=12), 0),
        (uid.JPEGLosslessSV1, COLOUR, lambda a: lossless(a, colorspace="RGB", outcolorspace="RGB"), 0),
        (uid.JPEGLossless, RAMP, lambda a: lossless(a, predictor=6, bitspersample=12), 0),
        (uid.HTJ2KLosslessRPCL, COLOUR, lambda a: imagecodecs.htj2k_encode(a, reversible=True), 0),
        (uid.JPEGLSLossless, SIGNED, lambda a: imagecodecs.jpegls_encode(a.view(np.uint16) & 4095), 0),
        (uid.JPEGLSLossless, COLOUR, imagecodecs.jpegls_encode, 0),
        (uid.HTJ2KLossless, RAMP, lambda a: imagecodecs.htj2k_encode(a, reversible=True), 0),
        (uid.JPEG2000Lossless, SIGNED, lambda a: imagecodecs.jpeg2k_encode(a, codecformat="j2k", bitspersample=12), 0),
        (uid.JPEG2000Lossless, COLOUR, lambda a: imagecodecs.jpeg2k_encode(a, codecformat="j2k"), 0),
    ],
)
def test_each_codec_gives_the_pixels_back(tmp_path, syntax, pixels, encode, error):
    file = dicom_slice(RAMP)
    file.set_pixel_data(pixels, *(("RGB", 8) if pixels is COLOUR else ("MONOCHROME2", 12)))
    file.PixelData = pydicom.encaps.encapsulate([bytes(encode(pixels))])
    file.file_meta.TransferSyntaxUID = syntax
    file.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    np.testing.assert_allclose(read_dicom_picture(tmp_path / "a.dcm")[0].astype(int), pixels, atol=error, rtol=0)
