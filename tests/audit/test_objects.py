"""The audit of masks that hold many objects."""

import numpy as np
import pytest

import raterseg
from tests.audit.test_audit import drawings, texts
from tests.audit.test_study import written
from tests.helpers import cells, merged, read_csv, shuffled, tiles, write_csv, write_study


def audit(folder, cases, **options):
    numbered = [
        {name: shuffled(each, 10 * image + place) for place, (name, each) in enumerate(case.items())}
        for image, case in enumerate(cases)
    ]
    return raterseg.audit_dataset(write_study(folder / "in", numbered, "[masks]\ninstances = true"), **options)


def test_the_same_cells_under_other_numbers_agree_and_are_no_copies(tmp_path):
    cases = [{"ann": tiles(3, 3), "bob": shuffled(tiles(3, 3), seed)} for seed in range(3)]
    result = raterseg.audit_dataset(write_study(tmp_path / "in", cases))
    found = written(result, tmp_path / "out")["structures"]["foreground"]
    assert (found["mean_pairwise_dice"], found["object_f1"], found["raters"]["bob"]["lesions"]) == (1, 1, 27)
    assert not result.suspicious
    assert not texts(result, "copies") + texts(result, "duplicate-raters")


def test_the_same_cells_under_the_same_numbers_are_copies(tmp_path):
    study = write_study(tmp_path, [{"ann": cells(20), "bob": cells(20)}], "[masks]\ninstances = true")
    assert [mask.kind for mask in raterseg.audit_dataset(study).suspicious] == ["copy"] * 2


def test_a_rater_who_merges_touching_cells(tmp_path):
    result = audit(tmp_path, [{"ann": tiles(), "bob": merged(tiles(), pairs)} for pairs in (9, 10, 11) * 3])
    found = written(result, tmp_path / "out")["structures"]["foreground"]
    assert (found["mean_pairwise_dice"], found["object_f1"]) == (1, pytest.approx(40 / 70, abs=0.001))
    assert [found["raters"]["bob"][key] for key in ("splits", "merges")] == [0, 10]
    assert found["measurements"]["object_count"]["raters"]["ann"]["bias"]["value"] == 10
    assert "mostly in where they divide objects (of those without a match: 100% split" in texts(result, "detection")[0]
    assert texts(result, "splitting") == [
        "ann splits touching objects more often than bob: 10.0 splits and 0.0 merges on an image."
    ]
    assert not result.suspicious
    assert [read_csv(tmp_path / "out/pairs.csv")[0][key] for key in ("splits", "merges")] == ["0", "9"]
    assert read_csv(tmp_path / "out/lesions.csv")[1]["merged_by"] == "bob"
    picture = result.disputed[0]
    assert picture.caption.startswith("Marked by ann; part of a larger object for bob (at row ")
    assert [len(outline.paths) for outline in picture.view.outlines] == [2, 1]
    assert "Disputed objects" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("reference", [None, "consensus"])
def test_a_rater_who_finds_fewer_does_not_draw_smaller(reference, tmp_path):
    maps = [cells(30 + seed, seed) for seed in range(8)]
    result = audit(tmp_path, [{"a": x, "b": x, "few": x * (x % 2)} for x in maps], reference=reference)
    habits = result.structures["foreground"].raters["few"]
    assert (habits.count_ratio.value, habits.size_ratio.value) == (pytest.approx(0.5, abs=0.02), 1)
    assert texts(result, "count")[0].startswith("few marks fewer objects than the ")
    assert "mostly in which objects they find" in texts(result, "detection")[0]
    assert not texts(result, "area")
    assert "missed by few" in result.disputed[0].caption


def test_one_mask_with_its_cells_merged_is_suspicious(tmp_path):
    cases = [dict.fromkeys("abc", tiles()) for _ in range(6)]
    cases[4]["b"] = merged(tiles(), 15)
    result = audit(tmp_path, cases)
    [found] = result.suspicious
    assert (found.case.name, found.annotation.rater, found.kind) == ("4", "b", "split")
    assert [len(outline.paths) for outline in result.examples[0].view.outlines] == [40, 40, 25]


def test_masks_that_a_model_proposed_stay_out_of_the_figures(tmp_path):
    cases = drawings({"ann": 1, "bob": 1.2, "helped": 1.1}, 4)
    study = write_study(tmp_path, cases)
    expected = raterseg.audit_dataset(study, exclude_raters=["helped"]).structures["foreground"]
    rows = [[*row.values(), "model-labelled" * (row["rater"] == "helped")] for row in read_csv(study / "manifest.csv")]
    write_csv(study / "manifest.csv", [["image", "mask", "rater", "origin"], *rows])
    result = raterseg.audit_dataset(study)
    found = written(result, tmp_path / "out")["structures"]["foreground"]
    assert (found["mean_pairwise_dice"], list(found["raters"])) == (expected.mean_pairwise_dice, ["ann", "bob"])
    assert texts(result, "proposals")[0].startswith("4 of 12 masks began as a model's output. The figures leave them")
    assert len(result.ranking) == 12


@pytest.mark.slow
def test_nuclei_have_their_reference_values(real_data):
    found = raterseg.audit_dataset(real_data / "nuclei").structures["foreground"]
    counts = [habits.lesions / habits.masks for habits in found.raters.values()]
    assert (round(found.mean_pairwise_dice, 4), round(found.object_f1, 4)) == (0.5875, 0.5747)
    assert np.round(counts, 1).tolist() == [43.6, 93.0, 102.0, 110.3, 95.5]
