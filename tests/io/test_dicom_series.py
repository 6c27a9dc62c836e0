"""DICOM series as hospitals export them."""

import numpy as np
import pytest
import SimpleITK

import raterseg
from raterseg import RatersegError
from raterseg.data.outputs import FORMATS
from raterseg.io.on_grid import read_volume
from tests.helpers import noise
from tests.volumes import opinions, pair_manifest, ring, save_dicom, save_segmentation, save_series, structure_set

SQUARE = ring(2, 3, 8, 9)


def save_at(folder, depths, **tags):
    voxels = noise(0, (len(depths), 12, 16)).astype(np.int16)
    return voxels, save_series(folder, voxels, np.outer(depths, [0, 0, 1]), **tags)


def drawn_on(folder, indices, slices):
    save_dicom(folder / "rs.dcm", structure_set(slices, {"GTV": [(index, SQUARE) for index in indices]}))
    return pair_manifest(folder, "ct", "rs.dcm")


def areas(manifest):
    (mask,) = opinions(raterseg.load_dataset(manifest)).values()
    return mask.sum(axis=(1, 2)).tolist()


@pytest.mark.parametrize(("gap", "decimals"), [(0.625, 1), (0.3125, 1), (1.25, 1), (2.5, 0)])
def test_rounded_positions_are_an_even_series(tmp_path, gap, decimals):
    voxels, slices = save_at(tmp_path / "ct", (0.02 + np.arange(9) * gap).round(decimals))
    image = read_volume(tmp_path / "ct")
    assert np.array_equal(image.values[0], voxels)
    assert image.spacing[0] == pytest.approx(gap, rel=0.02)
    assert areas(drawn_on(tmp_path, range(2, 6), slices)) == [0, 0, 36, 36, 36, 36, 0, 0, 0]


@pytest.mark.parametrize("seed", range(8))
def test_with_two_gaps_each_slice_keeps_its_place_and_a_structure_its_volume(tmp_path, seed):
    rng = np.random.default_rng(seed)
    fine, wide = [(2, 4), (2.5, 5), (3, 5), (1, 3)][seed % 4]
    depths = np.cumsum([0, *np.repeat([wide, fine, wide], rng.integers(2, 5, 3))])
    voxels, slices = save_at(tmp_path / "ct", depths)
    image = read_volume(tmp_path / "ct")
    places = image.affine[2, 3] + image.affine[2, 0] * np.arange(image.grid.shape[0])
    shown = [next(n for n, plane in enumerate(voxels) if (plane == found).all()) for found in image.values[0]]
    assert image.spacing[0] == pytest.approx(fine)
    assert sorted(set(shown)) == list(range(len(depths)))
    assert np.abs(places - depths[shown]).max() <= (wide + fine) / 2
    drawn = range(1, len(depths) - 1)
    found = areas(drawn_on(tmp_path, drawn, slices))
    assert found == [36 * (index in drawn) for index in shown]
    assert sum(found) * fine == pytest.approx(36 * np.gradient(depths)[drawn].sum(), abs=36 * 1.5 * fine)


@pytest.mark.parametrize("kind", ["rtstruct", "dicom-seg", "itk"])
@pytest.mark.parametrize("format", [None, *FORMATS])
def test_masks_on_two_gaps_come_in_and_go_out_in_any_format(tmp_path, kind, format):
    voxels, slices = save_at(tmp_path / "ct", [0, 4, 8, 10, 12, 14, 18, 22])
    mask = np.zeros(voxels.shape, np.uint8)
    mask[2:7, 2:8, 3:9] = 1
    manifest = drawn_on(tmp_path, range(2, 7), slices)
    if kind == "dicom-seg":
        save_segmentation(tmp_path / "rs.dcm", slices, {"GTV": mask})
    elif kind == "itk":
        theirs = SimpleITK.GetImageFromArray(mask)
        theirs.CopyInformation(SimpleITK.ReadImage([tmp_path / f"ct/IM{item.InstanceNumber}" for item in slices]))
        SimpleITK.WriteImage(theirs, tmp_path / "m.nii")
        pair_manifest(tmp_path, "ct", "m.nii")
    raterseg.fuse(manifest, tmp_path / "out", format=format)
    assert areas(manifest) == areas(tmp_path / "out") == [0] * 4 + [36] * 6 + [0] * 2


@pytest.mark.parametrize("depths", [[0, 2, 6, 8], [0, 4, 6, 8], [0, 2, 6], [0, 2, 2, 4], [0, 2, 4, 8, 16, 20, 24]])
def test_a_missing_or_repeated_slice_is_refused(tmp_path, depths):
    save_at(tmp_path, depths)
    with pytest.raises(RatersegError, match="missing or repeated"):
        read_volume(tmp_path)


def test_skipped_numbers_tell_missing_slices_from_a_second_gap(tmp_path):
    depths = [0, 2, 4, 8, 12, 14]
    for depth, file in zip(depths, save_at(tmp_path, depths)[1], strict=True):
        name, file.InstanceNumber = f"IM{file.InstanceNumber}", depth // 2
        file.save_as(tmp_path / name, enforce_file_format=True)
    with pytest.raises(RatersegError, match="2 to 4 mm apart"):
        read_volume(tmp_path)


def add_series(folder, depths, **tags):
    voxels, slices = save_at(folder.with_name("other"), depths, **tags)
    for path in folder.with_name("other").iterdir():
        path.rename(folder / f"{path.name}-other")
    return voxels, slices


def test_a_scout_beside_a_series_is_no_part_of_it(tmp_path):
    voxels, _ = save_at(tmp_path / "ct", range(4))
    add_series(tmp_path / "ct", [0], ImageOrientationPatient=[1, 0, 0, 0, 0, -1])
    assert np.array_equal(read_volume(tmp_path / "ct").values[0], voxels)


def test_each_of_several_series_in_a_folder_has_a_name(tmp_path):
    save_at(tmp_path / "ct", range(4), SeriesNumber=2)
    voxels, _ = add_series(tmp_path / "ct", range(3), Modality="MR", SeriesNumber=5)
    with pytest.raises(RatersegError, match=r"holds 2 DICOM series.*series-CT2-") as refusal:
        read_volume(tmp_path / "ct")
    name = next(word for word in str(refusal.value).replace(",", "").split() if word.startswith("series-MR5-"))
    assert np.array_equal(read_volume(tmp_path / "ct" / name).values[0], voxels)
