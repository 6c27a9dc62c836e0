"""Images with several channels, however they are stored, are read alike and matched to a model's by name."""

import json
import shutil

import numpy as np
import pytest
import tifffile

import raterseg
from raterseg.core.errors import RatersegError
from tests.data.answering import answered
from tests.helpers import TINY, write_csv
from tests.volumes import ball, itk_array, oblique, save_nifti

pytestmark = pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
SHAPE, NAMES, CASES = (8, 16, 16), ("CT", "PET"), ("a", "b", "c")
LABELS = ball(6, SHAPE).astype(np.uint8) + ball(3, SHAPE)


def channels(case):
    rng = np.random.default_rng(ord(case))
    return np.stack([400.0 * LABELS - 900.0, 5.0 * LABELS]).astype(np.float32) + rng.random((2, *SHAPE), np.float32)


def write_nnunet(folder, decathlon=False):
    for case in CASES:
        save_nifti(folder / f"labelsTr/{case}.nii.gz", LABELS)
        files = {case: channels(case)} if decathlon else {f"{case}_{n:04}": x for n, x in enumerate(channels(case))}
        for stem, voxels in files.items():
            save_nifti(folder / f"imagesTr/{stem}.nii.gz", voxels)
    description = (
        {"modality": dict(enumerate(NAMES)), "labels": {"0": "background", "1": "rim", "2": "core"}}
        if decathlon
        else {"channel_names": dict(enumerate(NAMES)), "labels": {"background": 0, "rim": 1, "core": 2}}
    )
    (folder / "dataset.json").write_text(json.dumps(description))
    return folder


def assert_is_the_study(data):
    assert [item.name for item in data] == list(CASES)
    for item in data:
        assert item.image.channel_names == NAMES
        np.testing.assert_array_equal(item.image.values, channels(item.name))
        np.testing.assert_array_equal(item.masks[0], [LABELS == 1, LABELS == 2])


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_nnunet(tmp_path_factory.mktemp("nnunet"))


@pytest.fixture(scope="module")
def model(study):
    return raterseg.train(study, method="naive", dimensions=3, steps=2, verbose=False)


@pytest.mark.parametrize("decathlon", [False, True])
def test_a_dataset_json_names_the_channels_and_structures_and_they_survive_scan_and_fuse(decathlon, tmp_path):
    folder = write_nnunet(tmp_path / "data", decathlon)
    found = raterseg.scan(folder, tmp_path / "manifest.csv")
    assert (found.data.structures.names, found.unplaced) == (("rim", "core"), {})
    for data in (found.data, tmp_path / "manifest.csv", raterseg.fuse(folder, tmp_path / "fused")):
        assert_is_the_study(data if isinstance(data, raterseg.Dataset) else raterseg.load_dataset(data))


def test_arrays_with_channels_are_saved_by_fuse_and_exported_for_nnunet(tmp_path):
    images = [
        raterseg.Image.from_array(channels(x), affine=oblique()[:, [2, 1, 0, 3]], channel_names=NAMES) for x in CASES
    ]
    fused = raterseg.load_dataset(raterseg.fuse(raterseg.dataset_from_arrays(images, [LABELS] * 3), tmp_path / "fused"))
    assert fused[1].image.channel_names == NAMES
    raterseg.export_splits(fused, tmp_path / "nn", folds=3, nnunet=True)
    assert json.loads((tmp_path / "nn/dataset.json").read_text())["channel_names"] == {"0": "CT", "1": "PET"}
    np.testing.assert_array_equal(itk_array(tmp_path / "nn/imagesTr/image-1_0001.nii.gz"), channels("b")[1])


@pytest.mark.parametrize("heading", ["image:{}", "Image {}", "image_{}"])
def test_a_manifest_has_a_column_for_each_channel(study, heading, tmp_path):
    rows = [[study / f"imagesTr/{x}_000{n}.nii.gz" for n in (0, 1)] + [study / f"labelsTr/{x}.nii.gz"] for x in CASES]
    header = [*map(heading.format, NAMES), "mask"]
    assert_is_the_study(raterseg.load_dataset(write_csv(tmp_path / "manifest.csv", [header, *rows])))
    rows[1][1] = ""
    with pytest.raises(RatersegError, match="line 3: no file is given for the channel PET"):
        raterseg.load_dataset(write_csv(tmp_path / "manifest.csv", [header, *rows]))


def test_a_channel_that_is_missing_or_on_another_grid_is_named(tmp_path):
    folder = write_nnunet(tmp_path)
    save_nifti(folder / "imagesTr/b_0001.nii.gz", channels("b")[1], oblique(origin=(13, -30, 7)))
    with pytest.raises(RatersegError, match=r"the channel PET, b_0001\.nii\.gz, has the grid"):
        raterseg.load_dataset(folder)
    (folder / "imagesTr/b_0001.nii.gz").unlink()
    with pytest.raises(RatersegError, match=r"case b: lacks the channel PET \(b_0001\)"):
        raterseg.load_dataset(folder)


def test_each_channel_has_its_own_normalisation(model):
    (low, high), other = model.card.preprocessing.intensities
    assert (model.channels, other) == (NAMES, "percentiles")
    assert low < -500 < -100 < high


def test_channels_are_matched_by_name_and_else_by_order(model, study, tmp_path):
    files = {name: study / f"imagesTr/a_000{n}.nii.gz" for n, name in enumerate(NAMES)}
    expected = model.predict(files).probabilities()
    for same in (dict(reversed(files.items())), save_nifti(tmp_path / "4d.nii.gz", channels("a"))):
        np.testing.assert_array_equal(model.predict(same).probabilities(), expected)
    assert not np.allclose(model.predict({"CT": files["PET"], "PET": files["CT"]}).probabilities(), expected)
    for wrong, message in (
        ({"PET": files["PET"]}, "lacks the channel CT"),
        (files | {"T2": files["CT"]}, "has the extra channel T2"),
        (files["CT"], "it lacks PET"),
        (save_nifti(tmp_path / "three.nii.gz", channels("a")[[0, 1, 1]]), "channel-3 is extra"),
    ):
        with pytest.raises(RatersegError, match=message):
            model.predict(wrong)


def test_predict_joins_a_case_s_files_by_their_numbers_or_names(model, study, tmp_path):
    images = tmp_path / "images"
    shutil.copytree(study / "imagesTr", images)
    for n, name in enumerate(NAMES):
        (images / f"b_000{n}.nii.gz").rename(images / f"b_{name.lower()}.nii.gz")
        save_nifti(images / f"whole_000{n}.nii.gz", channels("a"))
    (images / "c_0000.nii.gz").unlink()
    with pytest.raises(RatersegError, match=r"c_0001\.nii\.gz: lacks the channel CT"):
        raterseg.predict_folder(model, images, tmp_path / "out", only=["consensus"])
    written = sorted(path.name.split(".")[0] for path in (tmp_path / "out/consensus").iterdir())
    assert written == ["a", "b", "whole_0000", "whole_0001"]
    assert raterseg.predict_folder(model, study / "imagesTr/a_0001.nii.gz", tmp_path / "one") == 1


def test_a_tiff_s_channels_are_matched_by_their_names(tmp_path):
    def save(name, order):
        names = [("DAPI", "GFP", "RFP", "Cy5", "DIC")[index] for index in order]
        tifffile.imwrite(tmp_path / name, pixels[order], ome=True, metadata={"axes": "CYX", "Channel": {"Name": names}})
        return tmp_path / name

    pixels = np.random.default_rng(0).integers(0, 4000, (5, 40, 40), np.uint16)
    tifffile.imwrite(tmp_path / "mask.tif", (pixels[0] > 3000).astype(np.uint8))
    manifest = write_csv(tmp_path / "manifest.csv", [["image", "mask"], [save("a.tif", [0, 1, 2, 3, 4]), "mask.tif"]])
    model = raterseg.train(manifest, method="naive", steps=1, **TINY)
    first, shuffled = (
        model.predict(path).probabilities() for path in (tmp_path / "a.tif", save("b.tif", [4, 2, 0, 1, 3]))
    )
    np.testing.assert_array_equal(first, shuffled)
    with pytest.raises(RatersegError, match="lacks the channel GFP"):
        model.predict(save("c.tif", [0, 2, 3, 4]))


def test_channels_under_other_names_are_matched_by_order_only_on_request(tmp_path):
    for case, names in (("a", ["DAPI", "GFP"]), ("b", ["FITC", "Hoechst"])):
        metadata = {"axes": "CYX", "Channel": {"Name": names}}
        tifffile.imwrite(tmp_path / f"{case}.ome.tif", channels(case)[:, 0], metadata=metadata)
    tifffile.imwrite(tmp_path / "m.tif", LABELS[4])
    write_csv(tmp_path / "manifest.csv", [["image", "mask"], ["a.ome.tif", "m.tif"], ["b.ome.tif", "m.tif"]])
    assert len(answered(tmp_path, "name their channels differently", "same order")) == 2
