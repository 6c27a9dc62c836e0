"""An image and its patient are recognised by every command, and named by no file that gets shared."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest

import raterseg
from raterseg.core.digest import orderless_digest
from raterseg.data.splits import with_splits
from raterseg.io.formats import load_image
from tests.helpers import TINY, TINY_FLAGS, contents, disc, grey, noise, read_csv, save, write_csv, write_study
from tests.volumes import SHAPE, ball, save_nifti, save_series

pytestmark = pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
BOTH = {"ann": disc(9), "bob": disc(12)}


def pictures(seeds, **columns):
    return raterseg.dataset_from_arrays([noise(seed) for seed in seeds], [BOTH] * len(seeds), **columns)


@pytest.fixture(scope="module")
def study():
    """Twenty images of ten patients, without splits, and a model of them."""
    data = pictures(range(20), groups=[f"patient-{index // 2}" for index in range(20)])
    return data, raterseg.train(data, steps=1, **TINY)


def patients_in(study, split):
    data, model = study
    return sorted({case.group for case in model.card.known.among(data, split)})


@pytest.mark.parametrize("shape", [(2, 5, 6), (3, 4, 5, 6)])
def test_identity_ignores_the_order_of_channels_and_axes_and_the_number_type(shape):
    values = np.random.default_rng(0).integers(-9, 9, shape, np.int16)
    axes = range(1, len(shape))
    copies = [
        np.flip(values[::-1].transpose(0, *order), flip).astype(kind)
        for order, flip, kind in itertools.product(itertools.permutations(axes), axes, (np.int32, np.float32))
    ]
    assert set(map(orderless_digest, copies)) == {orderless_digest(values)}
    changed = values.copy()
    changed.flat[7] += 1
    others = [values, changed, np.roll(values, 1, axis=-1), values[:1]]
    assert len(set(map(orderless_digest, others))) == len(others)


def test_copies_link_their_patients_and_blank_images_do_not():
    images = [noise(0), noise(0).T, noise(1), np.zeros((48, 48), np.uint8), np.zeros((48, 48), np.uint8)]
    data = raterseg.dataset_from_arrays(images, [BOTH] * 5, groups=list("abbcd"))
    assert [case.unit for case in data.cases] == ["group a"] * 3 + ["group c", "group d"]


def test_a_copy_of_a_held_out_image_is_held_out():
    data = pictures([0, 1, 2, 3, 3], splits=["train", "train", "val", "test", "train"])
    with pytest.warns(raterseg.RatersegWarning, match="image-4"):
        assert [case.split for case in with_splits(data, 0, 0.1).cases] == ["train", "train", "val", "test", "test"]


def test_roboflows_variants_are_one_group(tmp_path):
    rows = [["image", "mask"]]
    save(tmp_path / "mask.png", grey(disc()))
    for index in range(6):
        rows.append([f"leaf{index // 3}_jpg.rf.{index:032x}.png", "mask.png"])
        save(tmp_path / rows[-1][0], noise(index))
    data = raterseg.load_dataset(write_csv(tmp_path / "manifest.csv", rows))
    assert [each.group for each in data] == ["leaf0_jpg"] * 3 + ["leaf1_jpg"] * 3


def write_series(folder, patients, *extra):
    rows = [["image", "mask", "rater", *["group"] * bool(extra)]]
    for index, patient in enumerate(patients):
        voxels = np.random.default_rng(index).integers(0, 99, SHAPE, np.int16) + 200 * ball().astype(np.int16)
        save_series(folder / f"case{index}/ct", voxels, PatientID=patient)
        grid = load_image(folder / f"case{index}/ct", 3).affine[:, [2, 1, 0, 3]]
        for rater, radius in (("ann", 5), ("bob", 6)):
            save_nifti(folder / f"case{index}/{rater}.nii.gz", ball(radius), grid)
            rows.append([f"case{index}/ct", f"case{index}/{rater}.nii.gz", rater, *extra[index : index + 1]])
    return write_csv(folder / "by-hand.csv", rows)


def test_one_id_for_everybody_gives_way_to_the_groups(tmp_path):
    data = raterseg.load_dataset(write_series(tmp_path, ["Anonymous"] * 3, "a", "a", "b"))
    assert [case.unit for case in data.cases] == ["group a", "group a", "group b"]


def test_a_patients_series_stay_together_and_no_output_holds_an_id_or_an_absolute_path(tmp_path, cli):
    home = tmp_path / "private-home"
    manifest, out = write_series(home / "study", [f"MRN7788{index // 2}" for index in range(8)]), home / "out"
    (home / "redo.txt").write_text("case0/ann.nii.gz")
    for arguments in (
        ("splits", manifest),
        ("train", manifest, "--steps", 1, "--dimensions", 2, *TINY_FLAGS, "--exclude", home / "redo.txt"),
        ("evaluate", out / "train", manifest, "--split", "all"),
        ("audit", home / "study"),
        ("fuse", home / "study"),
    ):
        assert cli(*arguments, "-o", out / arguments[0]).code == 0
    rows = read_csv(out / "splits/splits.csv")
    assert len({(row["group"], row["split"]) for row in rows}) == len({row["group"] for row in rows}) == 4
    assert [name for name, content in contents(out).items() if re.search(b"MRN7788|private-home", content)] == []
    assert b"case" not in (out / "train/model.json").read_bytes()


def test_reordered_copies_keep_their_splits(study):
    data, model = study
    turned = raterseg.dataset_from_arrays([noise(seed).T[::-1] for seed in range(20)], [BOTH] * 20)
    names = [[x.case.name for x in raterseg.evaluate(model, each).details["foreground"]] for each in (data, turned)]
    assert names[0] == names[1]
    assert len(names[0]) == 4


def test_new_images_of_seen_patients_count_in_no_test_score(study):
    model, seen = study[1], [patients_in(study, "train")[0], patients_in(study, "val")[0]]
    result = raterseg.evaluate(model, pictures([50, 51, 52], groups=[*seen, "somebody new"]))
    assert (result.images, result.seen_left_out, result.trained_on) == (1, 2, 0)
    with pytest.raises(raterseg.RatersegError, match="or on their patients"):
        raterseg.evaluate(model, pictures([50, 51], groups=seen, splits=["test"] * 2), split="test")
    assert raterseg.evaluate(model, pictures([50, 51], groups=seen), split="all").trained_on == 1


def test_personalising_and_fine_tuning_take_no_test_image(study):
    data, model = study
    declared = data.with_cases(replace(case, split="train") for case in data.cases)
    for given in (data, declared):
        personal = raterseg.personalize(model, given, name="dee", rater="ann", masks=20)
        tuned = raterseg.train(given, from_model=model, steps=1, verbose=False)
        assert patients_in((data, personal), "test") == patients_in((data, tuned), "test") == patients_in(study, "test")
    with pytest.raises(raterseg.RatersegError, match="held out"):
        raterseg.personalize(model, pictures([60], groups=patients_in(study, "test")[:1]), name="dee", rater="ann")


def test_a_models_own_output_is_no_truth(trained, synthetic, tmp_path):
    model, tests = trained("prism")[1], raterseg.load_dataset(synthetic).subset("test")
    images = [np.kron(np.moveaxis(each.image.values, 0, -1), np.ones((3, 3, 1), np.uint8)) for each in tests[:2]]
    own = [model.predict(image).consensus[0] for image in images]
    result = raterseg.evaluate(model, raterseg.dataset_from_arrays(images, [own[0], np.roll(own[1], 1, axis=0)]))
    assert (result.masks, result.own_left_out) == (1, 1)
    assert result.structures["foreground"].per_rater_dice.value < 1
    write_study(tmp_path, [BOTH], origin=["model-labelled"], edited=["no"])
    with pytest.raises(raterseg.RatersegError, match="unedited output"):
        raterseg.evaluate(model, tmp_path)


def test_a_run_is_resumed_only_at_its_spacing(tmp_path):
    folder = write_study(tmp_path / "study", [BOTH] * 4, "spacing = [0.5, 0.5]\n")
    raterseg.train(folder, tmp_path / "model", steps=1, **TINY)
    (folder / "dataset.toml").write_text("spacing = [0.1, 0.1]\n")
    with pytest.raises(raterseg.RatersegError, match="4 images with another spacing"):
        raterseg.train(folder, tmp_path / "model", resume=True, verbose=False)


def test_mixed_units_are_refused_and_mixed_types_are_not():
    def mixed(scale):
        return raterseg.dataset_from_arrays([noise(0), noise(1), noise(2) * np.float32(scale)], [BOTH] * 3)

    raterseg.train(mixed(1 / 255), steps=1, **TINY)
    with pytest.raises(raterseg.RatersegError, match=r"different units.*image-2"):
        raterseg.train(mixed(1), steps=1, **TINY)
