"""The models that judge a data set's masks: one that exists, or two that each learn from half of the images."""

import math
import signal
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from raterseg.audit.suspects.evidence import Judge, TooLittleError, compare_with
from raterseg.core.arrays import Array, Floats, Mask
from raterseg.core.errors import RatersegWarning, StoppedError, argument, counted, memory_explained, some
from raterseg.core.lazy import LazyMapping
from raterseg.core.processes import find_processes
from raterseg.core.progress import console
from raterseg.data.cases import Case
from raterseg.data.dataset import Dataset
from raterseg.data.matching import match_structures
from raterseg.inference.model import Model
from raterseg.inference.outputs import ImageOutputs
from raterseg.model.settings import Settings
from raterseg.training.loop.learner import Extras
from raterseg.training.plan.budget import EXIT_SECONDS, Budget
from raterseg.training.plan.plan import Plan, make_plan
from raterseg.training.plan.volumes import LEAST_BUDGET
from raterseg.training.run import run

FEWEST_UNITS = 12
_IMAGES_TIMED, _SECONDS_TIMED = 48, 1.0
_FOR_THE_REPORT = 0.2
"""As a share of the time for judging, since the suspects are predicted again for their pictures."""
_FEWEST_STEPS = 30


def judge_by_model(data: Dataset, model: Model) -> Judge:
    """The model's validation images count as unseen: they chose its checkpoint, and taught it no outline."""
    model.check_suits(data)
    channels = match_structures(data, model.structures)
    seen = frozenset(model.card.known.among(data, "train"))
    return _judge(data, [model], dict.fromkeys(data.cases, 0), channels, seen)


def judge_by_halves(
    data: Dataset, settings: Settings, deadline: float | None, device: torch.device, verbose: bool, drawn: Mask
) -> Judge:
    """Each image is judged by the model that learned from the other half.

    `drawn` `[cases, K]` says where any mask marks a structure. `deadline` is on the clock of `time.monotonic`.
    """
    halves = divide(data, drawn, settings.seed)
    if (settings.minutes or math.inf) < 2 * LEAST_BUDGET["minutes"]:  # each model gets under half of it
        settings = replace(settings, dimensions=settings.dimensions or 2)
    # The consensus is all that is needed, and this method makes most steps in the time.
    settings = replace(settings, minutes=None, method="mv-unet", options={"dice_weight": "0.5"})
    channels, models = {index: index for index in range(len(data.structures))}, []
    with memory_explained(f"Lower {argument('size')}, or close other programs."), warnings.catch_warnings():
        warnings.simplefilter("ignore", RatersegWarning)  # they are about splits and outputs that nobody will see
        plan = _plan(data, settings, device)
        end = None if deadline is None else deadline - _seconds_to_judge(plan, drawn) - EXIT_SECONDS
        for half in (0, 1):
            seconds = None if end is None else (end - time.monotonic()) / (2 - half)
            if seconds is not None and seconds <= 0:
                raise TooLittleError(
                    f"reading and judging the masks leave no time to learn. Raise {argument('minutes')}"
                )
            console(verbose).print(f"Learning from the {('first', 'second')[half]} half of the images")
            # A run ends this much before its budget, which was set aside once for both.
            budget = Budget(plan.budget.steps, seconds and (seconds + EXIT_SECONDS) / 60)
            models.append(_fit(replace(plan, budget=budget), halves == half, verbose))
            if seconds and (steps := models[-1].history[-1].step) < _FEWEST_STEPS:
                raise TooLittleError(f"the time allowed only {counted(steps, 'step')}. Raise {argument('minutes')}")
    return _judge(data, models, dict(zip(data.cases, (1 - halves).tolist(), strict=True)), channels, frozenset())


def divide(data: Dataset, drawn: Mask, seed: int) -> Array:
    """0 or 1 for each image. A group stays together, as do copies of an image, and both halves get each structure."""
    units = np.unique([case.unit for case in data.cases], return_inverse=True)[1]
    has = np.zeros((units.max() + 1, drawn.shape[1]), bool)
    np.logical_or.at(has, units, drawn)
    if (useful := int(has.any(axis=1).sum())) < FEWEST_UNITS:
        what = counted(useful, "image" if len(has) == len(data) else "independent group")
        raise TooLittleError(f"something is marked in only {what}, and learning needs {FEWEST_UNITS}")
    commonest_first = has.T[np.argsort(-has.sum(axis=0), kind="stable")]
    order = np.lexsort([np.random.default_rng(seed).permutation(len(has)), *commonest_first])
    halves = (np.argsort(order) % 2)[units]
    in_both = drawn[halves == 0].any(axis=0) & drawn[halves == 1].any(axis=0)
    if rare := [name for name, is_fine in zip(data.structures.names, in_both, strict=True) if not is_fine]:
        raise TooLittleError(
            f"{some(rare)} is marked on too few images to be learned. Leave it out of [structures] in dataset.toml"
        )
    return halves


def _plan(data: Dataset, settings: Settings, device: torch.device) -> Plan:
    """One plan for both models, so that they see the images alike. No image is spent on validation."""
    cases = [replace(case, split="train", other_splits=()) for case in data.cases]
    # Without it the plan would set some aside. With its original's unit, it would take that along.
    stand_in = replace(cases[0], split="val", linked_to="stand-in")
    plan = make_plan(data.with_cases([*cases, stand_in]), settings, device, find_processes(1, 1))
    return replace(plan, data=plan.data.subset("train"))


def _fit(plan: Plan, chosen: Mask, verbose: bool) -> Model:
    part = plan.data.with_cases(case for case, is_in in zip(plan.data.cases, chosen, strict=True) if is_in)
    model = run(
        replace(plan, data=part, subsets=[(part,)]), None, None, time.monotonic(), verbose, Extras(), is_kept=False
    )
    if not model.card.finished:
        raise StoppedError("Stopped while learning. Nothing was written.", signal.SIGINT)
    return model


def _seconds_to_judge(plan: Plan, drawn: Mask) -> float:
    """Timed on a few images, with a model that has made one step."""
    data = plan.data
    model = _fit(replace(plan, budget=Budget(1, None)), np.isin(np.arange(len(data)), drawn.argmax(axis=0)), False)
    cases = data.cases[:: math.ceil(len(data) / _IMAGES_TIMED)]
    judge = _judge(data, [model], dict.fromkeys(cases, 0), {k: k for k in range(drawn.shape[1])}, frozenset())
    started, pixels = time.monotonic(), 0
    for case, probabilities in zip(cases, judge.predict(cases), strict=True):
        for masks in data.structure_masks(case):
            compare_with(masks, probabilities[masks.structure], case.grid.spacing)
        pixels += math.prod(case.shape)
        # Whole images are predicted several at a time, so the first few would carry the cost of the next.
        if plan.preprocessor.patch_scale is not None and time.monotonic() - started > _SECONDS_TIMED:
            break
    share = pixels / sum(math.prod(case.shape) for case in data.cases)
    return (1 + _FOR_THE_REPORT) * (time.monotonic() - started) / share


def _judge(
    data: Dataset, models: list[Model], judged_by: Mapping[Case, int], channels: dict[int, int], seen: frozenset[Case]
) -> Judge:
    def consensus(outputs: ImageOutputs) -> Mapping[int, Floats]:
        return LazyMapping(channels, lambda structure: outputs.probability(0, channels[structure]).whole())

    def predict(cases: Sequence[Case]) -> Iterator[Mapping[int, Floats]]:
        streams = [
            model.predictor.predict_all(map(data.read_image, [case for case in cases if judged_by[case] == number]))
            for number, model in enumerate(models)
        ]
        for case in cases:
            yield consensus(next(streams[judged_by[case]]))

    return Judge(predict, seen, is_learned=len(models) > 1)
