"""What is measured on held-out masks after training: the model's quality, its cuts and its ranges."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch

from raterseg.data.matching import match_structures
from raterseg.inference.model import Model
from raterseg.methods.batch import Batch
from raterseg.methods.levelling import count_masks, is_always_there, levelled
from raterseg.methods.registry import METHODS
from raterseg.metrics.sizes import measure_drawings
from raterseg.model.calibration import cuts, familiarity
from raterseg.model.calibration.quality import QualityCheck
from raterseg.model.calibration.ranges import RangeFit
from raterseg.model.card import ModelCard
from raterseg.model.preprocessor import Preprocessor
from raterseg.nn.losses import smooth_dice
from raterseg.training.cache.cache import Cache
from raterseg.training.cache.inputs import Inputs
from raterseg.training.calibration.specks import speck_sizes
from raterseg.training.calibration.support import as_audited, style_worth, with_support
from raterseg.training.plan.held_out import FROZEN_INPUTS, calibration_cases, seconds_allowed
from raterseg.training.plan.plan import Plan

_KNOWN_IMAGES = 300
_OUTLINES_DESCRIBED = 400
_INPUTS_CHECKED = {2: 64, 3: 12}
_HARM = 0.02
"""In Dice. A consensus that loses more by its level, even on its training images, is no calibrated probability."""


def calibrated(model: Model, plan: Plan, inputs: Inputs, seconds_spent: float) -> ModelCard:
    """An unfinished model gets only what is quick to measure."""
    deadline, card = time.monotonic() + seconds_allowed(plan, seconds_spent), model.card
    checked = FROZEN_INPUTS if plan.reuses_views else _INPUTS_CHECKED[card.network.dimensions]
    described = min(max(_OUTLINES_DESCRIBED // (1 + len(model.variants)), 4), checked, 32)
    habits = model.predictor.measure_habits(batch.images for batch in inputs.standardised(inputs.training, described))
    if habits:
        habits, batches = as_audited(habits, plan.data), inputs.standardised(inputs.training, checked)
        habits = with_support(habits, model.network, batches, card.trained_variants, card.structures.names)
    worth = style_worth(model.network, inputs.standardised(inputs.held_out, checked)) if inputs.caches[1:] else None
    familiar = known_images(inputs.caches, card.preprocessing)
    if plan.base and len(card.known) > len(plan.data):
        familiar = (before := plan.base.card.calibration.familiar) and before + familiar
    card = card.calibrated(habits=habits, style_worth=worth, familiar=familiar)
    if not (card.finished and plan.processes.is_rank_zero):
        return card
    card = card.calibrated(
        levelled=_to_level(model, plan, inputs.standardised(inputs.training, checked)),
        specks=speck_sizes(plan.data.subset("train"), card),
    )
    card = card.calibrated(cuts=chosen_cuts(replace(model, card=card), plan, deadline))
    return _with_held_out_figures(replace(model, card=card), plan, deadline)


def _to_level(model: Model, plan: Plan, batches: Iterable[Batch]) -> tuple[bool, ...]:
    """A paper's own recipe, and a user's method, give what their network gives."""
    if model.network.levels_itself or plan.method not in METHODS or plan.settings.recipe == "paper":
        return ()
    counts, gains, network = [], [], model.network.eval()
    for batch in (each.to(network.order.device) for each in batches):
        with torch.no_grad():
            plain = network(batch.images, network.order[:0]).consensus
        votes, annotated = batch.mean_masks()
        before, after = (smooth_dice((x > 0).float(), votes) for x in (plain, levelled(plain, annotated > 0)))
        counts.append(count_masks(batch))
        gains.append((after - before).where(annotated > 0, torch.nan))
    is_harmed = torch.cat(gains).nanmean(dim=0) < -_HARM
    wanted = is_always_there(torch.stack(counts).sum(dim=0)) & ~is_harmed
    return tuple(wanted.tolist()) if wanted.any() else ()


def chosen_cuts(model: Model, plan: Plan, deadline: float) -> tuple[float, ...]:
    """For volumes, in which an empty consensus loses a whole lesion."""
    data, cases = plan.data, [case for case in calibration_cases(plan.data) if case.split == "val"]
    if not model.is_volumetric or len({case.unit for case in cases}) < cuts.FEWEST_GROUPS:
        return ()
    channels, trials = match_structures(data, model.structures), [cuts.CutTrials() for _ in model.structures]
    halfway = (time.monotonic() + deadline) / 2
    for case, prediction in zip(cases, model.predictor.predict_all(map(data.read_image, cases)), strict=True):
        for drawn in data.structure_masks(case):
            channel = channels[drawn.structure]
            trials[channel].add(case.unit, drawn, drawn.judged(prediction.probability(0, channel)))
        if time.monotonic() > halfway:
            break
    best = tuple(each.best() for each in trials)
    return () if set(best) == {0.5} else best


def _with_held_out_figures(model: Model, plan: Plan, deadline: float) -> ModelCard:
    data, cases = plan.data, calibration_cases(plan.data)
    channels, ranges = match_structures(data, model.structures), RangeFit(model.card.calibration.ranges.ratios)
    is_held_out = bool(data.subset("val").cases)
    quality, is_late = QualityCheck(is_held_out), False
    for case, prediction in zip(cases, model.predictor.predict_all(map(data.read_image, cases)), strict=True):
        drawn, predicted = list(data.structure_masks(case)), prediction.sizes()
        for structure, sizes in zip(drawn, measure_drawings(data, case, drawn), strict=True):
            channel = channels[structure.structure]
            name = model.structures[channel]
            if case.split == "val" or not is_held_out:
                quality.add(case, name, structure, structure.judged(prediction.masks().crop(channel)))
            ranges.add(
                case.unit if case.split == "val" else None,
                name,
                {} if structure.ignored else sizes,
                predicted[name],
                prediction.area_range[channel],
                case.grid,
            )
        if is_late := case is not cases[-1] and time.monotonic() > deadline:
            break
    return model.card.calibrated(ranges=ranges.fit(model.structures, is_late), quality=quality.result())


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
