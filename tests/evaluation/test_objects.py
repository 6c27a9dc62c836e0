"""Objects in an evaluation and a comparison, against a matching that tries every pair."""

import numpy as np
import pytest
import tifffile

import raterseg
from raterseg import RatersegError
from raterseg.report.evaluation.findings import verdict
from tests.evaluation.test_evaluate import scores
from tests.helpers import TINY, disc, grey, noise, read_csv, save, write_study
from tests.touching import write_touching_cells

TILES = np.pad(np.arange(1, 17, dtype=np.uint16).reshape(4, 4).repeat(10, 0).repeat(10, 1), 4)
"""Sixteen objects that touch."""
APART = TILES * ((np.indices(TILES.shape) - 4) % 10 < 8).all(axis=0).astype(np.uint16)
MERGED = np.where(TILES == 2, 1, TILES)


def matched(first, second):
    """Object F1 and panoptic quality."""
    marks = [[numbers == value for value in np.unique(numbers[numbers > 0])] for numbers in (first, second)]
    ious = [iou for a in marks[0] for b in marks[1] if (iou := (a & b).sum() / (a | b).sum()) > 0.5]
    return np.array([len(ious), sum(ious)]) * 2 / sum(map(len, marks))


def roughly(rng):
    """The tiles under other numbers, with some left out or merged, and moved."""
    numbers = np.append(0, rng.permutation(16) + 1) * (rng.random(17) > 0.2)
    numbers[2] = numbers[rng.integers(1, 3)]
    return np.roll(numbers[TILES], rng.integers(-2, 3, 2), (0, 1)).astype(np.uint16)


def numbered_study(folder, cases):
    return write_study(folder, cases, "[masks]\ninstances = true\n")


def test_each_output_the_consensus_and_the_raters_are_scored_by_their_objects(tmp_path):
    rng = np.random.default_rng(0)
    cases = [{"a": roughly(rng), "b": roughly(rng)} for _ in range(3)]
    given = [{name: roughly(rng) for name in ("consensus", "a", "b")} for _ in cases]
    found = scores(given, numbered_study(tmp_path, cases))
    pairs = list(zip(cases, given, strict=True))
    for prefix, expected in {
        "": [matched(case[name], outputs[name]) for case, outputs in pairs for name in case],
        "consensus_": [matched(case[name], outputs["consensus"]) for case, outputs in pairs for name in case],
        "raters_": [matched(*case.values()) for case in cases],
    }.items():
        figures = [getattr(found, prefix + name).value for name in ("object_f1", "panoptic_quality")]
        assert figures == pytest.approx(np.mean(expected, axis=0))
    second = found.raters[1]
    assert second.object_f1.value == pytest.approx(np.mean([matched(case["b"], each["b"])[0] for case, each in pairs]))
    gaps = [len(np.unique(outputs[name])) - len(np.unique(case[name])) for case, outputs in pairs for name in case]
    assert (found.count_bias.value, found.count_error.value) == pytest.approx((np.mean(gaps), np.abs(gaps).mean()))


def test_one_blob_over_touching_objects_is_a_failure_whatever_its_dice(tmp_path):
    study = numbered_study(tmp_path / "in", [{"a": TILES, "b": MERGED}] * 8)
    result = raterseg.evaluate_predictions([TILES > 0] * 8, study)
    found = result.structures["foreground"]
    assert (found.per_rater_dice.value, found.object_f1.value, found.rater_range.verdict) == (1, 0, "below")
    assert (found.merged_objects, found.split_objects, found.count_bias.value) == (16, 0, -14.5)
    assert "Object F1 0.000" in verdict(result)[1]
    assert "Objects per rater" in raterseg.write_report(result, tmp_path / "out").read_text()
    assert read_csv(tmp_path / "out/masks.csv")[0]["count"] == "16"
    ranking = raterseg.compare(
        raterseg.dataset_from_arrays([noise()], [TILES], splits=["test"], settings={"masks": {"instances": True}}),
        tmp_path / "comparison",
        predictions={"blob": {"image-0": TILES > 0}, "cells": {"image-0": APART}},
        verbose=False,
    ).ranking
    assert (ranking.measure, list(ranking.means)) == ("object_f1", ["cells", "blob"])


@pytest.mark.parametrize("drawn", [TILES, grey(APART > 0)], ids=["numbered", "binary"])
def test_cellpose_s_output_is_read_from_beside_its_images(drawn, tmp_path):
    study = (numbered_study if drawn is TILES else write_study)(tmp_path / "in", [{"a": drawn}] * 2)
    for index in range(2):
        save(tmp_path / f"out/{index}.png", noise(index))
        (tmp_path / f"out/{index}_seg.npy").write_bytes(b"a pickle")
    save(tmp_path / "out/0_cp_masks.png", MERGED * np.uint16(300))
    with pytest.raises(RatersegError, match="--save_tif"):
        scores(tmp_path / "out", study)
    for index, numbers in enumerate((MERGED * np.uint16(300), np.zeros_like(TILES))):
        tifffile.imwrite(tmp_path / f"out/{index}_cp_masks.tif", numbers)
    found = scores(tmp_path / "out", study)
    assert found.object_f1.value == pytest.approx(matched(TILES if drawn is TILES else APART, MERGED)[0] / 2)
    assert (found.main_measure, found.raters[0].predicted_count) == ("object_f1", 7.5)


def test_values_number_objects_only_among_objects_and_never_where_they_are_classes(tmp_path):
    cells, region = (
        write_study(tmp_path / name, [{"a": mask}]) for name, mask in (("cells", APART > 0), ("one", disc()))
    )
    save(tmp_path / "numbers/0.png", APART)
    save(tmp_path / "classes/0.png", np.uint8((APART > 0) * (1 + APART % 2)))
    assert scores(tmp_path / "numbers", cells).object_f1.value == 1
    assert scores([disc()], region).main_measure == "dice"
    for predictions, data in (("classes", cells), ("numbers", region)):
        with pytest.raises(RatersegError, match="Say what the values stand for"):
            scores(tmp_path / predictions, data)


def test_numbered_outputs_without_a_consensus_are_fused_as_objects(tmp_path):
    study = numbered_study(tmp_path, [{"a": TILES}])
    assert scores([{"x": TILES, "y": MERGED, "z": TILES[::-1]}], study).consensus_object_f1.value == 1


@pytest.mark.filterwarnings("error::raterseg.RatersegWarning")
def test_a_model_its_written_objects_and_fused_ones_are_scored_apart(tmp_path):
    study = raterseg.load_dataset(write_touching_cells(tmp_path / "study", 12, 64))
    model = raterseg.train(study, steps=80, batch_size=4, **TINY)
    raterseg.predict_folder(model, tmp_path / "study/images", tmp_path / "masks", probabilities=True)
    direct, stored = raterseg.evaluate(model, study).structures["foreground"], scores(tmp_path / "masks", study)
    expected = [
        matched(model.predict(item.image).objects("first")[0], item.objects[0, 0]) for item in study.subset("test")
    ]
    assert 0 < direct.raters[0].object_f1.value == pytest.approx(np.mean(expected, axis=0)[0])
    for name in ("object_f1", "consensus_panoptic_quality", "brier", "average"):
        assert getattr(stored, name).value == pytest.approx(getattr(direct, name).value, abs=1e-3)
    raterseg.fuse(study, tmp_path / "fused")
    assert scores(tmp_path / "fused", study).object_f1.value > 0.95
