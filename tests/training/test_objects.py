"""Models of objects that touch."""

import json

import numpy as np
import pytest
import torch

import raterseg
from raterseg.core.objects import connected_parts, parted, with_gaps, without_gaps
from raterseg.metrics.objects import Objects
from tests.helpers import TINY, disc, pixels, read_csv, write_study
from tests.touching import touching_cells, write_touching_cells


def _f1(first, second):
    return Objects(np.stack([first, second])).f1()[0, 1]


@pytest.mark.parametrize("seed", range(5))
def test_gaps_part_touching_objects_and_close_again(seed):
    numbers = touching_cells(np.random.default_rng(seed), 96)[1]
    gapped = with_gaps(numbers, (1, 1))
    assert connected_parts(numbers > 0).max() < connected_parts(gapped).max() == numbers.max()
    closed = without_gaps(gapped, (1, 1))
    assert _f1(closed, numbers) == 1
    assert np.mean((closed > 0) == (numbers > 0)) > 0.96


@pytest.mark.parametrize(("valley", "least", "count"), [(0.6, 0, 3), (0.9, 0, 2), (0.6, 30, 2)])
def test_a_valley_between_two_sure_cores_parts_them_and_a_doubtful_object_stays(valley, least, count):
    probability = np.zeros((12, 24))
    probability[2:7, 2:16], probability[2:7, 11], probability[9:11, 2:8] = 0.95, valley, 0.6
    mask = parted(probability > 0.5, probability, least)
    assert connected_parts(mask).max() == count
    assert (probability > 0.5).sum() - mask.sum() == 5 * (count - 2)


def test_touching_cells_are_predicted_apart_and_counted(tmp_path):
    study = write_touching_cells(tmp_path / "study", 20, 64)
    raterseg.train(study, tmp_path / "model", steps=150, **TINY)
    raterseg.predict_folder(tmp_path / "model", study / "images/19.png", tmp_path / "out", coco=True)
    written, drawn = pixels(tmp_path / "out/consensus/19.png"), pixels(study / "masks/19-0.png")
    assert _f1(written, drawn) > max(_f1(connected_parts(drawn > 0), drawn), 0.6)

    prediction = raterseg.load_model(tmp_path / "model").predict(study / "images/19.png")
    assert np.array_equal(prediction.objects()[0], written)
    assert np.array_equal(prediction.consensus[0], written > 0)
    [summary] = read_csv(tmp_path / "out/summary.csv")
    assert int(summary["min_count"]) <= int(summary["count"]) == written.max() <= int(summary["max_count"])
    rows = [row for row in read_csv(tmp_path / "out/objects.csv") if row["output"] == "consensus"]
    assert [float(row["area_px"]) for row in rows] == np.bincount(written.ravel())[1:].tolist()
    assert [float(rows[0][axis]) for axis in ("row", "column")] == pytest.approx(
        np.argwhere(written == 1).mean(0), abs=0.06
    )
    assert all(0.5 <= float(row["share_of_raters"]) <= 1 for row in rows)
    assert len(json.loads((tmp_path / "out/consensus/coco.json").read_text())["annotations"]) == written.max()


@pytest.mark.parametrize("enlarged", [1, 2])
def test_a_part_under_half_the_size_of_the_smallest_drawn_objects_is_dropped(tmp_path, enlarged):
    mask = np.any([disc(4, (row, column), (64, 64)) for row in range(8, 64, 12) for column in range(8, 64, 12)], axis=0)
    study = write_study(tmp_path / "study", [{"ann": np.roll(mask, shift)} for shift in range(5)])
    raterseg.train(study, tmp_path / "model", steps=1, **TINY | {"options": {"levelling": False}})
    model, found = raterseg.load_model(tmp_path / "model"), np.zeros((64, 64), np.float32)
    assert model.card.calibration.specks == (disc(4).sum() / 2,)
    found[4:8, 4:8] = found[20:26, 20:26] = found[40:60, 40:60] = 1
    model.network.head.register_forward_hook(lambda *_: torch.from_numpy(20 * found - 10)[None, None])
    prediction = model.predict(np.zeros((64 * enlarged, 64 * enlarged), np.uint8))
    assert prediction.objects().max() == 2
    assert not prediction.consensus[0, : 10 * enlarged].any()


@pytest.mark.parametrize(("centres", "has_table"), [([(24, 24)], False), ([(8, 8), (24, 24), (40, 40)], True)])
def test_plain_masks_stay_plain_and_are_counted_only_if_they_hold_several_objects(tmp_path, centres, has_table):
    mask = np.any([disc(5, centre) for centre in centres], axis=0)
    study = write_study(tmp_path / "study", [{"ann": np.roll(mask, shift)} for shift in range(3)])
    raterseg.predict_folder(raterseg.train(study, steps=1, **TINY), study / "images", tmp_path / "out")
    assert (tmp_path / "out/objects.csv").exists() == has_table
    assert pixels(tmp_path / "out/consensus/0.png").dtype == np.uint8
