"""Each measure against a worked example, and against an independent library or a plain loop."""

import math
from itertools import permutations

import numpy as np
import pytest
import torch
from monai import metrics as monai
from scipy import stats
from sklearn import metrics as sklearn
from sklearn.calibration import calibration_curve
from statsmodels.stats.inter_rater import fleiss_kappa

from raterseg.metrics import styles
from raterseg.metrics.agreement import Overlaps, vote_share
from raterseg.metrics.calibration import brier_score, expected_calibration_error
from raterseg.metrics.distribution import dice_match, generalised_energy_distance
from raterseg.metrics.overlap import dice, dice_matrix, iou_matrix, soft_dice
from raterseg.metrics.pairs import pair_distances
from raterseg.metrics.shape import compactness, jaggedness, perimeter
from raterseg.metrics.surface import Surface, compare_surfaces
from tests.helpers import blobs, disc

seeds = pytest.mark.parametrize("seed", range(4))


def bits(*rows):
    return np.array([[digit == "1" for digit in row] for row in rows])


def test_worked_example():
    masks = bits("111000", "110000", "111100")
    assert soft_dice(np.array([0.95, 0.8, 0.6, 0.2, 0.05, 0]), vote_share(masks)) == pytest.approx(0.904762, abs=1e-6)
    assert Overlaps.of(masks).fleiss_kappa() == pytest.approx(5 / 9)
    assert generalised_energy_distance(bits("111000", "100000"), masks) == pytest.approx(0.259259, abs=1e-6)
    assert styles.alignment_strength(np.array([0.7, 0.15, 0.15])) == pytest.approx(0.2547, abs=1e-4)


@seeds
def test_overlaps_and_kappas_match_scikit_learn_and_statsmodels(seed):
    masks = blobs(np.random.default_rng(seed), 4)
    flat, overlaps = masks.reshape(4, -1), Overlaps.of(masks)
    for ours, theirs in (
        (overlaps.dice(), sklearn.f1_score),
        (dice_matrix(masks, masks), sklearn.f1_score),
        (iou_matrix(masks, masks), sklearn.jaccard_score),
        (overlaps.cohen_kappa(), sklearn.cohen_kappa_score),
    ):
        assert ours == pytest.approx(np.array([[theirs(a, b) for b in flat] for a in flat]))
    votes = flat.sum(axis=0)
    assert overlaps.fleiss_kappa() == pytest.approx(fleiss_kappa(np.stack([votes, 4 - votes], axis=1)))


@seeds
def test_soft_dice_and_ged_match_their_definitions(seed):
    rng = np.random.default_rng(seed)
    masks = blobs(rng, 7).reshape(7, -1)
    first, second = masks[:3].mean(axis=0), masks[3:].mean(axis=0)
    expected = np.mean([sklearn.f1_score(first > cut, second > cut) for cut in (0.1, 0.3, 0.5, 0.7, 0.9)])
    assert soft_dice(first, second) == pytest.approx(expected)

    def distance(left, right):
        return sklearn.pairwise_distances(left, right, metric="jaccard").mean()

    samples, drawn = masks[:3], masks[3:]
    expected = 2 * distance(samples, drawn) - distance(samples, samples) - distance(drawn, drawn)
    assert generalised_energy_distance(samples, drawn) == pytest.approx(expected)


@seeds
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("shape", "spacing"), [((40, 56), (1, 1)), ((40, 56), (0.5, 2.0)), ((12, 20, 24), (5.0, 0.7, 1.0))]
)
def test_surface_distances_match_monai(seed, shape, spacing):
    masks = blobs(np.random.default_rng(seed), 2, shape)
    ours = compare_surfaces(Surface(masks[0], spacing), Surface(masks[1], spacing), tolerance=2)
    pair = [torch.from_numpy(mask)[None, None] for mask in masks]
    shared = {"include_background": True, "spacing": spacing}
    assert ours.hd95 == pytest.approx(monai.compute_hausdorff_distance(*pair, percentile=95, **shared).item(), 1e-4)
    expected = monai.compute_average_surface_distance(*pair, symmetric=True, **shared).item()
    assert ours.mean_distance == pytest.approx(expected, 1e-4)


def test_empty_masks_are_counted():
    empty, drawn = np.zeros((30, 40), bool), disc(5, shape=(30, 40))
    assert (dice(empty, empty), dice(empty, drawn)) == (1, 0)
    assert compare_surfaces(Surface(empty), Surface(empty)).hd95 == 0
    assert compare_surfaces(Surface(empty), Surface(drawn)).hd95 == 50
    assert Overlaps.of(np.stack([empty, empty])).fleiss_kappa() == 1
    assert generalised_energy_distance(empty[None], np.stack([empty, drawn])) == 0.5


def test_the_offset_is_signed():
    large, small = Surface(disc(15)), Surface(disc(11))
    offset = pair_distances(np.stack([large._mask, small._mask]), [large, small], None, 0).offset
    assert offset == pytest.approx(np.array([[0, 4], [-4, 0]]), abs=0.3)


def test_a_tie_is_exact_and_repeats_count_once():
    assert vote_share(bits(*"1111100000")).item() == 0.5
    assert vote_share(bits("1", "1", "1", "0"), raters=[0, 0, 0, 1]).item() == 0.5
    assert not any(vote_share(np.arange(10)[:, None] < votes)[0] > votes / 10 for votes in (1, 3, 7, 9))
    assert vote_share(np.ones((300, 1), bool)).item() == 1


@seeds
def test_calibration_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    probabilities = rng.random(2000)
    marked = rng.random(2000) < probabilities**2
    assert brier_score(probabilities, marked) == pytest.approx(sklearn.brier_score_loss(marked, probabilities))
    observed, predicted = calibration_curve(marked, probabilities, n_bins=10)
    expected = np.average(abs(observed - predicted), weights=np.histogram(probabilities, 10, (0, 1))[0])
    assert expected_calibration_error(probabilities, marked) == pytest.approx(expected)


@seeds
def test_dice_match_is_the_best_of_all_assignments(seed):
    table = np.random.default_rng(seed).random((3, 5))
    assert dice_match(table) == pytest.approx(max(table[range(3), pick].mean() for pick in permutations(range(5), 3)))
    assert math.isnan(dice_match(table.T))


def test_style_measures():
    table = np.array([[0.9, 0.5, 0.7, 0.1], [0.2, 0.8, 0.8, 0.4]])
    assert styles.style_ranks(table) == pytest.approx(np.array([[0.9, 0.55, 0.5, 0.1], [0.8, 0.55, 0.4, 0.2]]))
    assert styles.dice_iass(table) == pytest.approx(0.85)
    assert styles.assigned_style(table) == 2
    assert styles.dice_asss(table, 2) == pytest.approx(0.75)
    shares = styles.win_shares(table)
    assert shares.tolist() == [0.5, 0.25, 0.25, 0]
    assert styles.alignment_strength(shares) == pytest.approx(1 - stats.entropy(shares, base=4))
    assert styles.order_kept(np.array([[1, 5], [2, 2], [4, 3], [0, 9]])) == 0.75


def test_a_disc_is_compact_and_only_a_jagged_edge_is_rough():
    rows, columns = np.indices((120, 120)) - 60
    round_, long = np.hypot(rows, columns) < 40, np.hypot(4 * rows, columns) < 55
    jagged = np.hypot(rows, columns) < 40 + 3 * np.sin(20 * np.arctan2(rows, columns))
    assert compactness(round_.sum(), perimeter(round_)) == pytest.approx(1, abs=0.02)
    assert compactness(long.sum(), perimeter(long)) > 1.7
    assert max(jaggedness(round_, 5), jaggedness(long, 5)) < 1.12 < 1.3 < jaggedness(jagged, 5)
