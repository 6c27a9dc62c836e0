import numpy as np
import pytest
import torch
from torchmetrics.functional.detection import panoptic_quality

from raterseg import RatersegError, measures
from raterseg.core.objects import connected_parts
from raterseg.metrics.objects import Objects, is_countable
from tests.helpers import cells, disc, merged, shuffled, tiles


def redrawn(numbers, seed):
    """Shifted, with some objects missed, some merged, and other numbers."""
    return shuffled(np.roll(merged(numbers, 3) * (numbers % 7 != 0), seed % 3, axis=-1), seed)


@pytest.mark.parametrize(("seed", "shape"), [(0, (64, 64)), (1, (64, 64)), (2, (50, 70)), (4, (10, 24, 24))])
def test_f1_and_panoptic_quality_are_those_of_torchmetrics(seed, shape):
    first = cells(40, seed, shape)
    second = redrawn(first, seed)
    pair = (torch.tensor(np.stack([each > 0, each], axis=-1)[None].astype(int)) for each in (first, second))
    quality, _, f1 = panoptic_quality(*pair, {1}, {0}, return_sq_and_rq=True, return_per_class=True)[0].tolist()
    found = measures.match_objects(first, second)
    assert 0 < f1 < 1
    assert (found.object_f1, found.panoptic_quality) == pytest.approx((f1, quality))


@pytest.mark.parametrize("seed", range(4))
def test_neither_the_numbers_nor_the_order_of_the_maps_matter(seed):
    maps = np.stack([redrawn(cells(30, seed), other) for other in range(3)])
    found, other = Objects(maps), Objects(np.stack([shuffled(each, 9) * 3 for each in maps[::-1]]))
    assert found.areas.tolist() == other.areas[::-1].tolist()
    assert found.mismatches().tolist() == other.mismatches()[:, ::-1, ::-1].tolist()
    unmatched = found.mismatches().sum(axis=0)
    assert (unmatched + unmatched.T) / (found.counts[:, None] + found.counts) == pytest.approx(1 - found.f1())
    for box, marks in zip(found.boxes, found.marks.T, strict=True):
        inside = ((marks == maps.T) & (marks > 0)).T
        assert inside[:, *box].sum() == inside.sum()


def test_forty_touching_cells_against_thirty():
    found = measures.match_objects(tiles(), merged(tiles(), 10))
    assert (found.counts, found.splits, found.merges) == ((40, 30), 0, 10)
    assert found.object_f1 == pytest.approx(2 * 20 / 70)
    objects = Objects(np.stack([tiles(), merged(tiles(), 10)]))
    assert objects.mismatches()[:, [0, 1], [1, 0]].tolist() == [[0, 0], [20, 10], [0, 0]]
    assert objects.found.all()


def test_finding_an_object_is_told_from_outlining_it():
    large, smaller, other = disc(8, (12, 12)), disc(5, (12, 12)), disc(4, (36, 36))
    masks = np.stack([large | other, smaller, np.zeros_like(large)])
    objects = Objects(np.stack([connected_parts(mask) for mask in masks]))
    assert objects.found.tolist() == [[True, True], [True, False], [False, False]]
    assert objects.centres.tolist() == [[12, 12], [36, 36]]
    assert objects.dice == pytest.approx([2 * smaller.sum() / (large.sum() + smaller.sum()), np.nan], nan_ok=True)
    assert objects.missed_areas()[0].tolist() == [0, other.sum(), masks[0].sum()]
    assert objects.mismatches()[:, 0, 1].tolist() == [1, 0, 1]
    assert np.array_equal(objects.common_part(), masks & ~other)


def test_a_slight_overlap_is_one_object_unless_there_are_neighbours():
    left, right = disc(6, (10, 10)), disc(6, (10, 19))
    assert len(Objects(np.stack([left, right]))) == 1
    assert len(Objects(np.stack([left + 2 * disc(8, (34, 34)), right + 2 * disc(8, (34, 34))]))) == 3


def test_binary_masks_empty_masks_and_bad_input():
    corners, nothing = np.eye(3, dtype=bool), np.zeros((3, 3), int)
    assert measures.match_objects(corners, 255 * corners).counts == (3, 3)
    assert [measures.match_objects(nothing, other).object_f1 for other in (nothing, corners)] == [1, 0]
    assert len(Objects(nothing[None])) == 0
    for wrong in (0.5 * corners, -1 * corners, np.eye(4)):
        with pytest.raises(RatersegError, match="second"):
            measures.match_objects(corners, wrong)


def test_cells_are_countable_and_an_organ_with_specks_is_not():
    specks = connected_parts(disc(15) | (np.indices((48, 48)).sum(axis=0) % 2 == 0) & disc(6, (4, 4)))
    assert specks.max() > 30
    assert [is_countable(Objects(each[None]).crowding) for each in (tiles(), specks, 0 * specks)] == [
        True,
        False,
        False,
    ]
