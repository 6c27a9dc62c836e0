import json
import math

import numpy as np
import pytest
from scipy import ndimage

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.metrics.overlap import dice
from tests.helpers import disc, noise, read_csv, write_csv, write_study

SHAPE = (64, 64)


def drawings(scales, images=20, seed=0):
    """Discs, which each rater draws at their own scale with a little wobble."""
    rng = np.random.default_rng(seed)
    return [
        {
            rater: disc(radius * scale + rng.uniform(-0.3, 0.3), tuple(centre + rng.uniform(-0.6, 0.6, 2)), SHAPE)
            for rater, scale in scales.items()
        }
        for radius, centre in zip(rng.uniform(11, 14, images), rng.uniform(22, 26, (images, 2)), strict=True)
    ]


def audit(cases, **options):
    images = [noise(seed, SHAPE) for seed in range(len(cases))]
    return raterseg.audit_dataset(raterseg.dataset_from_arrays(images, cases), **options)


def texts(result, kind):
    return [finding.text for finding in result.findings if finding.kind == kind]


def test_habits_are_measured_with_the_rater_left_out():
    result = audit(drawings({"a": 1, "b": 1, "c": 1, "big": 1.3}))
    habits = result.structures["foreground"].raters["big"]
    assert habits.area_ratio.low < 1.3**2 < habits.area_ratio.high
    assert habits.boundary_offset.value == pytest.approx(0.3 * 12.5, abs=0.4)
    assert habits.sensitivity.value > 0.999
    assert habits.specificity.value == pytest.approx(1 - 0.69 * np.pi * 12.5**2 / (64**2 - np.pi * 12.5**2), abs=0.01)
    assert texts(result, "area")[0].startswith("big draws the object larger than the others, by ")
    assert not result.suspicious


def test_equal_raters_have_no_habits():
    assert {finding.kind for finding in audit(drawings(dict.fromkeys("abcd", 1))).findings} == {
        "agreement",
        "measurement",
        "suspicious",
    }


def test_the_synthetic_raters_are_recognised(synthetic):
    found = " ".join(finding.text for finding in raterseg.audit_dataset(synthetic).findings)
    assert "tight draws the object smaller" in found
    assert "loose draws the object larger" in found
    assert "jagged draws the object with a more jagged outline" in found


@pytest.mark.parametrize(
    ("kind", "spoil"),
    [
        ("empty", np.zeros_like),
        ("full", np.ones_like),
        ("inverted", np.invert),
        ("other-object", lambda mask: disc(7, (54, 54), SHAPE)),
        ("far", lambda mask: np.roll(mask, 6, axis=0)),
        ("far", lambda mask: ndimage.binary_erosion(mask, iterations=4)),
    ],
)
@pytest.mark.parametrize("named", [True, False])
def test_a_spoiled_mask_comes_first_with_its_reason(kind, spoil, named):
    cases = drawings(dict.fromkeys("abcd", 1))
    cases[7]["c"] = spoil(cases[7]["c"])
    [found] = audit(cases if named else [list(case.values()) for case in cases]).suspicious
    assert (found.annotation.name, found.kind) == ("masks[7]['c']" if named else "masks[7][2]", kind)
    assert found.reason


def test_a_habit_excuses_only_its_owner_and_not_against_a_reference():
    cases = drawings({**dict.fromkeys("abcdef", 1), "big": 1.4})
    cases[3]["a"] = np.roll(cases[3]["big"], 1, axis=0)
    assert [mask.annotation.name for mask in audit(cases).suspicious] == ["masks[3]['a']"]
    against = audit(cases, reference="b")
    assert sum(mask.annotation.rater == "big" for mask in against.suspicious) == 20
    assert "larger than b" in texts(against, "area")[0]
    with pytest.raises(RatersegError, match="Did you mean 'big'"):
        audit(cases, reference="bug")


def test_common_empty_masks_are_neither_suspicious_nor_copies():
    cases = drawings(dict.fromkeys("abcd", 1))
    for case in cases[:10]:
        case["a"] = case["b"] = np.zeros(SHAPE, bool)
    result = audit(cases)
    assert not result.suspicious
    assert not texts(result, "duplicate-raters")
    assert "leaves the object out more often" in texts(result, "presence")[0]


def test_copied_masks_and_duplicate_raters():
    cases = [{**case, "twin": case["a"]} for case in drawings(dict.fromkeys("abc", 1))]
    cases[5]["b"] = cases[4]["b"]
    result = audit(cases)
    assert texts(result, "duplicate-raters")[0].startswith("a duplicates twin: their masks are the same on 20 of 20")
    reasons = {mask.annotation.name: mask.reason for mask in result.suspicious}
    assert "identical to masks[4]['b'], which belongs to the image image-4" in reasons["masks[5]['b']"]


def test_an_image_in_two_splits_is_found_and_refused_for_fusing(tmp_path):
    write_study(tmp_path, drawings({"a": 1, "b": 1}, 3), split=["train", "val", "test"])
    (tmp_path / "images/2.png").write_bytes((tmp_path / "images/0.png").read_bytes())
    manifest = tmp_path / "manifest.csv"
    manifest.write_text(manifest.read_text().replace("a,val", "a,test"))
    [leak] = texts(raterseg.audit_dataset(tmp_path), "split-leak")
    assert "0 (train) = 2 (test), 1 (test) = 1 (val)" in leak
    with pytest.raises(RatersegError, match="more than one split"):
        raterseg.fuse(tmp_path, tmp_path / "out")


def test_raters_without_shared_images_cannot_be_compared():
    result = audit(drawings({"a": 1, "b": 1}, 4) + drawings({"c": 1, "d": 1}, 4, 1) + drawings({"e": 1}, 4, 2))
    alone, strangers = texts(result, "not-comparable")
    assert alone.startswith("e cannot be compared")
    assert "a and c, a and d, b and c, b and d" in strangers
    assert result.structures["foreground"].agreement.images == 8


def test_one_mask_per_image_still_shows_outliers(tmp_path):
    cases = [[case["a"]] for case in drawings({"a": 1}, 30)]
    cases[2], cases[9] = [disc(2, shape=SHAPE)], [np.zeros(SHAPE, bool)]
    result = audit(cases)
    assert [(mask.case.name, mask.kind) for mask in result.suspicious] == [("image-9", "empty"), ("image-2", "size")]
    assert "agreement cannot be measured" in texts(result, "agreement")[0]
    raterseg.write_report(result, tmp_path)
    assert json.loads((tmp_path / "audit.json").read_text())["structures"]["foreground"]["fleiss_kappa"] is None


def test_by_an_attribute_and_repeats_and_millimetres(tmp_path):
    cases = [{"a pen": disc(10), "a brush": disc(14), "b pen": disc(10), "b brush": disc(14)}] * 3
    write_study(tmp_path, cases, "spacing = 0.5")
    rows = [[row["image"], row["mask"], *row["rater"].split()] for row in read_csv(tmp_path / "manifest.csv")]
    write_csv(tmp_path / "manifest.csv", [["image", "mask", "rater", "Tool"], *rows])
    result = raterseg.audit_dataset(tmp_path, by=["tool"]).structures["foreground"]
    across = 2 * disc(10).sum() / (disc(10).sum() + disc(14).sum())
    assert result.mean_pairwise_dice == pytest.approx((2 + 4 * across) / 6)
    assert result.raters["a"].repeat_dice.value == pytest.approx(across)
    assert result.by["pen"].among_themselves.mean_pairwise_dice.value == 1
    assert result.by["brush"].against_others.boundary_offset.value == pytest.approx(1, abs=0.1)
    assert len(raterseg.audit_dataset(tmp_path, by=["rater,tool"]).structures["foreground"].by) == 4
    assert len(raterseg.audit_dataset(tmp_path, by="tool").structures["foreground"].by) == 2
    with pytest.raises(RatersegError, match="Did you mean 'tool'"):
        raterseg.audit_dataset(tmp_path, by=["tools"])


def test_intervals_are_over_groups(tmp_path):
    study = write_study(tmp_path, drawings({"a": 1, "b": 1}, 6), group=["one patient"] * 6)
    assert math.isnan(raterseg.audit_dataset(study).structures["foreground"].agreement.mean_pairwise_dice.low)


def test_the_files_and_the_list_to_redo(tmp_path):
    cases = drawings(dict.fromkeys("abc", 1))
    cases[7]["c"] = np.zeros(SHAPE, bool)
    study, out = write_study(tmp_path / "in", cases), tmp_path / "audit"
    raterseg.write_report(raterseg.audit_dataset(study), out)
    ranking = read_csv(out / "masks.csv")
    assert (len(ranking), ranking[0]["mask"], ranking[0]["kind"]) == (60, "masks/7-2.png", "empty")
    assert len(read_csv(out / "images.csv")) == 20
    assert [len(read_csv(out / f"redo/{rater}.csv")) for rater in "abc"] == [0, 0, 1]
    with pytest.warns(RatersegWarning, match="Left out 1 mask"):
        manifest = raterseg.fuse(study, tmp_path / "fused", method="intersection", exclude=out / "redo.csv")
    assert not raterseg.audit_dataset(manifest).structures["foreground"].empty_masks


@pytest.mark.parametrize("named", [True, False])
def test_near_copies_are_named_and_are_one_opinion(named):
    rng, cases = np.random.default_rng(0), drawings(dict.fromkeys("abc", 1))
    cases = [{name: np.roll(mask, rng.integers(-2, 3, 2), (0, 1)) for name, mask in case.items()} for case in cases]
    original, copy = cases[5]["a"], cases[5]["a"].copy()
    copy[tuple(np.argwhere(copy)[0])] = False
    cases[5].update(b=copy, c=np.roll(original, 4, axis=0))
    result = audit(cases if named else [list(case.values()) for case in cases])
    a, b, _ = (mask.name for mask in result.data.cases[5].annotations)
    flagged = {mask.annotation.name: mask.reason for mask in result.suspicious if mask.case.name == "image-5"}
    assert flagged == {a: f"nearly identical to {b}", b: f"nearly identical to {a}"}
    assert f"({a} and {b})" in texts(result, "copies")[0]
    assert {each.raters for each in result.second_opinions if each.case.name == "image-5"} == {2}


def test_a_large_object_that_is_drawn_twice_is_no_copy():
    masks = {name: disc(radius, (300, 300), (600, 600)) for name, radius in (("a", 280), ("b", 280.6))}
    result = raterseg.audit_dataset(raterseg.dataset_from_arrays([noise(0, (600, 600))], [masks]))
    assert result.structures["foreground"].mean_pairwise_dice > 0.995
    assert not result.suspicious


def test_a_row_to_redo_has_one_dice():
    cases = drawings(dict.fromkeys("abcd", 1))
    cases[7].update(a=np.zeros(SHAPE, bool), c=np.roll(cases[7]["c"], 6, axis=0))
    [far] = [mask for mask in audit(cases).suspicious if mask.kind == "far"]
    assert f"Dice {far.dice:.2f}," in far.reason


def test_several_references_are_not_scored_themselves():
    cases = drawings({"ann": 1, "bob": 1.1, "cy": 1.3, "di": 0.9}, 6)
    result = audit(cases, reference=["bob", "ann"])
    found = result.structures["foreground"]
    assert (result.reference, list(result.redo)) == (("ann", "bob"), ["cy", "di"])
    expected = np.mean([dice(case["cy"], case[name]) for case in cases for name in ("ann", "bob")])
    assert found.raters["cy"].dice.value == pytest.approx(expected)
    gaps = [case["di"].sum() - (case["ann"].sum() + case["bob"].sum()) / 2 for case in cases]
    assert found.measurements["area_px"].raters["di"].bias.value == pytest.approx(np.mean(gaps))
    assert not found.raters["ann"].shared_images
    for wrong, message in ((["ann", "consensus"], "Choose one"), ("ann,bob,cy,di", "nobody to score")):
        with pytest.raises(RatersegError, match=message):
            audit(cases, reference=wrong)


@pytest.mark.parametrize("raters", ["ab", "abcd"])
def test_the_consensus_as_reference_is_what_fuse_writes(raters, cli, tmp_path):
    cases = drawings({**dict.fromkeys(raters, 1), "a": 1.2, "gone": 0.5}, 8)
    cases[2]["b"] = np.roll(cases[2]["b"], 16, axis=0)
    study = write_study(tmp_path / "in", cases)
    flags = "--reference", "consensus", "--exclude-rater", "gone"
    assert cli("audit", study, "-o", tmp_path / "out", *flags).code == 0
    document = json.loads((tmp_path / "out/audit.json").read_text())
    assert (document["reference"], document["raters"]) == ("consensus", list(raters))
    fused = raterseg.load_dataset(raterseg.fuse(raterseg.load_dataset(study).without_raters(["gone"]), tmp_path / "f"))
    pairs = [(case["a"], item.masks[0, 0]) for case, item in zip(cases, fused, strict=True)]
    found = document["structures"]["foreground"]
    assert found["raters"]["a"]["dice"]["value"] == pytest.approx(np.mean([dice(*pair) for pair in pairs]))
    bias = found["measurements"]["area_px"]["raters"]["a"]["bias"]["value"]
    assert bias == pytest.approx(np.mean([mask.sum() - label.sum() for mask, label in pairs]))
    first = read_csv(tmp_path / "out/redo.csv")[0]
    assert (first["image"], "the consensus" in first["reason"]) == ("2", True)
