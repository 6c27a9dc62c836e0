"""TIFF stacks are volumes."""

import numpy as np
import pytest
import tifffile

import raterseg
from raterseg import RatersegError
from raterseg.io.on_grid import is_volume, is_volume_case, read_volume
from tests.helpers import noise, save
from tests.volumes import SHAPE, ball, pair_manifest, save_nifti

VOXELS = noise(0, SHAPE)
IMAGEJ = {"imagej": True, "resolution": (2, 4), "metadata": {"axes": "ZYX", "spacing": 3, "unit": "um"}}
OME = {"ome": True, "metadata": {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 3}}


@pytest.mark.parametrize(
    "options", [IMAGEJ, OME, {}, {"metadata": None}, {"bigtiff": True, "byteorder": ">", "compression": "zlib"}]
)
def test_a_stack_has_its_voxels_and_their_size(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", VOXELS, **options)
    image, is_calibrated = read_volume(path), options in (IMAGEJ, OME)
    assert np.array_equal(image.values[0], VOXELS)
    assert image.spacing == pytest.approx((3e-3, 25e-5, 5e-4) if is_calibrated else (1, 1, 1))
    assert image.grid.unit == ("mm" if is_calibrated else "px")
    assert is_volume(path, is_image=True)
    assert is_volume(path) == is_calibrated


def test_pages_that_were_written_one_at_a_time_are_a_stack(tmp_path):
    for plane in VOXELS:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    assert np.array_equal(read_volume(tmp_path / "a.tif").values[0], VOXELS)


@pytest.mark.parametrize(("axes", "place"), [("ZCYX", 1), ("ZYXS", 3)])
def test_a_stack_keeps_its_channels(tmp_path, axes, place):
    channels = noise(0, (3, *SHAPE))
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(channels, 0, place), imagej=True, metadata={"axes": axes})
    assert np.array_equal(read_volume(tmp_path / "a.tif", with_channels=True).values, channels)


def test_time_points_are_no_slices(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VOXELS, imagej=True, metadata={"axes": "TYX"})
    with pytest.raises(RatersegError, match="holds time points"):
        read_volume(tmp_path / "a.tif")


def test_the_unnamed_pages_of_a_mask_go_by_its_image(tmp_path):
    tifffile.imwrite(stack := tmp_path / "a.tif", VOXELS)
    assert is_volume_case(stack, stack)
    assert not is_volume_case(save(tmp_path / "a.png", noise()), stack)


def test_labels_without_a_voxel_size_lie_on_their_stack_and_so_does_the_result(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VOXELS, **IMAGEJ)
    tifffile.imwrite(tmp_path / "m.tif", ball().astype(np.uint16), **{**IMAGEJ, "resolution": None})
    raterseg.fuse(pair_manifest(tmp_path, "a.tif", "m.tif"), tmp_path / "out")
    assert np.array_equal(raterseg.load_dataset(tmp_path / "out")[0].masks[0, 0], ball())


def test_labels_without_a_position_lie_on_a_placed_image_only_on_request(tmp_path):
    save_nifti(tmp_path / "a.nii", VOXELS)
    tifffile.imwrite(tmp_path / "m.tif", ball().astype(np.uint8))
    with pytest.raises(RatersegError, match="ignore_geometry = true"):
        raterseg.load_dataset(pair_manifest(tmp_path, "a.nii", "m.tif"))
    data = raterseg.load_dataset(pair_manifest(tmp_path, "a.nii", "m.tif", config="[masks]\nignore_geometry = true"))
    assert np.array_equal(data[0].masks[0, 0], ball())
