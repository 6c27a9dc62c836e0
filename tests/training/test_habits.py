import pytest

import raterseg
from raterseg.model.calibration.habits import Habit
from tests.helpers import TINY, disc, noise


@pytest.mark.parametrize(
    ("area", "in_masks", "said"),
    [
        (1.2, None, "larger"),
        (1.2, (1, 0), "larger"),
        (1.0, (1, 0), "larger; the model has not learned this size yet"),
        (1.2, (0, 0), "no clear difference in size"),
        (1.0, (0, 1), "same size as the consensus, with a rougher outline"),
    ],
)
def test_the_words_follow_the_masks(area, in_masks, said):
    assert str(Habit("ann", "x", area, 1.0, 0.9, None, None, in_masks)).split(" (")[0] == said


def test_a_barely_trained_model_says_of_the_masks_what_the_audit_says():
    masks = [{"ann": disc(r), "bob": disc(r, (24, 25)), "wide": disc(1.12 * r)} for r in range(9, 19)]
    data = raterseg.dataset_from_arrays([noise(seed) for seed in range(10)], masks)
    assert [each.rater for each in raterseg.audit_dataset(data).findings if each.kind == "area"] == ["wide"]
    habits = raterseg.train(data, steps=2, **TINY).card.calibration.habits
    assert {habit.variant: habit.in_masks[0] for habit in habits} == {"ann": 0, "bob": 0, "wide": 1}
