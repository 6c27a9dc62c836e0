"""TIFF files are read by their own axes and colour tags."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.io.pictures.files import read_image
from tests.helpers import disc, noise, save, write_study


@pytest.mark.parametrize("count", [2, 3, 4, 6])
@pytest.mark.parametrize("writer", ["imagej", "ome", "contig", "separate"])
def test_no_channel_is_dropped(tmp_path, writer, count):
    channels = noise(0, (count, 12, 20))
    if writer in ("imagej", "ome"):
        tifffile.imwrite(
            tmp_path / "a.tif", channels, metadata={"axes": "CYX"}, photometric="minisblack", **{writer: True}
        )
    else:
        stored = np.moveaxis(channels, 0, -1) if writer == "contig" else channels
        tifffile.imwrite(tmp_path / "a.tif", stored, photometric="minisblack", planarconfig=writer)
    assert np.array_equal(read_image(tmp_path / "a.tif"), np.moveaxis(channels, 0, -1))


@pytest.mark.parametrize(
    ("photometric", "extra", "count", "kept"),
    [
        ("rgb", ["unassalpha"], 4, [0, 1, 2]),
        ("rgb", ["unspecified"], 4, [0, 1, 2, 3]),
        ("minisblack", ["assocalpha"], 2, [0]),
        ("minisblack", ["unassalpha", "unspecified"], 3, [0, 2]),
    ],
)
def test_only_what_the_file_calls_alpha_is_dropped(tmp_path, photometric, extra, count, kept):
    stored = noise(0, (12, 20, count))
    stored[..., list(set(range(count)) - set(kept))] = 255 * disc(5, shape=(12, 20))[..., None]
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric=photometric, extrasamples=extra, planarconfig="contig")
    assert np.array_equal(read_image(tmp_path / "a.tif"), stored[..., kept])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("mode", "photometric"), [("CMYK", "separated"), ("YCbCr", "ycbcr")])
def test_other_colour_spaces_are_converted_and_turned_once(tmp_path, mode, photometric, orientation):
    rgb, exif = Image.fromarray(noise(0, (12, 20, 3))), Image.Exif()
    exif[274] = orientation
    tags = {"extratags": [(274, "H", 1, orientation)], **({"subsampling": (1, 1)} if mode == "YCbCr" else {})}
    tifffile.imwrite(tmp_path / "a.tif", np.asarray(rgb.convert(mode)), photometric=photometric, **tags)
    with Image.open(save(tmp_path / "a.png", rgb, exif=exif)) as viewed:
        assert read_image(tmp_path / "a.tif") == pytest.approx(np.asarray(ImageOps.exif_transpose(viewed), int), abs=3)
    assert read_image(tmp_path / "a.tif", apply_exif=False) == pytest.approx(np.asarray(rgb, int), abs=3)


def test_an_image_with_other_channels_than_the_rest_is_refused(tmp_path):
    write_study(tmp_path, [{"a": disc()}] * 3)
    for name in "01":
        tifffile.imwrite(tmp_path / f"images/{name}.png", noise(0, (2, 48, 48)), imagej=True, metadata={"axes": "CYX"})
    with (
        pytest.warns(RatersegWarning, match="2 channels.*all are used"),
        pytest.raises(RatersegError, match=r"2\.png: has other channels than most images, which have 2"),
    ):
        raterseg.load_dataset(tmp_path)


def test_a_signal_that_is_marked_as_alpha_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(0, (12, 20, 4)))
    with pytest.raises(RatersegError, match="marked as alpha, and looks like a signal"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("table", ["green", "inverted", "photograph"])
def test_imagejs_display_table_is_no_part_of_the_image(tmp_path, table):
    colours = noise(1, (3, 256)) if table == "photograph" else np.outer([0, 1, 0], range(256))
    shown = {"photometric": "miniswhite"} if table == "inverted" else {"colormap": colours.astype(np.uint16) << 8}
    tifffile.imwrite(tmp_path / "a.tif", noise(), description="ImageJ=1.54f\n", metadata=None, **shown)
    expected = colours.T[noise()] if table == "photograph" else noise()[..., None]
    assert np.array_equal(read_image(tmp_path / "a.tif"), expected)


@pytest.mark.parametrize(
    ("shape", "options"),
    [((24, 20, 1), {}), ((1, 24, 20, 3), {}), ((24, 20, 2), {}), ((24, 20, 4), {"metadata": {"axes": "YXC"}})],
)
def test_an_array_that_was_saved_as_it_stood_is_one_picture(tmp_path, shape, options):
    tifffile.imwrite(tmp_path / "a.tif", stored := noise(0, shape), **options)
    assert np.array_equal(read_image(tmp_path / "a.tif"), stored.reshape(24, 20, -1))


def test_a_thumbnail_is_passed_over(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(noise()[::4, ::4], subfiletype=1, metadata=None)
        file.write(noise(), metadata=None)
    assert np.array_equal(read_image(tmp_path / "a.tif")[..., 0], noise())


@pytest.mark.parametrize(("bits", "dtype", "shown"), [(4, np.uint8, [255, 238, 0]), (12, np.uint16, [4095, 4094, 0])])
def test_white_is_zero_at_the_files_own_depth(tmp_path, bits, dtype, shown):
    stored = np.array([[0, 1, 2**bits - 1]] * 2, dtype)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="miniswhite", bitspersample=bits)
    assert read_image(tmp_path / "a.tif")[0, :, 0].tolist() == shown
