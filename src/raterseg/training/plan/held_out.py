"""The images on which a model is calibrated after training, and the time for that."""

import math

import numpy as np

from raterseg.data.cases import Case
from raterseg.data.dataset import Dataset
from raterseg.model.calibration.ranges import FEWEST_GROUPS, FEWEST_MASKS
from raterseg.training.plan.plan import Plan

FROZEN_INPUTS = 24
"""The most images that a frozen encoder is given on a CPU, to validate or to describe a model."""

_HELD_OUT_IMAGES, _TRAINING_IMAGES = 100, 50

_WITHOUT_HELD_OUT = 3

_SECONDS_PER_IMAGE, _SECONDS_PER_PIXEL = 0.05, 5e-7
"""A guess on the slow side, for each structure."""

_SECONDS_TO_ENCODE = 0.1

_LARGEST_SHARE = 0.05

_GRACE_SECONDS = 3


def seconds_to_set_aside(plan: Plan) -> float:
    """From a budget in minutes."""
    pixels = (math.prod(case.shape) for case in calibration_cases(plan.data))
    needed = len(plan.data.structures) * sum(_SECONDS_PER_IMAGE + _SECONDS_PER_PIXEL * count for count in pixels)
    described = min(FROZEN_INPUTS, len(plan.data.subset("train"))) + len(calibration_cases(plan.data))
    needed += _SECONDS_TO_ENCODE * described * plan.reuses_views
    return min(needed, _LARGEST_SHARE * 60 * (plan.budget.minutes or 0))


def seconds_allowed(plan: Plan, spent: float) -> float:
    """Only minutes that were asked for cut it short."""
    minutes = plan.settings.minutes
    return max(60 * minutes - spent - _GRACE_SECONDS, seconds_to_set_aside(plan)) if minutes else math.inf


def calibration_cases(data: Dataset) -> list[Case]:
    """Held-out images and then training images, each in a fixed random order, so that the first few stand for all."""
    held_out, training, rng = data.subset("val").cases, data.subset("train").cases, np.random.default_rng(0)
    chosen = [held_out[index] for index in rng.permutation(len(held_out))[:_HELD_OUT_IMAGES]]
    if len({case.unit for case in chosen}) < FEWEST_GROUPS or sum(len(x.annotations) for x in chosen) < FEWEST_MASKS:
        return chosen or list(training[:_WITHOUT_HELD_OUT])
    return chosen + [training[index] for index in rng.permutation(len(training))[:_TRAINING_IMAGES]]
