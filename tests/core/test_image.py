"""Images made from arrays."""

import numpy as np
import pytest

from raterseg import RatersegError
from raterseg.core.image import Image
from raterseg.io.on_grid import read_volume
from tests.helpers import noise
from tests.volumes import SHAPE, save_series


def test_an_array_with_a_spacing_lies_as_its_dicom_series_does(tmp_path):
    values = noise(0, SHAPE).astype(np.int16)
    save_series(tmp_path, values)
    image, series = Image.from_array(values, spacing=(2, 0.5, 0.8)), read_volume(tmp_path)
    assert np.allclose(image.affine[:, :3], series.affine[:, :3])
    assert image.digest == series.digest
    assert Image.from_array(values, affine=series.affine).grid == series.grid


def test_an_array_without_a_spacing_is_a_picture():
    assert repr(Image.from_array(noise(0, (3, 8, 9)))) == "Image(uint8 [3, 8, 9], spacing 1×1 px)"


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.zeros((8, 8, 3)), {}, "np.moveaxis"),
        (np.zeros((8, 8)), {"spacing": (1, 1, 1)}, "Give a volume as"),
        (np.zeros((8, 8)), {"spacing": (1, 0)}, "above 0"),
        (np.full((8, 8), np.nan), {}, "NaN"),
        (np.zeros(SHAPE), {"affine": np.zeros((4, 4))}, "invertible"),
        (np.zeros(SHAPE), {"affine": np.eye(4), "spacing": (1, 1, 1)}, "only one"),
    ],
)
def test_an_array_that_is_no_image_is_refused(values, options, message):
    with pytest.raises(RatersegError, match=message):
        Image.from_array(values, **options)
