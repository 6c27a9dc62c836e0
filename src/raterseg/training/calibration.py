"""What is measured on held-out masks after training: the model's quality, its ranges, and its worth in a fusion."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from raterseg.data.dataset import Case, Dataset
from raterseg.data.matching import match_structures
from raterseg.metrics.sizes import measure_drawings
from raterseg.model import cuts, familiarity
from raterseg.model.blending import MOST_TRIED, Opinions, Trials, try_blends
from raterseg.model.card import ModelCard
from raterseg.model.model import Model
from raterseg.model.preprocessor import Preprocessor
from raterseg.model.quality import QualityCheck
from raterseg.model.ranges import FEWEST_GROUPS, FEWEST_MASKS, Calibration
from raterseg.training.cache import Cache
from raterseg.training.plan import Plan

_HELD_OUT_IMAGES, _TRAINING_IMAGES, _KNOWN_IMAGES = 100, 50, 300
_WITHOUT_HELD_OUT = 3
_SECONDS_PER_IMAGE, _SECONDS_PER_PIXEL = 0.05, 5e-7
"""A guess on the slow side, for each structure."""
_LARGEST_SHARE = 0.05
_GRACE_SECONDS = 3


def seconds_to_set_aside(plan: Plan) -> float:
    """From a budget in minutes."""
    pixels = (math.prod(case.shape) for case in _chosen(plan.data))
    needed = len(plan.data.structures) * sum(_SECONDS_PER_IMAGE + _SECONDS_PER_PIXEL * count for count in pixels)
    return min(needed, _LARGEST_SHARE * 60 * (plan.budget.minutes or 0))


def seconds_allowed(plan: Plan, spent: float) -> float:
    """Only minutes that were asked for cut it short."""
    minutes = plan.settings.minutes
    return max(60 * minutes - spent - _GRACE_SECONDS, seconds_to_set_aside(plan)) if minutes else math.inf


def chosen_cuts(model: Model, plan: Plan, deadline: float) -> tuple[float, ...]:
    """For volumes, in which an empty consensus loses a whole lesion."""
    data, cases = plan.data, [case for case in _chosen(plan.data) if case.split == "val"]
    if not model.is_volumetric or len({case.unit for case in cases}) < cuts.FEWEST_GROUPS:
        return ()
    channels, trials = match_structures(data, model.structures), [cuts.CutTrials() for _ in model.structures]
    halfway = (time.monotonic() + deadline) / 2
    for case, prediction in zip(cases, model.predictor.predict_all(map(data.read_image, cases)), strict=True):
        for drawn in data.structure_masks(case):
            channel = channels[drawn.structure]
            trials[channel].add(case.unit, drawn, prediction._probability(0, channel))
        if time.monotonic() > halfway:
            break
    best = tuple(each.best() for each in trials)
    return () if set(best) == {0.5} else best


def calibrated(model: Model, plan: Plan, deadline: float) -> ModelCard:
    data, cases = plan.data, _chosen(plan.data)
    channels, ranges = match_structures(data, model.structures), Calibration(model.card.ranges.ratios)
    is_held_out = bool(data.subset("val").cases)
    quality = QualityCheck(is_held_out)
    trials, done, is_late = [Trials() for _ in model.structures], 0, False
    for case, prediction in zip(cases, model.predictor.predict_all(map(data.read_image, cases)), strict=True):
        drawn = list(data.structure_masks(case))
        for structure, sizes in zip(drawn, measure_drawings(data, case, drawn), strict=True):
            channel = channels[structure.structure]
            name = model.structures[channel]
            if case.split == "val" or not is_held_out:
                quality.add(case, name, structure, prediction._decided().crop(channel))
            ranges.add(
                case.unit if case.split == "val" else None,
                name,
                sizes,
                prediction._sizes[name],
                prediction.area_range[channel],
                case.grid,
            )
        if case.split == "val" and done < MOST_TRIED and len(case.annotations) > 1:
            try_blends(trials, case, drawn, Opinions(prediction, channels))
            done += 1
        if is_late := case is not cases[-1] and time.monotonic() > deadline:
            break
    blends = tuple(each.best() for each in trials)
    return replace(model.card, ranges=ranges.fit(model.structures, is_late), blends=blends, quality=quality.result())


def known_images(caches: Sequence[Cache], preprocessor: Preprocessor) -> tuple[familiarity.Familiarity, ...]:
    """Nothing, if there are too few to tell what is usual."""
    images = [(cache, index) for cache in caches for index in range(len(cache.data))]
    chosen = [images[index] for index in np.random.default_rng(0).permutation(len(images))[:_KNOWN_IMAGES]]
    groups = [cache.data.cases[index].unit for cache, index in chosen]
    if len(set(groups)) < familiarity.FEWEST_GROUPS:
        groups = [cache.data.cases[index].digest for cache, index in chosen]
    if len(set(groups)) < familiarity.FEWEST_GROUPS:
        return ()
    scale = float(np.max(np.abs(preprocessor.mean) + 2 * np.array(preprocessor.std)))
    stacks = (cache.stack(index) for cache, index in chosen)
    return (familiarity.Familiarity.fit(stacks, groups, scale, any(cache.is_8_bit for cache in caches)),)


def _chosen(data: Dataset) -> list[Case]:
    """Held-out images and then training images, each in a fixed random order, so that the first few stand for all."""
    held_out, training, rng = data.subset("val").cases, data.subset("train").cases, np.random.default_rng(0)
    chosen = [held_out[index] for index in rng.permutation(len(held_out))[:_HELD_OUT_IMAGES]]
    if len({case.unit for case in chosen}) < FEWEST_GROUPS or sum(len(x.annotations) for x in chosen) < FEWEST_MASKS:
        return chosen or list(training[:_WITHOUT_HELD_OUT])
    return chosen + [training[index] for index in rng.permutation(len(training))[:_TRAINING_IMAGES]]
