"""The exported splits, and the nnU-Net data set, held to the rules that nnU-Net documents and checks."""

import json
import shutil

import nibabel
import numpy as np
import pytest
from skimage.io import imread

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.comparison.splits import shared_splits
from tests.exports import write_json
from tests.helpers import NESTED, disc, grey, noise, read_csv, save, write_csv, write_study
from tests.volumes import SHAPE, assert_same_grid, ball, itk_array, save_nifti, save_posed_series, save_segmentation


def checked(folder):
    """Its description, its folds, and the label map of each training case."""
    description, folds = (json.loads((folder / name).read_text()) for name in ("dataset.json", "splits_final.json"))
    ending, labels = description["file_ending"], description["labels"]
    read = itk_array if ending == ".nii.gz" else imread
    maps = {path.name.removesuffix(ending): read(path) for path in (folder / "labelsTr").iterdir()}
    values = np.unique(np.hstack(list(labels.values())))
    assert (labels["background"], values.tolist(), len(maps)) == (0, [*range(len(values))], description["numTraining"])
    assert labels.get("ignore", values[-1]) == values[-1]
    has_regions = any(np.size(value) > 1 for value in labels.values())
    assert len(description.get("regions_class_order", ())) == has_regions * len(
        labels.keys() - {"background", "ignore"}
    )
    files = {f"{name}_{int(number):04}{ending}": name for name in maps for number in description["channel_names"]}
    assert {path.name for path in (folder / "imagesTr").iterdir()} == set(files)
    assert all(read(folder / "imagesTr" / file).shape == maps[name].shape for file, name in files.items())
    assert all(np.isin(picture, values).all() for picture in maps.values())
    assert all(sorted(fold["train"] + fold["val"]) == sorted(maps) for fold in folds)
    return description, folds, maps


def test_the_folds_are_those_of_compare_and_keep_a_patient_together(cli, tmp_path):
    groups, split = [f"p{index // 2}" for index in range(14)], ["train"] * 12 + ["test"] * 2
    study = write_study(tmp_path / "in", [{"a": disc()}] * 14, group=groups, split=split)
    out = tmp_path / "Dataset501_Study"
    assert cli("splits", study, "-o", out, "--folds", 3, "--nnunet").code == 0
    rows, folds = read_csv(out / "splits.csv"), checked(out)[1]
    assert [row["split"] for row in rows] == ["cross-validation"] * 12 + ["test"] * 2
    assert all((out / row["file"]).is_file() for row in rows)
    for number, ours in enumerate(shared_splits(raterseg.load_dataset(study), 3)):
        held_out = [row for row in rows if row[f"fold_{number + 1}"] == "held-out"]
        assert [row["image"] for row in held_out] == folds[number]["val"] == [c.name for c in ours.subset("test").cases]
        assert (len(held_out), len({row["group"] for row in held_out})) == (4, 2)
    assert sorted(path.name for path in (out / "imagesTs").iterdir()) == ["12_0000.png", "13_0000.png"]
    assert "already holds files" in cli("splits", study, "-o", out).err


def test_nested_structures_become_regions_and_come_back_as_they_went(tmp_path):
    rows, out = [["image", "mask", "rater", "split"]], tmp_path / "Dataset001_Eyes"
    for index, site in enumerate(("left", "left", "right", "right")):
        save(tmp_path / f"in/{site}/{index % 2}.jpg", noise(index, (48, 48, 3) if index else (48, 48)))
        for rater, radius in zip("abc", (4, 5, 9), strict=True):
            save(tmp_path / f"in/{rater}{index}.png", np.maximum(disc(12) * np.uint8(128), grey(disc(radius))))
            rows.append([f"{site}/{index % 2}.jpg", f"{rater}{index}.png", rater, "train"])
    (tmp_path / "in/dataset.toml").write_text("[structures]\ncup = [255]\ndisc = [128, 255]\n")
    manifest = write_csv(tmp_path / "in/manifest.csv", rows)
    raterseg.export_splits(manifest, out, folds=2, nnunet=True)
    description, folds, maps = checked(out)
    assert description["labels"] == {"background": 0, "disc": [1, 2], "cup": [2]}
    assert (description["regions_class_order"], len(description["channel_names"])) == ([1, 2], 3)
    assert np.array_equal(maps["right--1"], disc(12).astype(int) + disc(5))

    for number, fold in enumerate(folds):
        for name in fold["val"]:
            save(tmp_path / f"model/fold_{number}/validation/{name}.png", maps[name])
    shutil.copy(out / "dataset.json", tmp_path / "model")
    result = raterseg.compare(manifest, tmp_path / "c", predictions={"n": tmp_path / "model"}, folds=2, verbose=False)
    assert result.to_frame().query("rater == 'b'")[["dice_cup", "dice_disc"]].to_numpy().tolist() == [[1, 1]] * 4


def test_an_absent_structure_is_ignored_and_an_overlap_is_reported(tmp_path):
    rows, masks = [["image", "mask", "structure", "split"]], {"liver": ball(5), "vessel": ball(3, centre=(2, 9, 9))}
    for index, split in enumerate(("train", "val", "test")):
        save_nifti(tmp_path / f"{index}.nii.gz", noise(index, (6, 20, 24)).astype(np.int16) - 100)
        for name in ["liver"] if index == 1 else masks:
            rows.append([f"{index}.nii.gz", save_nifti(tmp_path / f"{index}{name}.nii", masks[name]), name, split])
    (tmp_path / "dataset.toml").write_text('[images]\nmodality = "ct"\n')
    with pytest.warns(RatersegWarning) as caught:
        raterseg.export_splits(write_csv(tmp_path / "manifest.csv", rows), tmp_path / "out", nnunet=True)
    for expected in ("like Dataset501_Study", "cover a part of liver", "some structure on 1 image"):
        assert any(expected in str(warning.message) for warning in caught)
    description, folds, maps = checked(tmp_path / "out")
    assert (description["labels"]["ignore"], description["channel_names"]) == (3, {"0": "CT"})
    assert folds == [{"train": ["0"], "val": ["1"]}]
    assert np.array_equal(maps["1"], np.where(masks["liver"], 1, 3))
    assert np.array_equal(itk_array(tmp_path / "out/imagesTs/2_0000.nii.gz"), itk_array(tmp_path / "2.nii.gz"))
    assert_same_grid(tmp_path / "out/labelsTr/0.nii.gz", tmp_path / "0.nii.gz")


def test_a_raw_data_set_keeps_its_ct_channels_its_ignored_pixels_and_its_first_fold(tmp_path):
    raw, labels = tmp_path / "nnUNet_raw/Dataset001_A", np.where(ball(3), 2, ball(6)).astype(np.uint8)
    for case, channel in np.ndindex(4, 2):
        save_nifti(raw / f"imagesTr/c{case}_000{channel}.nii.gz", noise(2 * case + channel, labels.shape) + np.int16(9))
        save_nifti(raw / f"labelsTr/c{case}.nii.gz", labels)
    described = {"channel_names": {"0": "CT", "1": "CT"}, "labels": {"background": 0, "liver": 1, "ignore": 2}}
    folds = [{"train": ["c0", "c2"], "val": ["c1"]}]
    write_json(raw / "dataset.json", described)
    write_json(tmp_path / "nnUNet_preprocessed/Dataset001_A/splits_final.json", folds)
    data = raterseg.scan(raw).data
    assert ([case.split for case in data.cases], data.modality) == (["train", "val", "train", "test"], None)
    description, written, maps = checked(raterseg.export_splits(data, tmp_path / "Dataset002_B", nnunet=True).parent)
    assert ({key: description[key] for key in described}, written) == (described, folds)
    assert np.array_equal(maps["c0"], labels)


def test_a_tilted_series_is_exported_for_a_reader_that_opens_it(tmp_path):
    rows = [["image", "mask"]]
    for index in range(5):
        slices = save_posed_series(tmp_path / f"{index}", noise(index, SHAPE).astype(np.int16), "tilted", PatientID="")
        rows.append([index, save_segmentation(tmp_path / f"{index}.dcm", slices, {"liver": ball()})])
    raterseg.export_splits(write_csv(tmp_path / "manifest.csv", rows), out := tmp_path / "Dataset003_C", nnunet=True)
    assert json.loads((out / "dataset.json").read_text())["overwrite_image_reader_writer"] == "NibabelIO"
    assert np.array_equal(nibabel.load(next((out / "labelsTr").iterdir())).get_fdata().T, ball())


def test_deep_pictures_keep_their_values(tmp_path):
    images = [noise(index) * np.uint16(200) for index in range(5)]
    raterseg.export_splits(raterseg.dataset_from_arrays(images, [disc()] * 5), tmp_path / "Dataset002_X", nnunet=True)
    assert len(checked(tmp_path / "Dataset002_X")[2]) == 4
    assert np.array_equal(imread(next(tmp_path.rglob("image-0_0000.tif"))), images[0])


def test_what_nnunet_cannot_take_is_refused(tmp_path):
    study = write_study(tmp_path / "in", [{"a": grey(disc())}] * 5, NESTED.replace("cup", "ignore"))
    for asked, message in (({}, "keeps the name 'ignore'"), ({"fusion": "mean"}, "no soft labels")):
        with pytest.raises(RatersegError, match=message):
            raterseg.export_splits(study, tmp_path / "out", nnunet=True, **asked)
    assert not (tmp_path / "out").exists()
