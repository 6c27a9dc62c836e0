"""Image files as people save them."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.core.names import result_names, safe_names
from raterseg.io.listing import list_folder
from raterseg.io.pictures.files import read_image
from tests.helpers import disc, grey, load_masks, noise, pixels, save, write_csv, write_study


def orientation(value):
    exif = Image.Exif()
    exif[274] = value
    return exif


def test_depth_is_kept(tmp_path):
    deep = np.random.default_rng(0).integers(0, 65536, (20, 30, 3), np.uint16)
    (tmp_path / "rgb.png").write_bytes(imagecodecs.png_encode(deep))
    save(tmp_path / "grey.png", deep[..., 0])
    tifffile.imwrite(tmp_path / "float.tif", deep[..., 0] / 7 - 1000)
    assert np.array_equal(read_image(tmp_path / "rgb.png"), deep)
    assert np.array_equal(read_image(tmp_path / "grey.png"), deep[..., :1])
    assert np.array_equal(read_image(tmp_path / "float.tif"), deep[..., :1] / 7 - 1000)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P"])
def test_a_grey_picture_is_the_same_in_any_mode(tmp_path, mode):
    path = save(tmp_path / "a.png", Image.fromarray(noise()).convert(mode))
    assert np.array_equal(read_image(path), noise()[..., None])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("value", range(1, 9))
def test_exif_orientation_is_applied_as_a_viewer_does(tmp_path, value, suffix):
    path = save(tmp_path / f"a.{suffix}", noise(0, (16, 24, 3)), exif=orientation(value))
    with Image.open(path) as picture:
        assert np.array_equal(read_image(path), ImageOps.exif_transpose(picture))


def test_a_turned_image_is_reported_and_can_be_left_unturned(tmp_path):
    save(tmp_path / "a.jpg", noise(), exif=orientation(3))
    save(tmp_path / "m.png", grey(disc()))
    write_csv(tmp_path / "manifest.csv", [["image", "mask"], ["a.jpg", "m.png"]])
    with pytest.warns(RatersegWarning, match="EXIF orientation was applied to 1 file.*apply_exif = false"):
        raterseg.load_dataset(tmp_path)
    (tmp_path / "dataset.toml").write_text("[images]\napply_exif = false")
    data = raterseg.load_dataset(tmp_path)
    assert np.array_equal(data.read_image(data.cases[0]).values[0], pixels(tmp_path / "a.jpg"))


LOSSLESS = {"webp": {"lossless": True}, "ico": {"sizes": [(48, 48)]}}
LOSSLESS |= {suffix: {} for suffix in ("ppm", "jp2", "j2k", "tga", "pcx", "sgi", "im", "qoi", "dds", "dib")}


@pytest.mark.parametrize("suffix", LOSSLESS)
def test_other_formats_give_the_same_image_and_classes(tmp_path, suffix):
    labels = disc(15).astype(np.uint8) + disc(6)
    save(tmp_path / f"images/a.{suffix}", noise(0, (48, 48, 3)), **LOSSLESS[suffix])
    save(tmp_path / f"masks/a.{suffix}", np.dstack([labels] * 3), **LOSSLESS[suffix])
    (item,) = raterseg.scan(tmp_path).data
    assert np.array_equal(np.moveaxis(item.image.values, 0, -1), noise(0, (48, 48, 3)))
    assert np.array_equal(item.masks[0], [labels == 1, labels == 2])


@pytest.mark.parametrize(
    ("name", "options"), [("a.webp", {}), ("a.avif", {}), ("a.jp2", {"irreversible": True, "quality_layers": [3]})]
)
def test_a_mask_in_any_lossy_format_is_cut_at_mid_range(tmp_path, name, options):
    save(tmp_path / name, grey(disc(15)), **options)
    assert np.array_equal(load_masks(tmp_path, [name])[1][0, 0], disc(15))


def test_a_deep_pgm_keeps_its_type(tmp_path):
    found = read_image(save(tmp_path / "a.pgm", deep := noise().astype(np.uint16) * 200))
    assert found.dtype == np.uint16
    assert np.array_equal(found[..., 0], deep)


def test_postscript_is_not_opened_under_any_name(tmp_path):
    with pytest.raises(RatersegError, match="not a picture in a format that raterseg reads"):
        read_image(save(tmp_path / "a.png", noise(), format="EPS"))


def test_a_stack_is_not_taken_for_its_first_slice(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(0, (5, 20, 20)), photometric="minisblack")
    with pytest.raises(RatersegError, match="stack"):
        read_image(tmp_path / "a.tif")


def test_all_broken_files_are_listed_at_once_and_can_be_skipped(tmp_path):
    write_study(tmp_path, [{"a": disc()}] * 5)
    (tmp_path / "images/0.png").write_bytes((tmp_path / "images/0.png").read_bytes()[:900])
    (tmp_path / "masks/1-0.png").write_bytes(b"")
    (tmp_path / "masks/2-0.png").unlink()
    tifffile.imwrite(tmp_path / "images/3.png", np.full((48, 48), np.nan, np.float32))
    with pytest.raises(RatersegError, match=r"(?s)4 files.*truncated.*0 bytes.*no such file.*NaN.*skip_bad=True"):
        raterseg.load_dataset(tmp_path)
    with pytest.warns(RatersegWarning, match="Skipped 4 files"):
        assert [case.name for case in raterseg.load_dataset(tmp_path, skip_bad=True).cases] == ["4"]


def test_system_files_are_ignored(tmp_path):
    for name in ("Thumbs.db", ".DS_Store", "._x.png", "__MACOSX/y.png", "é b/x.JPG"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert list_folder(tmp_path).pictures == [tmp_path / "é b/x.JPG"]


def test_result_names_never_collide(tmp_path):
    paths = [tmp_path / name for name in ("a/x.png", "b/x.png", "b/x.jpg", "b/x_jpg.png", "b/y.1.png")]
    assert result_names(paths) == ["a/x", "b/x_png", "b/x_jpg-2", "b/x_jpg", "b/y.1"]


def test_folder_names_are_safe_and_distinct():
    names = safe_names(["../x", "consensus", "Ann", "ann", "CON", "..", "Zoë"], ["consensus"])
    assert list(names.values()) == ["_x", "consensus-2", "Ann", "ann-2", "_CON", "_", "Zoë"]
