import math

import numpy as np
import pandas as pd
import pingouin
import pytest
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

from raterseg.metrics.intervals import estimate_mean
from raterseg.metrics.reliability import coefficient_of_variation, intraclass_correlation, limits_of_agreement


def ratings(seed, images=12, raters=4, absent=0.0):
    """With variances of 4 between images, 1 between raters and 1 of noise: an ICC of 2/3."""
    rng = np.random.default_rng(seed)
    image, rater = np.indices((images, raters)).reshape(2, -1)
    values = 20 + rng.normal(0, 2, images)[image] + rng.normal(0, 1, raters)[rater] + rng.normal(0, 1, len(image))
    kept = rng.random(len(image)) >= absent
    kept &= np.bincount(image, kept)[image] > 1
    return values[kept], image[kept], rater[kept]


def frame(values, image, rater):
    return pd.DataFrame({"value": values, "image": image, "rater": rater})


@pytest.mark.parametrize("raters", [2, 5])
@pytest.mark.parametrize("seed", range(2))
def test_both_forms_of_the_icc_match_pingouin(seed, raters):
    values, image, rater = ratings(seed, raters=raters)
    table = pingouin.intraclass_corr(frame(values, image, rater), "image", "rater", "value")
    for row, (named, name) in enumerate([(None, "ICC(1,1)"), (rater, "ICC(2,1)")]):
        icc, form = intraclass_correlation(values, image, image, named)
        assert form == name
        assert icc.value == pytest.approx(table["ICC"][row], abs=1e-6)


def test_with_absent_ratings_the_icc_follows_from_adjusted_sums_of_squares():
    values, image, rater = ratings(0, absent=0.3)
    anova = anova_lm(ols("value ~ C(image) + C(rater)", frame(values, image, rater)).fit(), typ=2)
    (of_images, of_raters, error), (image_freedom, rater_freedom, _) = anova["sum_sq"] / anova["df"], anova["df"]
    between = (of_images - error) * image_freedom / (len(values) - len(set(rater)))
    among = (of_raters - error) * rater_freedom / (len(values) - len(set(image)))
    assert intraclass_correlation(values, image, image, rater)[0].value == pytest.approx(
        between / (between + among + error)
    )


def test_with_absent_ratings_the_interval_still_holds_the_true_icc():
    studies = (ratings(seed, 20, 8, absent=0.5) for seed in range(200))
    found = [intraclass_correlation(values, image, image, rater)[0] for values, image, rater in studies]
    assert np.mean([icc.low < 2 / 3 < icc.high for icc in found]) >= 0.95
    assert np.median([icc.low for icc in found]) > 0.2


def test_raters_who_never_meet_twice_get_the_one_way_form():
    values, image, _ = ratings(0, raters=2)
    assert intraclass_correlation(values, image, image, np.arange(len(values))) == intraclass_correlation(
        values, image, image
    )


@pytest.mark.filterwarnings("error")
def test_degenerate_ratings():
    image, rater = np.indices((3, 2)).reshape(2, -1)
    for named in (rater, None):
        icc, _ = intraclass_correlation(image + 0.1, image, image, named)
        assert icc.value == 1
        assert math.isnan(intraclass_correlation(np.ones(6), image, image, named)[0].value)
    assert intraclass_correlation(rater + 0.1, image, image, rater)[0].value == pytest.approx(0, abs=1e-9)
    assert math.isnan(intraclass_correlation(np.array([1.0, 2]), image[:2], image[:2], rater[:2])[0].value)


def test_the_coefficient_of_variation_matches_pandas():
    values, image, rater = ratings(1, absent=0.3)
    by_image = frame(values, image, rater).groupby("image")["value"]
    found = coefficient_of_variation(values, image, image)
    assert found.low < found.value == pytest.approx(np.sqrt(((by_image.std() / by_image.mean()) ** 2).mean()))


def test_the_limits_of_agreement_match_pingouin():
    first, second = ratings(2, raters=2)[0].reshape(-1, 2).T
    plot, found = pingouin.plot_blandaltman(first, second), limits_of_agreement(first - second, *[np.arange(12)] * 2)
    ends = sorted(line.get_ydata()[0] for line in plot.lines if line.get_ydata()[0])
    assert ends == pytest.approx([found.lower.value, found.bias.value, found.upper.value])


def test_a_weighted_mean_leaves_out_what_has_no_weight():
    assert estimate_mean([1, 4, 9], [0, 1, 2], weights=[2, 1, 0]).value == 2
