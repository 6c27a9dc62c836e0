import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from scipy import ndimage

import raterseg
from raterseg.consensus import fuse_objects, midway
from raterseg.core.crops import Crop
from raterseg.fusion.merging import merge
from raterseg.fusion.rules import make_rule
from raterseg.measures import match_objects
from tests.helpers import cells, disc, merged, noise, pixels, read_csv, shuffled, tiles, write_csv, write_study
from tests.volumes import save_nifti

NUMBERED = "[masks]\ninstances = true\n"


def is_same(first, second):
    return match_objects(first, second).panoptic_quality == 1


def test_each_object_is_voted_on_and_touching_ones_stay_apart(cli, tmp_path):
    truth, stray = tiles(), np.zeros_like(tiles())
    stray[:3, :3] = 41
    maps = {"ann": truth + stray, "bob": merged(truth, 2), "cy": truth * (truth != 40)}
    study = write_study(tmp_path / "in", [{name: shuffled(each, len(name)) for name, each in maps.items()}], NUMBERED)
    assert "kept 40 objects, each with its own number, and dropped 1" in cli("fuse", study, "-o", tmp_path / "out").out
    assert np.array_equal(pixels(tmp_path / "out/0.png"), truth)
    assert np.array_equal(raterseg.load_dataset(tmp_path / "out")[0].objects[0, 0], truth)
    coco = COCO(tmp_path / "out/coco.json")
    assert np.array_equal(sum(number * coco.annToMask(each) for number, each in coco.anns.items()), truth)
    rows = read_csv(tmp_path / "out/objects.csv")
    assert [[row[key] for key in ("object", "votes", "missed_by", "merged_by")] for row in (rows[1], *rows[-2:])] == [
        ["2", "2", "", "bob"],
        ["40", "2", "cy", ""],
        ["", "1", "bob; cy", ""],
    ]
    assert (rows[-2]["row"], rows[-2]["column"], rows[-2]["area_px"]) == ("41", "65", "64")


def test_a_split_that_is_voted_down_leaves_no_hole():
    assert is_same(fuse_objects([tiles(), merged(tiles(), 10), merged(tiles(), 10)]), merged(tiles(), 10))


def test_an_outline_is_voted_on_only_by_those_who_marked_the_object():
    small, large = disc(8), disc(12)
    assert np.array_equal(fuse_objects([small, large, np.zeros_like(small)]), midway([small, large]))


def test_the_count_of_two_raters_runs_midway():
    for other in (merged(tiles(), 10), tiles() * (tiles() > 10)):
        fused = fuse_objects([tiles(), other])
        assert fused.max() == 35
        assert fused[other > 0].all()


@pytest.mark.parametrize("seed", range(4))
def test_shifted_cells_fuse_without_gaps_whatever_the_order_and_numbers(seed):
    truth = np.pad(cells(20, seed), 2)
    maps = [shuffled(np.roll(truth, shift, axis=seed % 2), seed) for shift in (-1, 0, 1)]
    fused = fuse_objects(maps)
    assert match_objects(fused, truth).object_f1 > 0.94
    assert (fused > 0)[midway([each > 0 for each in maps])].mean() > 0.99
    assert np.array_equal(fused, fuse_objects([shuffled(each, 7) for each in maps[::-1]]))


@pytest.mark.parametrize(
    ("method", "count"), [("majority", 39), ("union", 40), ("intersection", 38), ("staple", 39), ("staple-pooled", 39)]
)
def test_every_rule_votes_on_objects(method, count, tmp_path):
    study = write_study(tmp_path / "in", [{str(cut): tiles() * (tiles() > cut) for cut in range(3)}], NUMBERED)
    raterseg.fuse(study, tmp_path / "out", method=method)
    assert is_same(pixels(tmp_path / "out/0.png"), tiles() * (tiles() > 40 - count))
    assert json.loads((tmp_path / "out/fusion.json").read_text())["objects"] == {"kept": count, "dropped": 40 - count}


def test_a_rater_has_no_vote_on_the_objects_that_they_ignore(tmp_path):
    unseen = np.where(np.indices(tiles().shape)[0] < 12, 999, tiles()).astype(np.uint16)
    study = write_study(tmp_path / "in", [{"a": tiles(), "b": unseen, "c": unseen}], NUMBERED + "ignore = [999]")
    raterseg.fuse(study, tmp_path / "out")
    assert np.array_equal(pixels(tmp_path / "out/0.png"), tiles())


def test_volumes_with_two_classes_of_object(tmp_path):
    truth, rows = cells(12, 0, (8, 24, 24)), [["image", "mask", "rater", "structure"]]
    save_nifti(tmp_path / "image.nii", noise(0, truth.shape), np.eye(4))
    classes = {"odd": truth * (truth % 2), "even": truth * (1 - truth % 2)}
    for seed, rater in enumerate("abc"):
        for name, numbers in classes.items():
            save_nifti(tmp_path / f"{rater}-{name}.nii", shuffled(numbers, seed), np.eye(4))
            rows.append(["image.nii", f"{rater}-{name}.nii", rater, name])
    (tmp_path / "dataset.toml").write_text(NUMBERED)
    fused = raterseg.load_dataset(raterseg.fuse(write_csv(tmp_path / "manifest.csv", rows), tmp_path / "out"))
    maps = dict(zip(fused.structures.names, fused[0].objects.max(axis=0), strict=True))
    assert all(is_same(maps[name], numbers) for name, numbers in classes.items())


@pytest.mark.parametrize("method", ["midway", "staple", "mean"])
def test_empty_and_lone_masks(method, tmp_path):
    nothing = 0 * tiles()
    cases = [{"a": nothing, "b": nothing}, {"a": tiles()}, {"a": tiles(), "b": nothing, "c": nothing}]
    study = write_study(tmp_path / "in", cases, NUMBERED)
    raterseg.fuse(study, tmp_path / "out", method=method, with_images=True)
    largest = [pixels(tmp_path / f"out/{image}.png").max() for image in range(3)]
    assert largest == ([0, 255, 85] if method == "mean" else [0, 40, 0])
    for reference in (None, "consensus"):
        assert raterseg.audit_dataset(study, reference=reference).structures["foreground"].object_f1 == pytest.approx(
            2 / 3
        )


def test_objects_keep_their_numbers_when_a_model_moves_their_edges(tmp_path):
    def grown(case, drawn, scores):
        return Crop.of(ndimage.binary_dilation(scores.whole() > 0.5, iterations=2).astype(np.float32))

    data = raterseg.load_dataset(write_study(tmp_path, [dict.fromkeys("ab", tiles())], NUMBERED))
    fused = merge(data, data.cases[0], make_rule("midway", data), grown).objects[0].numbers.whole()
    assert np.array_equal(fused * (tiles() > 0), tiles())
    assert (fused.max(), fused[2, 8], fused[45, 64]) == (40, 1, 40)
