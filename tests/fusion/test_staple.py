import numpy as np
import pytest
import SimpleITK

from raterseg.fusion.staple import pooled_reliability, staple
from tests.helpers import blobs, disc


def itk_staple(masks):
    images = [SimpleITK.GetImageFromArray(mask.astype(np.uint8)) for mask in masks]
    return SimpleITK.GetArrayFromImage(SimpleITK.STAPLE(images, 1.0, 1.0))


def noisy(truth, sensitivity, specificity, rng):
    return np.where(truth, rng.random(truth.shape) < sensitivity, rng.random(truth.shape) > specificity)


@pytest.mark.parametrize("shape", [(41, 57), (9, 21, 23), (700, 801)])
@pytest.mark.parametrize("raters", [2, 3, 6, 9, 20])
def test_equals_simpleitk(raters, shape):
    masks = blobs(np.random.default_rng(raters), raters, shape)
    assert np.abs(staple(masks) - itk_staple(masks)).max() < 1e-4


def test_an_empty_mask_among_drawn_ones_equals_simpleitk():
    masks = np.stack([disc(8), disc(10), disc(11), disc(0)])
    assert np.abs(staple(masks) - itk_staple(masks)).max() < 1e-4


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("mask", [disc(0), disc(99), disc(9)], ids=["empty", "full", "drawn"])
def test_undisputed_masks_give_that_mask(mask, count):
    assert np.array_equal(staple(np.stack([mask] * count)), mask)


@pytest.mark.parametrize("pair", [(disc(0), disc(99)), (disc(9), ~disc(9)), (disc(0), disc(9))])
def test_total_disagreement_gives_numbers(pair):
    assert np.isfinite(staple(np.stack(pair))).all()


@pytest.mark.parametrize("raters", [100, 1500])
def test_very_many_poor_raters_give_the_truth(raters):
    rng = np.random.default_rng(0)
    masks = np.stack([noisy(disc(14), 0.75, 0.75, rng) for _ in range(raters)])
    assert np.array_equal(staple(masks) > 0.5, disc(14))


def test_pooling_recovers_planted_reliability_with_absent_masks():
    rng = np.random.default_rng(0)
    planted = np.array([[0.95, 0.99], [0.7, 0.98], [0.9, 0.9], [0.85, 0.96]])
    images = []
    for _ in range(40):
        present = rng.permutation(4)[:3].tolist()
        images.append((np.stack([noisy(disc(14), *planted[rater], rng) for rater in present]), 0, present))
    found = pooled_reliability(images, raters=5)
    assert found.sensitivity[:4] == pytest.approx(planted[:, 0], abs=0.015)
    assert found.specificity[:4] == pytest.approx(planted[:, 1], abs=0.015)
    assert np.isnan(found.sensitivity[4])
