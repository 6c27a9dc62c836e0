"""Intervals and tests against the truth, in a few of the simulations of `benchmarks/levels.py`."""

import math

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from benchmarks import levels
from raterseg.comparison.significance import overall_p_value, with_seeds
from raterseg.metrics.intervals import SHARE, SIZE, Jackknife, estimate_mean, holm, lower_bound
from raterseg.metrics.trials import clearly_best

TRIALS = 150
SIMULATED = dict(levels.simulated())


@pytest.mark.parametrize(
    "name",
    [
        "Mean: log-normal, as a difference",
        "Mean: exponential, 1 to 8 images in a group",
        "Dice: near 0.9, but 0 for one in 10",
        "ICC(1,1): log-normal, 3 images in a group",
        "Limit of agreement: errors that grow with size",
    ],
)
def test_an_interval_holds_the_truth(name):
    assert np.nanmean([levels.level(SIMULATED[name], groups, TRIALS) for groups in (3, 6, 12, 40)]) >= 0.94


def test_many_tests_find_nothing_where_there_is_nothing():
    assert levels.level(levels.no_habit, 8, 60) >= 0.95
    assert levels.level(levels.no_gain, 12, TRIALS) >= 0.88


def test_with_many_groups_an_interval_is_near_students():
    assert levels.width(100, 20) < 1.3
    values = np.random.default_rng(0).normal(0.9, 0.02, 50)
    assert estimate_mean(values, range(50), bounds=SHARE).low > 0.88


def test_a_real_gain_is_found():
    gains = np.random.default_rng(0).normal(0.03, 0.02, (12, 1))
    assert clearly_best(0.8 + gains * [0, 0.5, 1, -1]) == 2


def test_copies_in_one_group_say_no_more_than_one():
    values = np.random.default_rng(0).exponential(size=12)
    single, copied = (estimate_mean(values.repeat(n), np.arange(12).repeat(n), bounds=SIZE) for n in (1, 10))
    assert vars(copied) == pytest.approx(vars(single))
    assert estimate_mean([1, 1, 1, 0, math.nan], range(5), strata=["a", "a", "a", "b", "b"]).value == 0.5


@pytest.mark.filterwarnings("error")
def test_two_groups_or_no_spread_give_no_interval():
    for values, groups in (([1, 2, 3], [0, 0, 1]), ([4, 4, 4], [0, 1, 2]), ([math.nan] * 3, [0, 1, 2])):
        assert math.isnan(estimate_mean(values, groups).low)
    assert lower_bound([1, 2]) == lower_bound([1, 1, 1]) == -math.inf
    assert Jackknife.of_mean([4] * 7, range(7)).p_value() == stats.binomtest(7, 7).pvalue
    exact = stats.binomtest(50, 50, alternative="greater").proportion_ci().low
    assert estimate_mean([1] * 50, range(50), bounds=SHARE).low == pytest.approx(exact)


def test_a_test_and_its_interval_agree():
    rng = np.random.default_rng(0)
    found, seeds = Jackknife.of_mean(rng.exponential(size=9), range(9)), rng.normal(0, 0.1, (2, 3))
    assert [found.p_value(end) for end in (found.estimate().low, found.estimate().high)] == pytest.approx([0.05] * 2)
    at_the_end = Jackknife(found.value - with_seeds(found, *seeds).low, found.below, found.above, found.groups)
    assert overall_p_value(at_the_end, *seeds) == pytest.approx(0.05)


def test_holm_s_correction_is_that_of_statsmodels():
    rng = np.random.default_rng(0)
    for count in (1, 8):
        p_values = (rng.uniform(size=count) ** 3).round(2)
        found = holm({**dict(enumerate(p_values)), "untested": math.nan})
        assert math.isnan(found.pop("untested"))
        assert list(found.values()) == pytest.approx(multipletests(p_values, method="holm")[1])
