"""The comparison of each mask with its peers, against a plain loop over the masks."""

from itertools import combinations
from statistics import median

import numpy as np
import pytest

import raterseg
from raterseg.audit.reference import Reference
from raterseg.audit.suspects.peers import against_peers
from raterseg.metrics.overlap import dice
from tests.audit.test_audit import SHAPE, audit, drawings
from tests.helpers import blobs, disc, noise


@pytest.mark.parametrize("reference", [None, "a"])
def test_peers_are_the_other_raters_who_drew_something(reference):
    rng, cases = np.random.default_rng(0), []
    for count in (1, 2, 5, 3, 5, 4, 2):
        masks = blobs(rng, count, SHAPE) & (rng.random((count, 1, 1)) > 0.2)
        cases.append(dict(zip(rng.permutation(list("abcde")).tolist(), masks, strict=False)))
    result = audit(cases, reference=reference)
    found = against_peers(result.measurements[0], Reference.of(result.data, reference))
    rows = [
        (case, mask.rater) for case, read in zip(cases, result.data.cases, strict=True) for mask in read.annotations
    ]
    for row, (case, rater) in enumerate(rows):
        peers = [mask for name, mask in case.items() if name != rater and reference in (None, name) and mask.any()]
        for column, values in (
            (found.dice, [dice(case[rater], peer) for peer in peers]),
            (found.inverse_dice, [dice(~case[rater], peer) for peer in peers]),
            (found.mutual_dice, [dice(*pair) for pair in combinations(peers, 2)]),
            (found.log_area_ratio, [np.log(case[rater].sum() / peer.sum()) for peer in peers if case[rater].any()]),
        ):
            assert column[row] == pytest.approx(median(values) if values else np.nan, nan_ok=True)
        assert found.number[row] == len(peers)


def test_a_slip_does_not_cast_suspicion_on_steady_raters():
    cases = drawings({"tight": 0.75, "loose": 1.25, "plain": 1, "slips": 1})
    cases[3]["slips"] = np.roll(cases[3]["tight"], 1, axis=0)
    cases[4]["slips"] = cases[4]["loose"] | disc(2, (24, 38), SHAPE) | np.roll(cases[4]["loose"], 1, axis=0)
    assert {mask.annotation.name for mask in audit(cases).suspicious} == {"masks[3]['slips']", "masks[4]['slips']"}


def test_the_synthetic_masks_to_look_at_first_are_the_careless_ones(synthetic):
    ranking = raterseg.audit_dataset(synthetic).ranking
    assert [mask.annotation.rater for mask in ranking[:3]] == ["careless"] * 3


def test_two_copies_do_not_make_the_third_mask_suspicious():
    rng, cases = np.random.default_rng(0), drawings(dict.fromkeys("abc", 1))
    cases = [{name: np.roll(mask, rng.integers(-2, 3, 2), (0, 1)) for name, mask in case.items()} for case in cases]
    cases[5].update(b=cases[5]["a"], c=np.roll(cases[5]["a"], 4, axis=0))
    flagged = {mask.annotation.rater: mask.kind for mask in audit(cases).suspicious if mask.case.name == "image-5"}
    assert flagged == {"a": "copy", "b": "copy"}


def test_twice_the_area_of_a_habit_ranks_high_though_the_others_differ_too():
    rng, shape = np.random.default_rng(0), (96, 96)
    radii = np.array([12, 12, 12, 12, 14.5]) * rng.lognormal(0, 0.1, (30, 5))
    radii[7] = 8, 10.5, 14, 17, 22
    masks = [{name: disc(radius, shape=shape) for name, radius in zip("abcde", row, strict=True)} for row in radii]
    result = raterseg.audit_dataset(raterseg.dataset_from_arrays([noise(i, shape) for i in range(30)], masks))
    [found] = [mask for mask in result.ranking if mask.annotation.name == "masks[7]['e']"]
    assert found.score > 3
