"""Ignored pixels are neither inside nor outside."""

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import cohen_kappa_score

import raterseg
from raterseg import RatersegError
from raterseg.methods.batch import Batch
from raterseg.training.augment import Augmentation
from tests.helpers import TINY, disc, grey, noise, save, write_csv, write_study
from tests.volumes import save_nifti

LESION, COVERED = disc(12), np.indices((48, 48))[1] >= 24
IGNORE = "[masks]\nignore = [7]"


def covered(mask, where=COVERED):
    return np.where(where, 7, mask).astype(np.uint8)


def by_value(folder):
    return write_study(folder, [{"ann": LESION.astype(np.uint8), "bob": covered(disc(9))}], IGNORE)


def by_row(folder):
    save(folder / "image.png", noise())
    drawn = [("ann", "", LESION), ("bob", "", disc(9)), ("bob", "__ignore__", COVERED)]
    rows = [["image.png", save(folder / f"{who}{what}.png", grey(mask)).name, who, what] for who, what, mask in drawn]
    return write_csv(folder / "manifest.csv", [["image", "mask", "rater", "structure"], *rows])


def by_labelmes_index(folder):
    save(folder / "image.png", noise())
    for rater, labels in (("ann", LESION), ("bob", np.where(COVERED, 255, disc(9)))):
        picture = Image.fromarray(labels.astype(np.uint8))
        picture.putpalette([0, 0, 0, 128, 0, 0, *[224, 224, 192] * 254])
        save(folder / rater / "label.png", picture).with_name("label_names.txt").write_text("_background_\nforeground")
    rows = [["image.png", f"{rater}/label.png", rater] for rater in ("ann", "bob")]
    return write_csv(folder / "manifest.csv", [["image", "mask", "rater"], *rows])


@pytest.mark.parametrize("write", [by_value, by_row, by_labelmes_index])
def test_they_are_no_structure_and_no_part_of_one(tmp_path, write):
    [item] = data = raterseg.load_dataset(write(tmp_path))
    assert item.structures == ("foreground",)
    assert np.array_equal(item.masks[:, 0], [LESION, disc(9) & ~COVERED])
    assert np.array_equal(item.ignored, [LESION & ~LESION, COVERED])
    assert np.array_equal(raterseg.TorchDataset(data)[0]["masks"].isnan(), item.ignored)


def test_scores_are_those_of_the_other_pixels(tmp_path):
    probabilities = np.clip(disc(10) + noise() / 600 - 0.2, 0, 1)
    whole = raterseg.evaluate_predictions([np.where(COVERED, 1.0, probabilities)], by_value(tmp_path / "whole"))
    half = write_study(tmp_path / "half", [{"ann": LESION[:, :24], "bob": disc(9)[:, :24]}])
    expected = raterseg.evaluate_predictions([probabilities[:, :24]], half)
    [found], [wanted] = whole.details["foreground"], expected.details["foreground"]
    for name in ("mean_voting", "ged", "brier", "ece", "mean_pairwise_dice"):
        assert getattr(found, name) == pytest.approx(getattr(wanted, name))
    assert [(mask.dice, mask.soft_dice) for mask in found.masks] == [(x.dice, x.soft_dice) for x in wanted.masks]
    assert found.cohen_kappa == pytest.approx(cohen_kappa_score(LESION[~COVERED], disc(9)[~COVERED]))


@pytest.mark.parametrize("seed", range(3))
def test_each_pixel_is_scored_from_the_masks_that_judge_it(tmp_path, seed):
    masks, ignored = np.random.default_rng(seed).random((2, 3, 48, 48)) < 0.5
    case = {rater: covered(masks[number], ignored[number]) for number, rater in enumerate("abc")}
    data = raterseg.load_dataset(write_study(tmp_path, [case], IGNORE))
    [drawn] = data.structure_masks(data.cases[0])
    shares = np.ma.masked_array(masks, ignored).mean(axis=0).filled(0)
    assert np.allclose(drawn.pixelwise(lambda voters: voters.masks.mean(axis=0)), shares[drawn.box])
    assert np.array_equal(data.ignored_by_all(data.cases[0]).whole(), ignored.all(axis=0))
    assert drawn.pixels == np.count_nonzero(~ignored.any(axis=0))


def test_a_mask_goes_with_its_ignored_region(tmp_path):
    manifest = by_row(tmp_path)
    before = raterseg.load_dataset(manifest).cases[0].masks_digest
    save(tmp_path / "bob__ignore__.png", grey(~COVERED))
    assert raterseg.load_dataset(manifest).cases[0].masks_digest != before
    (tmp_path / "bob__ignore__.png").write_bytes(b"")
    with pytest.warns(raterseg.RatersegWarning, match="Skipped 1 file"):
        assert raterseg.load_dataset(manifest, skip_bad=True).raters == ["ann"]


def test_a_value_is_ignored_or_a_structure(tmp_path):
    with pytest.raises(RatersegError, match="7 is under `ignore` and elsewhere"):
        raterseg.load_dataset(write_study(tmp_path, [{"ann": covered(LESION)}], f"[structures]\nx = [1, 7]\n{IGNORE}"))


def test_a_volume_that_is_drawn_on_some_slices(tmp_path):
    labels = np.full((5, 48, 48), 7, np.uint8)
    labels[2] = LESION
    write_csv(tmp_path / "manifest.csv", [["case", "mask"], ["p", save_nifti(tmp_path / "m.nii", labels).name]])
    (tmp_path / "dataset.toml").write_text(IGNORE)
    [item] = raterseg.load_dataset(tmp_path)
    assert np.array_equal(item.masks[0, 0], labels == 1)
    assert np.array_equal(item.ignored[0], labels == 7)


def test_a_single_drawn_slice_survives_augmentation():
    torch.manual_seed(0)
    masks = torch.full((8, 1, 16, 16, 16), torch.nan)
    masks[:, :, 8] = 1
    batch = Batch(masks.nan_to_num(), masks, torch.arange(8), torch.zeros(8).long(), torch.ones(8, 1))
    moved = Augmentation((False,) * 3, pivots=(1,))(batch).masks
    assert (moved.nan_to_num(1) > 0.999).all()
    assert (~moved.isnan()).flatten(1).sum(dim=1).min() > 0.8 * 16 * 16


def test_training_does_not_take_them_for_background(tmp_path):
    rng, right = np.random.default_rng(0), np.indices((64, 64))[1] >= 20
    masks = [disc(9, tuple(rng.integers(12, 52, 2)), (64, 64)) for _ in range(24)]
    cases = [{"a": covered(mask, right & (number % 4 > 0))} for number, mask in enumerate(masks)]
    write_study(tmp_path, cases, IGNORE)
    for number, mask in enumerate(masks):
        save(tmp_path / f"images/{number}.png", noise(number, (64, 64)) // 2 + np.uint8(120) * mask)
    model = raterseg.train(tmp_path, steps=50, batch_size=4, **TINY)
    found = [model.predict(tmp_path / f"images/{number}.png").consensus[0] for number in range(24)]
    assert (np.array(found) & masks)[:, right].sum() > 0.8 * np.array(masks)[:, right].sum()
