"""A data set as a sequence, and one made of images in memory."""

import pickle
import warnings

import numpy as np
import pytest

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.core.image import Image
from tests.helpers import NESTED, disc, noise, write_study
from tests.volumes import ball, oblique


@pytest.fixture
def data(tmp_path):
    eye = (128 * disc(12) + 127 * disc(5)).astype(np.uint8)
    cases = [{"ann": eye, "bob": disc(11) * np.uint8(128)}, {"": eye}]
    config = f'spacing = 0.5\n{NESTED}[raters.bob]\nnot_drawn = ["cup"]'
    return raterseg.load_dataset(write_study(tmp_path, cases, config, split=["train", "test"], group=["p", "q"]))


def test_an_item_holds_the_image_and_every_opinion(data):
    item = pickle.loads(pickle.dumps(data[0]))
    assert (item.name, item.split, item.group, item.raters) == ("0", "train", "p", ("ann", "bob"))
    assert np.array_equal(item.image.values, [noise(0)])
    assert item.image.spacing == (0.5, 0.5)
    assert item.structures == ("disc", "cup")
    assert np.array_equal(item.masks, [[disc(12), disc(5)], [disc(11), disc(0)]])
    assert item.annotated.tolist() == [[True, True], [True, False]]


def test_images_are_taken_by_number_name_or_slice(data, tmp_path):
    (tmp_path / "images/1.png").unlink()  # nothing is read until it is asked for
    assert [item.raters for item in data] == [("ann", "bob"), (None,)]
    assert data[-1].name == data[np.int64(1)].name == data["1"].name == data[1:][0].name == "1"
    assert data[1:].raters == []
    with pytest.raises(IndexError, match="has 2 images"):
        data[2]
    with pytest.raises(KeyError, match="Choose from: 0, 1"):
        data["2"]


def test_a_misspelt_split_warns_and_an_absent_one_does_not(data):
    with pytest.warns(RatersegWarning, match="Did you mean 'test'.*1 in train, 0 in val, 1 in test"):
        assert len(data.subset("tset")) == 0
    with warnings.catch_warnings(action="error"):
        assert (len(data.subset("val")), len(data.subset("test"))) == (0, 1)


def test_volumes_in_memory_keep_their_place_through_a_fusion(tmp_path):
    image = Image.from_array(noise(0, ball().shape), affine=oblique())
    data = raterseg.dataset_from_arrays([image, image], [{"ann": ball(5), "bob": ball(6), "cy": ball(7)}, ball(4)])
    fused = raterseg.load_dataset(raterseg.fuse(pickle.loads(pickle.dumps(data)), tmp_path))
    assert np.array_equal([item.masks[0, 0] for item in fused], [ball(6), ball(4)])
    assert np.array_equal(fused[0].image.values, image.values)
    assert fused[0].image.affine == pytest.approx(image.affine, abs=1e-5)


@pytest.mark.filterwarnings("ignore:The images have 4 channels")
def test_no_channel_of_a_picture_in_memory_is_alpha(tmp_path):
    image = Image.from_array(noise(0, (4, 48, 48)), spacing=(2, 1))
    [item] = raterseg.load_dataset(raterseg.fuse(raterseg.dataset_from_arrays([image], [disc()]), tmp_path))
    assert np.array_equal(item.image.values, image.values)
    assert item.image.spacing == (2, 1)


@pytest.mark.parametrize(
    ("spacings", "mask", "message"),
    [
        ([(1, 1, 1)], np.ones((6, 5, 4)), r"masks\[0\]\[0\]: has the shape \(6, 5, 4\), and its image \(4, 5, 6\)"),
        ([(1, 1, 1)], np.full((4, 5, 6), np.nan), "NaN"),
        ([(1, 1), (2, 2)], np.ones((5, 6)), "spacings differ"),
        ([(1, 1), (1, 1, 1)], np.ones((5, 6)), "others are volumes"),
    ],
)
def test_arrays_that_do_not_fit_together_are_refused(spacings, mask, message):
    images = [Image.from_array(np.zeros((4, 5, 6)), spacing=spacing) for spacing in spacings]
    with pytest.raises(RatersegError, match=message):
        raterseg.dataset_from_arrays(images, [mask] * len(images))


def test_a_bare_volume_is_told_to_be_an_image():
    with pytest.raises(raterseg.RatersegError, match=r"Image\.from_array"):
        raterseg.dataset_from_arrays([np.zeros((4, 8, 8))], [np.ones((4, 8, 8))], spacing=(3, 1, 1))
