import numpy as np
import pytest
from scipy import ndimage

import raterseg
from raterseg import RatersegError
from raterseg.consensus import majority_vote, midway
from raterseg.core.crops import Crop
from raterseg.fusion.midway import consensus_mask
from tests.helpers import blobs, disc, grey, noise, pixels, save, write_csv, write_study


def ball(radius, shape, spacing):
    offsets = (np.indices(shape).T - np.array(shape) // 2) * spacing
    return radius >= np.linalg.norm(offsets, axis=-1).T


def test_by_default_the_contour_runs_midway(tmp_path):
    raterseg.fuse(write_study(tmp_path, [{"a": disc(8), "b": disc(18)}]), tmp_path / "out")
    fused = pixels(tmp_path / "out/0.png") > 0
    assert fused[disc(12.5)].all()
    assert not fused[~disc(13.5)].any()


def test_distances_are_in_millimetres():
    shape, spacing = (15, 61, 61), (4, 1, 1)
    flat, whole = ball(14, shape, spacing), ball(26, shape, spacing)
    wrong = [(midway([flat, whole], spacing=given) ^ ball(20, shape, spacing)).sum() for given in (spacing, None)]
    assert wrong[0] < 0.06 * ball(20, shape, spacing).sum() < wrong[1]
    with pytest.raises(RatersegError, match="each of the masks' 3 axes"):
        midway([flat, whole], spacing=(1, 1))


@pytest.mark.parametrize("seed", range(12))
def test_only_ties_differ_from_the_majority_whatever_the_order_or_the_crop(seed):
    masks = blobs(np.random.default_rng(seed), 1 + seed % 6)
    fused, tied = midway(masks), 2 * masks.sum(axis=0) == len(masks)
    assert np.array_equal(fused & ~tied, majority_vote(masks))
    assert np.array_equal(fused, midway(masks[::-1]))
    assert np.array_equal(fused, consensus_mask([Crop.of(mask).tight() for mask in masks], None, (1, 1)).whole())


def test_a_strip_one_pixel_wide_is_halved_without_moving_the_object():
    small, large = np.pad(np.ones((20, 20), bool), 4), np.pad(np.ones((22, 22), bool), 3)
    fused = midway([small, large])
    assert fused.sum() == pytest.approx((400 + 484) / 2, abs=2)
    assert ndimage.center_of_mass(fused) == pytest.approx((13.5, 13.5), abs=0.1)


def test_of_a_branch_that_one_rater_drew_the_nearer_half_stays():
    trunk, branch = np.zeros((2, 20, 60), bool)
    trunk[:, :8], branch[9:11, 8:48] = True, True
    assert np.array_equal(midway([trunk, trunk | branch]), trunk | branch & (np.arange(60) < 28))


@pytest.mark.parametrize("beside", [False, True])
def test_of_an_object_that_one_rater_drew_the_inner_half_stays(beside):
    other = np.zeros((48, 48), bool)
    other[:6, :6] = beside
    fused = midway([other, other | disc(14)]) ^ other
    assert fused.sum() == disc(14).sum() // 2
    assert fused[disc(9)].all()


def test_an_end_slice_that_one_rater_drew_counts_half():
    masks = np.zeros((2, 6, 48, 48), bool)
    masks[0, 1:4] = masks[1, 1:5] = disc(8)
    assert midway(masks, spacing=(5, 1, 1)).sum() == pytest.approx(3.5 * disc(8).sum(), abs=1)


@pytest.mark.parametrize("files", ["label maps", "one for each structure"])
def test_touching_structures_meet_midway_with_no_gap(tmp_path, files):
    body, columns = np.pad(np.ones((12, 40), bool), ((18, 18), (4, 4))), np.arange(48)
    maps = {rater: body * np.where(columns < border, 1, 2).astype(np.uint8) for rater, border in (("a", 16), ("b", 28))}
    rows = [["image", "mask", "rater", "structure"]]
    save(tmp_path / "0.png", noise(0))
    for rater, labels in maps.items():
        for label in (1, 2):
            save(tmp_path / f"{rater}{label}.png", grey(labels == label))
            rows.append(["0.png", f"{rater}{label}.png", rater, f"part{label}"])
    data = write_study(tmp_path / "maps", [maps]) if files == "label maps" else write_csv(tmp_path / "m.csv", rows)
    left, right = raterseg.load_dataset(raterseg.fuse(data, tmp_path / "out"))[0].masks.any(axis=0)
    assert np.array_equal(left, body & (columns < 22))
    assert np.array_equal(right, body & (columns >= 22))
