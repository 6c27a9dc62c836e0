"""Other tools' predictions: probabilities, other label values, and arrays."""

import json
import sys

import numpy as np
import pytest
import SimpleITK
import torch
from sklearn.metrics import brier_score_loss

import raterseg
from raterseg import RatersegError, RatersegWarning
from tests.evaluation.test_evaluate import scores
from tests.helpers import NESTED, disc, grey, noise, read_csv, save, write_csv, write_study
from tests.volumes import ball, itk_array, pair_manifest, save_nifti, save_slicer

pytestmark = pytest.mark.filterwarnings("error::raterseg.RatersegWarning")
OUTER, INNER = disc(12, (20, 28)), disc(5, (18, 30))
CLASSES = OUTER.astype(np.uint8) + INNER
"""0 outside, 1 on the rim and 2 in the cup."""
SOFTMAX = (0.1 + 0.7 * (np.arange(3)[:, None, None] == CLASSES)).astype(np.float32)
SIGMOIDS = np.stack([SOFTMAX[1] + SOFTMAX[2], SOFTMAX[2]])
BRIERS = [brier_score_loss(mask.ravel(), shares.ravel()) for mask, shares in zip((OUTER, INNER), SIGMOIDS, strict=True)]


@pytest.fixture
def study(tmp_path):
    return raterseg.load_dataset(write_study(tmp_path / "in", [{"a": np.uint8([0, 128, 255])[CLASSES]}], NESTED))


def figures(result, measure):
    return [getattr(found, measure).value for found in result.structures.values()]


def nnunet_output(folder, probabilities, labels=None, key="probabilities"):
    """As nnU-Net saves a picture: with a depth of 1, and a pickle that must never be opened."""
    save(folder / "0.png", CLASSES)
    np.savez_compressed(folder / "0.npz", **{key: probabilities[:, None]})
    (folder / "0.pkl").write_bytes(b"not a pickle")
    if labels:
        (folder / "dataset.json").write_text(json.dumps({"labels": {"background": 0, **labels}}))
    return folder


def test_our_own_probabilities_score_as_the_model_does(trained, synthetic, tmp_path):
    model, data = trained("prism")[1], raterseg.load_dataset(synthetic)
    raterseg.predict_folder(model, synthetic, tmp_path, probabilities=True)
    direct, stored = raterseg.evaluate(model, data), raterseg.evaluate_predictions(tmp_path, data)
    for measure in ("brier", "ece", "average", "mean_voting"):
        assert figures(stored, measure) == pytest.approx(figures(direct, measure), rel=1e-3)
    assert scores(tmp_path / "consensus", data).brier == stored.structures["foreground"].brier
    assert not stored.hard_masks


@pytest.mark.parametrize(
    ("probabilities", "labels"),
    [
        (SOFTMAX, {"Disc": 1, "Cup": 2}),
        (SIGMOIDS, {"disc": [1, 2], "cup": 2}),
        (SIGMOIDS[::-1], {"cup": [2], "disc": [1, 2], "ignore": 3}),
    ],
)
def test_nnunet_s_classes_and_regions_are_read_by_its_dataset_json(probabilities, labels, study, tmp_path):
    result = raterseg.evaluate_predictions(nnunet_output(tmp_path / "out", probabilities, labels), study)
    assert figures(result, "per_rater_dice") == [1, 1]
    assert figures(result, "brier") == pytest.approx(BRIERS)


def test_other_values_need_labels_which_the_message_asks_for(cli, study, tmp_path):
    folder = nnunet_output(tmp_path / "out", SOFTMAX, key="softmax")
    command = "evaluate", "--predictions", folder, study.location, "-o", tmp_path / "scores"
    assert "has the value 2; the masks should be 0, 128, 255. Say what" in cli(*command).err
    assert "Did you mean 'disc'" in cli(*command, "--labels", "disk=1").err
    assert "whole numbers above 0" in cli(*command, "--labels", "disc=one").err
    done = cli(*command, "--labels", "disc=1,2", "--labels", "cup=2")
    rows = read_csv(tmp_path / "scores/table.csv")
    assert [float(row["mean"]) for row in rows if row["measure"] == "brier"] == pytest.approx(BRIERS, rel=1e-5)
    assert "hard masks" not in done.out


def test_values_that_the_labels_leave_out_are_named(study, tmp_path):
    save(tmp_path / "out/0.png", CLASSES)
    with pytest.warns(RatersegWarning) as caught:
        result = raterseg.evaluate_predictions(tmp_path / "out", study, labels={"cup": 2})
    assert [str(warning.message).rpartition(": ")[2] for warning in caught] == ["disc.", "1."]
    assert (figures(result, "per_rater_dice"), result.hard_masks) == ([1], True)
    assert "are hard masks" in raterseg.write_report(result, tmp_path / "report").read_text()


@pytest.mark.parametrize(
    ("probabilities", "cause"),
    [
        (SOFTMAX.swapaxes(1, 2), "axes or channels are in another order"),
        (SOFTMAX[::-1], "axes or channels are in another order"),
        (SOFTMAX[:, 4:, 4:], r"has the shape \(3, 1, 44, 44\)"),
        (10 * SOFTMAX - 5, "If they are logits"),
        (SOFTMAX * np.nan, "neither probabilities"),
        (SOFTMAX.astype(object), "never loaded"),
        (None, "damaged or truncated"),
    ],
)
def test_probabilities_that_do_not_fit_their_masks_are_not_used(probabilities, cause, study, tmp_path):
    folder = nnunet_output(tmp_path / "out", SOFTMAX if probabilities is None else probabilities, {"disc": 1, "cup": 2})
    if probabilities is None:
        (folder / "0.npz").write_bytes((folder / "0.npz").read_bytes()[:200])
    with pytest.warns(RatersegWarning, match=rf"0\.npz: .*{cause}.*only the masks are scored"):
        result = raterseg.evaluate_predictions(folder, study)
    assert (result.hard_masks, figures(result, "brier")) == (True, [0, 0])


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_a_volume_s_probabilities_lie_as_simpleitk_reads_its_mask(order, tmp_path):
    mask = ball(5, (16, 16, 16))
    save_nifti(tmp_path / "scan_0000.nii.gz", np.arange(mask.size, dtype=np.int16).reshape(mask.shape))
    drawn = save_nifti(tmp_path / "mask.nii.gz", mask)
    (tmp_path / "out").mkdir()
    turned = SimpleITK.Flip(SimpleITK.PermuteAxes(SimpleITK.ReadImage(drawn), order), [order[0] > 0, False, False])
    SimpleITK.WriteImage(turned, tmp_path / "out/scan.nii.gz")
    inside = 0.2 + 0.7 * itk_array(tmp_path / "out/scan.nii.gz")
    np.savez(tmp_path / "out/scan.npz", probabilities=np.stack([1 - inside, inside]))
    found = scores(tmp_path / "out", pair_manifest(tmp_path, "scan_0000.nii.gz", "mask.nii.gz"))
    assert found.brier.value == pytest.approx(brier_score_loss(mask.ravel(), 0.2 + 0.7 * mask.ravel()))


def test_a_segmentation_file_is_read_by_its_structures_names(tmp_path):
    save_nifti(tmp_path / "scan.nii.gz", np.arange(2880, dtype=np.int16).reshape(6, 20, 24))
    save_nifti(tmp_path / "mask.nii.gz", ball(4) * np.uint8(1) + ball(2, centre=(4, 16, 4)) * np.uint8(2))
    manifest = pair_manifest(tmp_path, "scan.nii.gz", "mask.nii.gz", config="[structures]\nb = [2]\na = [1]\n")
    raterseg.fuse(manifest, tmp_path / "out", format="seg.nrrd")
    assert figures(raterseg.evaluate_predictions(tmp_path / "out", manifest), "per_rater_dice") == [1, 1]


@pytest.mark.parametrize(
    ("array", "is_hard"),
    [
        (np.uint8([0, 128, 255])[CLASSES], True),
        (np.stack([OUTER, INNER]), True),
        (torch.tensor(np.stack([OUTER, INNER])[None]).float(), True),
        (SIGMOIDS, False),
        (torch.tensor(SOFTMAX, requires_grad=True), False),
    ],
)
def test_arrays_of_each_kind_score_alike(array, is_hard, study, tmp_path):
    np.save(tmp_path / "0.npy", array.detach() if torch.is_tensor(array) else array)
    (tmp_path / "out").mkdir()
    (tmp_path / "0.npy").rename(tmp_path / "out/0.npy")
    for given in ([array], {"0": array}, {"0": {"consensus": array, "a": array}}, tmp_path / "out"):
        result = raterseg.evaluate_predictions(given, study)
        assert (figures(result, "per_rater_dice"), result.hard_masks) == ([1, 1], is_hard)
        assert figures(result, "brier") == pytest.approx([0, 0] if is_hard else BRIERS)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([CLASSES], r"image 0 has the value 2.*labels=\{'disc'"),
        ([np.moveaxis(SIGMOIDS, 0, -1)], "any channels first"),
        ([SIGMOIDS - 0.5], "If they are logits"),
        ([SIGMOIDS[:1]], "has 1 channel. Give one for each structure"),
        ([CLASSES] * 2, "There are 2 predictions"),
        ({"first": CLASSES}, "no array for image 0.*given: first"),
    ],
)
def test_arrays_that_could_be_misread_are_refused(given, message, study):
    with pytest.raises(RatersegError, match=message):
        raterseg.evaluate_predictions(given, study)


def test_data_frames_hold_what_the_files_do(study, tmp_path, monkeypatch):
    result = raterseg.evaluate_predictions([CLASSES], study, labels={"disc": [1, 2], "cup": np.int64(2)})
    raterseg.write_report(result, tmp_path / "out")
    for name in ("masks", "measurements", "table"):
        frame, rows = result.to_frame(name), read_csv(tmp_path / f"out/{name}.csv")
        assert (list(frame), len(frame)) == (list(rows[0]), len(rows))
    assert result.to_frame()["area_cup"].tolist() == [INNER.sum()]
    with pytest.raises(RatersegError, match="Did you mean 'masks'"):
        result.to_frame("mask")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(RatersegError, match="pip install pandas"):
        result.to_frame()


def test_a_structure_under_another_name_is_pointed_out_and_takes_the_spellings(tmp_path):
    labels = ball(6).astype(np.uint8) + ball(3)
    save_nifti(tmp_path / "image.nii.gz", labels * 100)
    save_nifti(tmp_path / "mask.nii.gz", labels)
    save_slicer(tmp_path / "out/image.seg.nrrd", [labels], {"GTV": (0, 1), "Spinal Cord": (0, 2)})
    config = "[structures]\nGTV = [1]\nCord = [2]\n"
    manifest = pair_manifest(tmp_path, "image.nii.gz", "mask.nii.gz", config=config)
    with pytest.warns(RatersegWarning, match=r"scored as empty: Cord in 1 file.*\(Spinal Cord\).*\[spellings\]"):
        assert figures(raterseg.evaluate_predictions(tmp_path / "out", manifest), "per_rater_dice") == [1, 0]
    (tmp_path / "dataset.toml").write_text(config + "[spellings]\nCord = ['spinal*']")
    assert figures(raterseg.evaluate_predictions(tmp_path / "out", manifest), "per_rater_dice") == [1, 1]


def test_a_prediction_may_be_named_after_a_folder_that_holds_one_image(tmp_path):
    rows = [["image", "mask"]]
    for case, radius in (("a", 5), ("b", 9)):
        save(tmp_path / case / "photo.png", noise(radius))
        for path in (f"{case}/mask.png", f"out/{case}.png"):
            save(tmp_path / path, grey(disc(radius)))
        rows.append([f"{case}/photo.png", f"{case}/mask.png"])
    manifest = write_csv(tmp_path / "manifest.csv", rows)
    assert figures(raterseg.evaluate_predictions(tmp_path / "out", manifest), "per_rater_dice") == [1]
    save(tmp_path / "a/other.png", noise(1))
    write_csv(manifest, [*rows, ["a/other.png", "b/mask.png"]])
    with pytest.raises(RatersegError, match="nothing matches the image a/photo"):
        raterseg.evaluate_predictions(tmp_path / "out", manifest)
