"""The models that judge a data set's masks: one that exists, or two that each learn from half of the images."""

import math
import signal
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from raterseg.arrays import Array, Floats, Mask
from raterseg.audit.evidence import Judge, TooLittleError, compare_with
from raterseg.data.dataset import Case, Dataset
from raterseg.data.matching import match_structures
from raterseg.errors import RatersegWarning, StoppedError, argument, counted, memory_explained, some
from raterseg.model.model import Model
from raterseg.processes import find_processes
from raterseg.progress import console
from raterseg.settings import Settings
from raterseg.training.budget import Budget
from raterseg.training.learner import Extras
from raterseg.training.plan import Plan, make_plan
from raterseg.training.run import run

FEWEST_UNITS = 12
_IMAGES_TIMED, _SECONDS_TIMED = 16, 1.0
_FOR_THE_REPORT = 0.35
"""As a share of the time for judging, since the suspects are predicted again for their pictures."""
_LEAST_SECONDS = 4


def judge_by_model(data: Dataset, model: Model) -> Judge:
    """The model's validation images count as unseen: they chose its checkpoint, and taught it no outline."""
    model.check_suits(data)
    channels = match_structures(data, model.structures)
    trained = {image.digest for image in model.card.split if image.split == "train"}
    seen = frozenset(case for case in data.cases if case.digest in trained)
    return _judge(data, [model], dict.fromkeys(data.cases, 0), channels, seen)


def judge_by_halves(
    data: Dataset, settings: Settings, deadline: float | None, device: torch.device, verbose: bool, drawn: Mask
) -> Judge:
    """Each image is judged by the model that learned from the other half.

    `drawn` `[cases, K]` says where any mask marks a structure. `deadline` is on the clock of `time.monotonic`.
    """
    halves = divide(data, drawn, settings.seed)
    # The consensus is all that is needed, and this method makes most steps in the time.
    settings = replace(
        settings, minutes=None, method="mv-unet", options={"dice_weight": "0.5", "dice_on_empty": "false"}
    )
    channels, models = {index: index for index in range(len(data.structures))}, []
    with memory_explained(f"Lower {argument('size')}, or close other programs."), warnings.catch_warnings():
        warnings.simplefilter("ignore", RatersegWarning)  # they are about splits and outputs that nobody will see
        plan = _plan(data, settings, device)
        reserved = 0.0 if deadline is None else _seconds_to_judge(plan, drawn)
        for half in (0, 1):
            minutes = None
            if deadline is not None:
                minutes = (deadline - reserved - time.monotonic()) / (2 - half) / 60
                if half == 0 and 60 * minutes < _LEAST_SECONDS:
                    needed = math.ceil(2 * reserved / 60) + 1
                    raise TooLittleError(
                        f"reading and judging the masks leave no time to learn. Raise {argument('minutes')} by {needed}"
                    )
            console(verbose).print(f"Learning from the {('first', 'second')[half]} half of the images")
            budget = Budget(plan.budget.steps, minutes and max(minutes, _LEAST_SECONDS / 60))
            models.append(_fit(replace(plan, budget=budget), halves == half, verbose))
    return _judge(data, models, dict(zip(data.cases, (1 - halves).tolist(), strict=True)), channels, frozenset())


def divide(data: Dataset, drawn: Mask, seed: int) -> Array:
    """0 or 1 for each image. A group stays together, as do copies of an image, and both halves get each structure."""
    groups, pixels = (
        np.unique(keys, return_inverse=True)[1] for keys in zip(*((c.unit, c.digest) for c in data.cases), strict=True)
    )
    links = coo_array((np.ones(len(data)), (groups, len(data) + pixels)), shape=(2 * len(data),) * 2)
    units = np.unique(connected_components(links, directed=False)[1][groups], return_inverse=True)[1]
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
    stand_in = replace(cases[0], split="val")  # or the plan would set some aside
    plan = make_plan(data.with_cases([*cases, stand_in]), settings, device, find_processes(1, 1))
    return replace(plan, data=plan.data.subset("train"))


def _fit(plan: Plan, chosen: Mask, verbose: bool) -> Model:
    part = plan.data.with_cases(case for case, is_in in zip(plan.data.cases, chosen, strict=True) if is_in)
    model = run(replace(plan, data=part, subsets=[(part,)]), None, None, time.monotonic(), verbose, Extras())
    if not model.card.finished:
        raise StoppedError("Stopped while learning. Nothing was written.", signal.SIGINT)
    return model


def _seconds_to_judge(plan: Plan, drawn: Mask) -> float:
    """Timed on a few images, with a model that has made one step."""
    data = plan.data
    model = _fit(replace(plan, budget=Budget(1, None)), np.isin(np.arange(len(data)), drawn.argmax(axis=0)), False)
    cases, started, pixels = data.cases[:: math.ceil(len(data) / _IMAGES_TIMED)], time.monotonic(), 0
    judge = _judge(data, [model], dict.fromkeys(cases, 0), {k: k for k in range(drawn.shape[1])}, frozenset())
    for case, probabilities in zip(cases, judge.predict(cases), strict=True):
        for masks in data.structure_masks(case):
            compare_with(masks, probabilities[masks.structure], case.grid.spacing)
        pixels += math.prod(case.shape)
        if plan.preprocessor.patch_scale is not None and time.monotonic() - started > _SECONDS_TIMED:
            break
    share = pixels / sum(math.prod(case.shape) for case in data.cases)
    return (1 + _FOR_THE_REPORT) * (time.monotonic() - started) / share


def _judge(
    data: Dataset, models: list[Model], judged_by: Mapping[Case, int], channels: dict[int, int], seen: frozenset[Case]
) -> Judge:
    def predict(cases: Sequence[Case]) -> Iterator[dict[int, Floats]]:
        streams = [
            model.predictor.predict_all(map(data.read_image, [case for case in cases if judged_by[case] == number]))
            for number, model in enumerate(models)
        ]
        for case in cases:
            probabilities = next(streams[judged_by[case]]).probabilities()
            yield {structure: probabilities[channel] for structure, channel in channels.items()}

    return Judge(predict, seen, is_learned=len(models) > 1)
