import numpy as np
import pytest

from raterseg.core.crops import Crop
from raterseg.data.loading.arrays import dataset_from_arrays
from raterseg.labelling.blending import Contours, Trials
from raterseg.model.calibration.blend import Blend
from tests.helpers import disc, noise


def _radius(drawn, expected, consensus, habit, weight, raters=1):
    contours = Contours(*(Crop.of(disc(radius)) for radius in (drawn, expected, consensus)), (1, 1))
    return (np.count_nonzero(contours.distances(habit, weight, raters) > 0) / np.pi) ** 0.5


def test_a_habit_is_taken_out_and_the_model_counts_by_its_weight():
    assert _radius(16, 14, 10, 0, 0) == (disc(16).sum() / np.pi) ** 0.5
    assert _radius(16, 14, 10, 1, 0) == pytest.approx(12, abs=0.4)
    assert _radius(16, 10, 10, 1, 1) == pytest.approx(13, abs=0.4)
    assert _radius(16, 10, 10, 1, 1, raters=5) == pytest.approx(15, abs=0.4)


def test_the_model_neither_adds_nor_removes_an_object():
    small, other = disc(3, (6, 6)), disc(4, (40, 6))
    consensus = Crop.of(disc(10) | other)
    contours = Contours(Crop.of(disc(10) | small), consensus, consensus, (1, 1))
    assert np.array_equal(Crop(contours.distances(1, 1.5) > 0, contours.box, (48, 48)).whole(), disc(10) | small)


@pytest.mark.parametrize(("model_error", "is_earned"), [(0, True), (9, False)])
def test_a_weight_is_earned_only_by_a_model_that_helps(model_error, is_earned):
    rng, trials = np.random.default_rng(0), Trials()
    masks = [{name: disc(12, tuple(24 + rng.normal(0, 1.5, 2))) for name in "abcd"} for _ in range(8)]
    data = dataset_from_arrays([noise(seed) for seed in range(8)], masks)
    consensus = Crop.of(disc(12, (24 + model_error, 24 + model_error)))
    for case in data.cases:
        trials.add(case.name, next(data.structure_masks(case)), [consensus] * 4, consensus, (1, 1))
    assert (trials.best().weight > 0, trials.best().gain > 0.01) == (is_earned, is_earned)


def test_the_models_say_fades_where_it_fits_a_mask_worse_than_the_held_out_ones():
    assert [Blend(least_dice=0.8).trust(dice) for dice in (0.9, 0.8, 0.6, 0.4, 0.1)] == pytest.approx([1, 1, 0.5, 0, 0])
