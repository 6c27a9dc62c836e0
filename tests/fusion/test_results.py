"""What `fuse` writes, and what it says of what is lost."""

import json

import numpy as np
import pytest

import raterseg
from raterseg import RatersegWarning
from raterseg.core.crops import Crop
from raterseg.data.structures import Structures
from raterseg.fusion.merging import _decide_by_relations, fused_masks
from raterseg.fusion.staple import staple
from tests.helpers import blobs, disc, noise, pixels, read_csv, write_csv, write_study


@pytest.mark.parametrize(
    ("ann", "bob", "written"),
    [(1, 1, 1), (255, 255, 255), (1, 255, 255), (7, 7, 7), ([255, 0, 0], [255, 0, 0], [255, 0, 0])],
)
def test_the_fusion_is_in_the_masks_own_values(tmp_path, ann, bob, written):
    def painted(mask, value):
        return np.multiply.outer(mask, value).astype(np.uint8)

    write_study(tmp_path, [{"ann": painted(disc(9), ann), "bob": painted(disc(10), bob)}])
    data = raterseg.load_dataset(raterseg.fuse(tmp_path, tmp_path / "out", method="majority"))
    assert np.array_equal(pixels(tmp_path / "out/0.png"), painted(disc(9), written))
    assert np.array_equal(data.read_masks(data.cases[0])[0, 0], disc(9))


def test_every_dropped_image_is_named(tmp_path):
    write_study(tmp_path, [{"ann": disc()}] * 4)
    rows = [list(row.values()) for row in read_csv(tmp_path / "manifest.csv")]
    rows[3][1] = ""
    write_csv(tmp_path / "manifest.csv", [["image", "mask", "rater"], *rows])
    (tmp_path / "masks/2-0.png").write_bytes(b"")
    (tmp_path / "redo.txt").write_text("masks/1-0.png")
    with pytest.warns(RatersegWarning):
        data = raterseg.load_dataset(tmp_path, skip_bad=True)
    with pytest.warns(RatersegWarning) as seen:
        raterseg.fuse(data, tmp_path / "out", exclude=tmp_path / "redo.txt")
    left_out = json.loads((tmp_path / "out/fusion.json").read_text())["left_out"]
    assert left_out == {
        "1": "all its masks are excluded",
        "2": "none of its masks can be used",
        "images/3.png": "no row gives it a mask",
    }
    assert all(f"- {name}: {reason}" in str(seen[-1].message) for name, reason in left_out.items())


def test_ties_that_leave_little_are_pointed_out(tmp_path):
    ann, bob = disc(10, (24, 18)), disc(11, (24, 30))
    write_study(tmp_path, [{"ann": ann, "bob": bob}, {"ann": disc(4), "bob": disc(12)}])
    sizes = f"0: {(ann & bob).sum()} of {ann.sum()} pixels"
    with pytest.warns(RatersegWarning, match=f"On 1 image, every rater drew something.*{sizes}"):
        raterseg.fuse(tmp_path, tmp_path / "out")


@pytest.mark.parametrize("seed", range(3))
def test_staple_within_a_box_counts_the_pixels_beyond_it(seed):
    masks = np.pad(blobs(np.random.default_rng(seed), 4), ((0, 0), (20, 40), (30, 10)))
    data = raterseg.dataset_from_arrays([noise(0, masks.shape[1:])], [masks])
    assert np.array_equal(fused_masks(data, data.cases[0], "staple")[0].whole(), staple(masks) > 0.5)


@pytest.mark.parametrize("seed", range(5))
def test_relations_decide_alike_in_boxes_and_in_whole_arrays(seed):
    rng = np.random.default_rng(seed)
    structures = Structures(tuple("abcde"), nested=((0, 1), (1, 2)), exclusive=((2, 3), (3, 4), (0, 4)))
    scores = np.zeros((5, 12, 12), np.float32)
    for score, (top, left) in zip(scores, rng.integers(0, 6, (5, 2)), strict=True):
        score[top : top + 7, left : left + 7] = rng.integers(1, 5, (7, 7)) / 4
    decided = _decide_by_relations(structures, {k: Crop.of(score).tight() for k, score in enumerate(scores)})
    assert np.array_equal([crop.whole() for crop in decided.values()], structures.decide(scores))
