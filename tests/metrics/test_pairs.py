from itertools import combinations

import numpy as np
import pytest
import surface_distance
from scipy import ndimage
from sklearn.metrics import jaccard_score

from raterseg.metrics.agreement import Overlaps
from raterseg.metrics.pairs import pair_distances
from raterseg.metrics.spread import DIRECTIONS, LocalOffsets
from raterseg.metrics.surface import Surface, compare_surfaces
from tests.helpers import blobs, disc

SHAPES = [((40, 56), (0.7, 1.1)), ((8, 30, 34), (5, 0.7, 1.1))]


def distances(masks, spacing, tolerance):
    return pair_distances(masks, [Surface(mask, spacing) for mask in masks], spacing, tolerance)


def offsets(consensus, mask, steps):
    local = LocalOffsets.of(consensus, [Surface(mask, np.linalg.norm(steps, axis=0))], np.array(steps, float))
    return dict(zip(DIRECTIONS[mask.ndim], local.by_direction(local.offsets)[0], strict=True))


@pytest.mark.parametrize(("shape", "spacing"), SHAPES)
def test_overlaps_and_centres_match_scikit_learn_and_scipy(shape, spacing):
    masks = blobs(np.random.default_rng(0), 3, shape)
    overlaps, found = Overlaps.of(masks), distances(masks, spacing, 1)
    assert overlaps.jaccard()[0, 2] == pytest.approx(jaccard_score(masks[0].ravel(), masks[2].ravel()))
    shared, united = np.sum([((a & b).sum(), (a | b).sum()) for a, b in combinations(masks, 2)], axis=0)
    assert overlaps.conformity_index() == pytest.approx(shared / united)
    assert Overlaps.of(np.zeros_like(masks)).conformity_index() == 1
    apart = np.subtract(ndimage.center_of_mass(masks[0]), ndimage.center_of_mass(masks[1])) * spacing
    assert found.centre_distance[0, 1] == pytest.approx(np.linalg.norm(apart))


@pytest.mark.parametrize("tolerance", [0, 1.5])
@pytest.mark.parametrize(("shape", "spacing"), SHAPES)
def test_the_added_path_matches_a_distance_transform_of_each_slice(shape, spacing, tolerance):
    masks = blobs(np.random.default_rng(1), 2, shape)
    masks[0, :2] = False
    expected = np.zeros((2, 2))
    for slices in masks.reshape(2, -1, *shape[-2:]).swapaxes(0, 1):
        edges = [mask & ~ndimage.binary_erosion(mask) for mask in slices]
        for start, goal in ((0, 1), (1, 0)):
            gaps = ndimage.distance_transform_edt(~edges[start], spacing[-2:]) if edges[start].any() else np.inf
            expected[start, goal] += np.count_nonzero(edges[goal] & (gaps > tolerance)) * 0.9
    assert distances(masks, spacing, tolerance).added_path_length == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("spacing", [(1, 1), (0.4, 1.3), (1, 1, 1), (5, 0.7, 1.1), (0.8, 0.8, 4)])
def test_surface_dice_is_that_of_its_authors(spacing):
    rng, shape = np.random.default_rng(0), (12, 20, 24)[-len(spacing) :]
    masks = np.concatenate([blobs(rng, 2, shape), rng.random((2, *shape)) < [[[0.03]]] * np.arange(1, 25)])
    for tolerance in (0, 1.01, 2.01, 6.01):
        ours = distances(masks, spacing, tolerance).surface_dice
        for pair in combinations(range(4), 2):
            theirs = surface_distance.compute_surface_distances(*masks[list(pair)], spacing)
            assert ours[pair] == pytest.approx(surface_distance.compute_surface_dice_at_tolerance(theirs, tolerance))


def test_where_an_ignored_region_cuts_a_mask_it_has_no_edge():
    ignored = np.indices((48, 48))[1] >= 24
    small, large = (Surface(disc(radius) & ~ignored, ignored=ignored) for radius in (10, 16))
    found = compare_surfaces(small, large, tolerance=2)
    assert (found.dice, found.mean_distance) == (0, pytest.approx(6, abs=0.4))


def test_a_distance_of_exactly_the_tolerance_is_within_it():
    masks = np.zeros((2, 3, 200), bool)
    masks[0, 1, ::10] = masks[1, 1, 2::10] = True
    assert distances(masks, (0.97, 0.97), 2 * 0.97).surface_dice[0, 1] == 1


def test_offsets_by_direction_in_a_picture():
    assert list(offsets(disc(12), disc(15), np.eye(2) / 2).values()) == pytest.approx([1.5] * 4, abs=0.1)
    shifted = offsets(disc(12), disc(12, (21, 24)), np.eye(2))
    assert shifted == pytest.approx({"up": 3, "down": -3, "left": 0, "right": 0}, abs=0.45)


def test_a_narrow_mask_that_runs_on_counts_at_that_end_only():
    short, long = np.zeros((2, 20, 16, 16), bool)
    short[8:16] = long[2:16] = disc(5, shape=(16, 16))
    found = offsets(short, long, [[0, 0, -1], [0, -1, 0], [-3, 0, 0]])
    assert found == pytest.approx({**dict.fromkeys(DIRECTIONS[3], 0), "superior": 18})


@pytest.mark.parametrize("shape", [(20, 24), (90, 90), (8, 12, 10), (1, 12, 12)])
def test_all_pairs_at_once_are_the_pairs_one_by_one(shape):
    rng = np.random.default_rng(0)
    masks = np.stack([ndimage.gaussian_filter(rng.normal(size=shape), 1.5) > cut for cut in (0, 0.05, 9, 0.1, 9)])
    spacing = rng.uniform(0.5, 2, len(shape)).tolist()
    surfaces = [Surface(mask, spacing) for mask in masks]
    found = pair_distances(masks, surfaces, spacing, 1.5)
    for pair in np.ndindex(5, 5):
        alone = compare_surfaces(surfaces[pair[0]], surfaces[pair[1]], 1.5)
        together = found.hd95[pair], found.mean_distance[pair], found.surface_dice[pair]
        assert together == pytest.approx((alone.hd95, alone.mean_distance, alone.dice))
