import struct
import zlib

import pytest

import raterseg
from raterseg import RatersegError
from raterseg.io.on_grid import read_volume
from raterseg.io.pictures.files import read_image
from tests.helpers import disc, noise, save, write_study
from tests.volumes import SHAPE, save_series


def test_a_huge_picture_is_refused_from_its_header(tmp_path):
    path = save(tmp_path / "a.png", noise())
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 90_000, 90_000) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(RatersegError, match=r"has 8,100,000,000 pixels.*RATERSEG_MAX_PIXELS=8100000000"):
        read_image(path)


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "gif", "tif"])
def test_the_limit_on_pixels_can_be_set(tmp_path, monkeypatch, suffix):
    path = save(tmp_path / f"a.{suffix}", noise())
    monkeypatch.setenv("RATERSEG_MAX_PIXELS", "2303")
    with pytest.raises(RatersegError, match="has 2,304 pixels"):
        read_image(path)
    monkeypatch.setenv("RATERSEG_MAX_PIXELS", "2304")
    assert read_image(path).shape == (48, 48, 1)
    monkeypatch.setenv("RATERSEG_MAX_PIXELS", "many")
    with pytest.raises(RatersegError, match="RATERSEG_MAX_PIXELS is 'many'"):
        read_image(path)


def test_a_series_counts_all_its_slices(tmp_path, monkeypatch):
    save_series(tmp_path, noise(0, SHAPE).astype("int16"))
    monkeypatch.setenv("RATERSEG_MAX_VOXELS", "1e3")
    with pytest.raises(RatersegError, match="has 2,880 voxels"):
        read_volume(tmp_path)


def test_the_limit_on_a_manifest(tmp_path, monkeypatch):
    monkeypatch.setenv("RATERSEG_MAX_TEXT_BYTES", "20")
    with pytest.raises(RatersegError, match=r"manifest\.csv: has \d+ bytes"):
        raterseg.load_dataset(write_study(tmp_path, [{"a": disc()}]))
