import json

import numpy as np
import pytest

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.fusion.rules import RULES
from tests.helpers import NESTED, TINY, blobs, disc, grey, noise, pixels, read_csv, save, write_csv, write_study

THREE = {"a": disc(6), "b": disc(9), "c": disc(12)}


def fused(data, folder, method=None, **options):
    """The data set that the written manifest describes, and each image's masks `[K, H, W]`."""
    result = raterseg.load_dataset(raterseg.fuse(data, folder, method=method, **options))
    return result, [result.read_masks(case).any(axis=0) for case in result.cases]


@pytest.mark.parametrize(
    ("method", "radius"),
    [("midway", 9), ("majority", 9), ("union", 12), ("intersection", 6), ("staple", 9), ("staple-pooled", 9)],
)
def test_each_rule(tmp_path, method, radius):
    raterseg.fuse(write_study(tmp_path, [THREE]), tmp_path / "out", method=method)
    assert np.array_equal(pixels(tmp_path / "out/0.png"), grey(disc(radius)))


def test_the_mean_is_soft_and_reads_back_as_shares(tmp_path):
    data, masks = fused(write_study(tmp_path, [THREE]), tmp_path / "out", "mean")
    assert np.unique(pixels(tmp_path / "out/0.png")).tolist() == [0, 85, 170, 255]
    assert next(data.read_targets(data.cases[0]))[0] == pytest.approx(np.mean(list(THREE.values()), axis=0))
    assert np.array_equal(masks[0][0], disc(9))


@pytest.mark.parametrize("method", ["majority", "mean"])
def test_a_tie_goes_to_the_background(tmp_path, method):
    masks = fused(write_study(tmp_path, [{"a": disc(6), "b": disc(9)}]), tmp_path / "out", method)[1]
    assert np.array_equal(masks[0][0], disc(6))


def test_a_raters_repeats_are_one_vote(tmp_path):
    write_study(tmp_path, [{"a1": disc(12), "a2": disc(12), "a3": disc(12), "b": disc(6), "c": disc(6)}])
    rows = [[row["image"], row["mask"], row["rater"][0]] for row in read_csv(tmp_path / "manifest.csv")]
    write_csv(tmp_path / "manifest.csv", [["image", "mask", "rater"], *rows])
    assert np.array_equal(fused(tmp_path, tmp_path / "out")[1][0][0], disc(6))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("method", RULES)
@pytest.mark.parametrize("structures", [{"disc": [3, 7], "cup": [7]}, {"left": [3], "right": [7]}])
def test_structures_stay_nested_or_exclusive(tmp_path, structures, method, seed):
    rng = np.random.default_rng(seed)
    maps = np.where(blobs(rng, 4), np.where(rng.random((4, 40, 56)) < 0.5, 3, 7), 0)
    data = raterseg.dataset_from_arrays([noise(0, (40, 56))], [dict(zip("abcd", maps))], structures=structures)  # noqa: B905
    result, [(first, second)] = fused(data, tmp_path, method)
    assert result.structures.names == tuple(structures)
    assert second.any()
    assert not (second & ~first if "cup" in structures else second & first).any()
    if method != "mean":
        assert set(np.unique(pixels(tmp_path / "image-0.png"))) <= {0, 3, 7}


def test_raters_who_differ_only_on_the_class_leave_no_hole(tmp_path):
    study = write_study(
        tmp_path, [{rater: disc() * np.uint8(label) for rater, label in zip("abc", (1, 2, 3), strict=True)}]
    )
    raterseg.fuse(study, tmp_path / "out")
    assert np.array_equal(pixels(tmp_path / "out/0.png"), disc())


def test_an_absent_structure_stays_absent(tmp_path):
    save(tmp_path / "m.png", grey(disc()))
    for name in range(2):
        save(tmp_path / f"{name}.png", noise(name))
    rows = [["image", "mask", "structure"], ["0.png", "m.png", "x"], ["0.png", "m.png", "y"], ["1.png", "m.png", "y"]]
    raterseg.fuse(write_csv(tmp_path / "manifest.csv", rows), tmp_path / "out")
    assert [row["mask"] for row in read_csv(tmp_path / "out/manifest.csv")] == ["x/0.png", "y/0.png", "y/1.png"]


def test_pooled_staple_trusts_the_rater_who_is_right_elsewhere(tmp_path):
    rng = np.random.default_rng(0)
    cases = [{"a": disc(12), "b": disc(12), "sloppy": disc(12) ^ (rng.random((48, 48)) < 0.2)} for _ in range(5)]
    study = write_study(tmp_path, [*cases, {"a": disc(12), "sloppy": disc(7)}])
    assert np.array_equal(fused(study, tmp_path / "out", "staple-pooled")[1][-1][0], disc(12))
    reliability = json.loads((tmp_path / "out/fusion.json").read_text())["reliability"]["foreground"]
    assert reliability["sloppy"]["specificity"] == pytest.approx(0.83, abs=0.02)


@pytest.mark.parametrize("method", ["staple", "mean"])
def test_the_result_keeps_its_columns_and_trains(tmp_path, method):
    case = {rater: (128 * disc(16) + 127 * mask).astype(np.uint8) for rater, mask in THREE.items()}
    columns = {"split": ["train", "val", "test"], "group": list("pqr"), "site": list("xxy")}
    study = write_study(tmp_path / "in", [case] * 3, "spacing = 0.5\n" + NESTED, **columns)
    data = fused(study, tmp_path / "out", method)[0]
    kept = [(case.split, case.group, case.annotations[0].attributes["site"]) for case in data.cases]
    assert kept == list(zip(*columns.values(), strict=True))
    assert data.spacing == (0.5, 0.5)
    assert raterseg.train(data, method="mv-unet", steps=2, **TINY).structures == ("disc", "cup")


@pytest.mark.parametrize("listing", ["masks/0-0.png\n", "\ufeffMask;note\r\nmasks\\0-0.png;too small\r\n"])
def test_listed_masks_are_left_out(tmp_path, listing):
    (tmp_path / "redo.csv").write_text(listing)
    with pytest.warns(RatersegWarning, match="Left out 1 mask"):
        masks = fused(write_study(tmp_path, [THREE]), tmp_path / "out", "intersection", exclude=tmp_path / "redo.csv")[
            1
        ]
    assert np.array_equal(masks[0][0], disc(9))


def test_a_listed_mask_that_does_not_exist_is_an_error(tmp_path):
    (tmp_path / "redo.txt").write_text("masks/typo.png\n")
    with pytest.raises(RatersegError, match=r"line 1: 'masks/typo\.png'"):
        raterseg.fuse(write_study(tmp_path, [THREE]), tmp_path / "out", exclude=tmp_path / "redo.txt")
    assert not (tmp_path / "out").exists()
