"""Mask files as people save them."""

import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

from raterseg import RatersegError, RatersegWarning
from raterseg.data.structures import Structures
from raterseg.io.pictures.antialiasing import _over_window, is_flat
from raterseg.io.pictures.labels import label_pixels, parse_label
from tests.helpers import NESTED, blobs, disc, grey, load_masks, noise, save


def indexed(indices, palette):
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(palette)
    return picture


def smooth_disc(radius):
    """Coverage from 0 to 1, as a drawing tool with anti-aliasing gives."""
    rows, columns = np.indices((48, 48))
    return (radius + 0.5 - np.hypot(rows - 24, columns - 24)).clip(0, 1)


@pytest.mark.parametrize("name", ["m.png", "m.gif", "m.tif", "m.bmp"])
def test_a_palette_of_near_black_colours_means_its_indices(tmp_path, name):
    indices = disc(16).astype(int) + disc(6)
    save(tmp_path / name, indexed(indices, [0, 0, 0, 9, 9, 9, 3, 3, 3]))
    data, masks = load_masks(tmp_path, [name])
    assert data.structures.names == ("value-1", "value-2")
    assert np.array_equal(masks[0], [indices == 1, indices == 2])


def test_a_black_and_white_palette_means_what_it_looks_like(tmp_path):
    save(tmp_path / "m.png", indexed(~disc(), [255, 255, 255, 0, 0, 0]))
    assert np.array_equal(load_masks(tmp_path, ["m.png"])[1][0, 0], disc())


def test_on_and_off_is_the_same_in_every_spelling(tmp_path):
    mask = disc()
    save(tmp_path / "ones.png", mask.astype(np.uint8))
    save(tmp_path / "grey.bmp", grey(mask))
    save(tmp_path / "bit.png", mask)
    save(tmp_path / "rgb.png", np.dstack([grey(mask)] * 3))
    save(tmp_path / "deep.png", mask * np.uint16(65535))
    tifffile.imwrite(tmp_path / "float.tif", mask.astype(np.float32))
    data, masks = load_masks(tmp_path, [path.name for path in sorted(tmp_path.iterdir())])
    assert data.structures.names == ("foreground",)
    assert masks.shape == (6, 1, 48, 48)
    assert (masks == mask).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("suffix", ["png", "bmp", "tif", "gif"])
def test_any_label_map_reads_back(tmp_path, seed, suffix):
    labels = np.array([0, 60, 130, 255], np.uint8)[blobs(np.random.default_rng(seed), 3).sum(axis=0)]
    save(tmp_path / f"m.{suffix}", labels)
    config = "[structures]\na = [60]\nb = [130]\nc = [255]\n[masks]\ninvert = false"
    masks = load_masks(tmp_path, [f"m.{suffix}"], config, labels.shape)[1]
    assert np.array_equal(masks[0], [labels == 60, labels == 130, labels == 255])


def test_jpeg_masks_are_cut_at_mid_range_with_one_warning(tmp_path):
    mask = disc(15)
    for name in ("a.jpg", "b.JPG"):
        save(tmp_path / name, grey(mask))
    with pytest.warns(RatersegWarning, match="2 JPEG masks were cut at mid-range") as seen:
        masks = load_masks(tmp_path, ["a.jpg", "b.JPG"])[1]
    assert len(seen) == 1
    assert masks.sum(axis=(1, 2, 3)).tolist() == [697, 697]


def test_a_jpeg_with_several_classes_needs_declared_values(tmp_path):
    save(tmp_path / "m.jpg", (128 * disc(20) + 127 * disc(9)).astype(np.uint8), quality=90)
    with pytest.raises(RatersegError, match=r"m\.jpg.*Declare its values"):
        load_masks(tmp_path, ["m.jpg"])
    with pytest.warns(RatersegWarning, match="snapped"):
        masks = load_masks(tmp_path, ["m.jpg"], NESTED)[1]
    assert np.array_equal(masks[0], [disc(20), disc(9)])


def test_an_anti_aliased_rim_is_no_class(tmp_path):
    outer, inner = smooth_disc(18)[..., None], smooth_disc(8)[..., None]
    save(tmp_path / "m.png", np.rint((outer - inner) * [255, 0, 0] + inner * [0, 0, 255]).astype(np.uint8))
    with pytest.warns(RatersegWarning, match="Anti-aliased"):
        data, masks = load_masks(tmp_path, ["m.png"])
    assert data.structures.names == ("colour-0000ff", "colour-ff0000")
    assert masks[0].sum(axis=(1, 2)) == pytest.approx([np.pi * 64, np.pi * (324 - 64)], rel=0.04)


def test_the_rim_between_0_and_255_does_not_become_class_128(tmp_path):
    save(tmp_path / "m.png", np.rint(255 * smooth_disc(12.3)).astype(np.uint8))
    with pytest.warns(RatersegWarning, match="Anti-aliased"):
        masks = load_masks(tmp_path, ["m.png"], "[structures]\nhalf = [128]\nfull = [255]")[1]
    assert not masks[0, 0].any()
    assert np.array_equal(masks[0, 1], disc(12.3))


def test_a_stray_pixel_is_no_class_unless_declared(tmp_path):
    picture = grey(~disc())
    picture[24, 24] = 24
    save(tmp_path / "m.png", picture)
    with pytest.warns(RatersegWarning, match="stray pixels"):
        assert (load_masks(tmp_path, ["m.png"], "[masks]\ninvert = true")[1] == disc()).all()
    masks = load_masks(tmp_path, ["m.png"], "[structures]\ndot = [24]\n[masks]\nbackground = [0, 255]")[1]
    assert masks.sum() == 1


def test_declared_colours_are_classes(tmp_path):
    left, right = disc(6, (20, 10)), disc(6, (20, 34))
    save(tmp_path / "m.png", np.dstack([grey(left), grey(right), np.zeros((48, 48), np.uint8)]))
    masks = load_masks(tmp_path, ["m.png"], '[structures]\nvein = ["#00FF00"]\nartery = [[255, 0, 0]]')[1]
    assert np.array_equal(masks[0], [right, left])


def test_alpha_holds_the_mask_only_where_it_varies(tmp_path):
    black, opaque = np.zeros((48, 48), np.uint8), np.full((48, 48), 255, np.uint8)
    save(tmp_path / "alpha.png", np.dstack([black, black, black, grey(disc())]))
    save(tmp_path / "opaque.png", np.dstack([*[grey(disc())] * 3, opaque]))
    assert (load_masks(tmp_path, ["alpha.png", "opaque.png"])[1] == disc()).all()


def test_black_on_white_is_refused_until_the_setting_is_given(tmp_path):
    save(tmp_path / "m.png", grey(~disc()))
    with pytest.raises(RatersegError, match="invert = true"):
        load_masks(tmp_path, ["m.png"])
    assert (load_masks(tmp_path, ["m.png"], "[masks]\ninvert = true")[1] == disc()).all()
    assert (load_masks(tmp_path, ["m.png"], "[masks]\ninvert = false")[1] == ~disc()).all()


def test_values_are_read_per_data_set_and_empty_is_an_opinion(tmp_path):
    save(tmp_path / "both.png", (disc(16).astype(int) + disc(6)).astype(np.uint8))
    save(tmp_path / "second.png", disc(6) * np.uint8(2))
    save(tmp_path / "none.png", np.zeros((48, 48), np.uint8))
    masks = load_masks(tmp_path, ["both.png", "second.png", "none.png"])[1]
    assert masks.any(axis=(2, 3)).tolist() == [[True, True], [False, True], [False, False]]


def test_an_undeclared_value_is_refused(tmp_path):
    save(tmp_path / "m.png", disc() * np.uint8(77))
    with pytest.raises(RatersegError, match=r"m\.png has the value 77"):
        load_masks(tmp_path, ["m.png"], NESTED)


def test_a_photograph_or_fractions_are_no_mask(tmp_path):
    save(tmp_path / "photo.png", noise())
    tifffile.imwrite(tmp_path / "soft.tif", smooth_disc(9).astype(np.float32))
    with pytest.raises(RatersegError, match=r"(?s)photo\.png.*like a photograph.*soft\.tif.*fractions"):
        load_masks(tmp_path, ["photo.png", "soft.tif"])


@pytest.mark.filterwarnings("ignore:1 mask had other proportions")
def test_another_size_is_resampled_only_on_request(tmp_path):
    save(tmp_path / "m.png", grey(disc().repeat(2, axis=0).repeat(3, axis=1)))
    with pytest.raises(
        RatersegError, match=r"m\.png is 144×96 but .*image\.png is 48×48\n.*resize_masks=True.*resize = true"
    ):
        load_masks(tmp_path, ["m.png"])
    assert (load_masks(tmp_path, ["m.png"], "[masks]\nresize = true")[1] == disc()).all()


@pytest.mark.parametrize("labels", [((1, 2), (2,)), ((1,), (2,), (3,)), ((1, 2, 3), (2, 3), (3,), (4,))])
def test_each_pixel_takes_the_label_that_its_scores_support_most(labels):
    structures = Structures(tuple(map(str, labels)), labels)
    scores = np.random.default_rng(0).random((len(labels), 20, 30), np.float32)
    support = [
        sum((score - 0.5) * (label in inside) for score, inside in zip(scores, labels, strict=True))
        for label in structures.all_labels
    ]
    assert np.array_equal(structures.to_picture(structures.decide(scores)), np.argmax(support, axis=0))


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 2), (30, 40)])
def test_flat_pixels_are_those_whose_window_has_one_value(shape):
    labels = np.random.default_rng(0).choice([0, 128, 255], shape, p=[0.9, 0.05, 0.05])
    assert np.array_equal(is_flat(labels), ndimage.minimum_filter(labels, 3) == ndimage.maximum_filter(labels, 3))


@pytest.mark.parametrize("labels", [[0, 128, 255], [0, parse_label("#ff0000")]])
def test_a_label_picture_takes_little_more_memory_than_itself(labels):
    indices = np.ones((8, 512, 512), np.uint8)
    tracemalloc.start()
    picture = label_pixels(indices, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * picture.nbytes


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 9, 1), (17, 12, 3)])
def test_the_extremes_within_a_window_are_scipys(shape):
    values = noise(0, shape)
    assert np.array_equal(_over_window(values, np.maximum), ndimage.maximum_filter(values, (5, 5, 1)))
