"""The steps of a run, from a new network or a saved state."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch

from raterseg.core.errors import RatersegError, argument
from raterseg.inference.model import on_device
from raterseg.methods.registry import build_method
from raterseg.nn.frozen_encoder import remembering
from raterseg.training.cache.batches import ahead
from raterseg.training.cache.inputs import Inputs
from raterseg.training.cache.views import POOL, pooled_views
from raterseg.training.loop import inheriting
from raterseg.training.loop.callback import TrainingCallback
from raterseg.training.loop.checkpoints import Checkpoints
from raterseg.training.loop.display import Display
from raterseg.training.loop.learner import DivergedError, Extras, Learner, fit
from raterseg.training.loop.state import RunState
from raterseg.training.loop.stopping import StopRequest
from raterseg.training.plan.plan import Plan, has_unnamed

_OTHER_INPUTS = 128
"""Room for the validation images beside the views."""


def fit_network(
    plan: Plan,
    state: RunState,
    inputs: Inputs,
    folder: Path | None,
    started: float,
    display: Display,
    stop: StopRequest,
    extras: Extras,
    memory: ExitStack,
) -> None:
    """A frozen encoder remembers its inputs until `memory` is closed."""
    training, held_out = inputs.training, inputs.held_out
    unnamed = has_unnamed(plan.data.subset("train"))
    card, task = state.card, replace(state.card.task, chooses_styles=plan.chooses_styles, has_unnamed=unnamed)
    with torch.random.fork_rng(devices=[plan.device] if plan.device.type == "cuda" else []), display:
        torch.manual_seed(plan.seed)
        pretraining = False if state.network or plan.base else plan.pretraining
        network = build_method(card.method, task, plan.options, card.network, card.members, pretraining)
        on_device(network, torch.device("cpu"))
        if state.network:
            network.load_state_dict(state.network)
        elif plan.base:
            inheriting.inherit_weights(network, plan.raters, plan.base)
        absent = plan.absent_raters
        rehearsal = inheriting.Rehearsal(plan.base, plan.raters, absent) if plan.base and absent else None
        learner = Learner(
            network,
            plan.recipe,
            state.card.preprocessing,
            plan.augmentation,
            state.optimizer,
            rehearsal,
            plan.reuses_views,
        )
        if plan.reuses_views:
            memory.enter_context(remembering(network, POOL + _OTHER_INPUTS))
            steps = pooled_views(training, plan.subsets, learner.prepared, plan.processes, state.position.step)
        else:
            steps = training.endless(plan.subsets, plan.processes, state.position.step)
            steps = steps if plan.device.type == "cpu" else ahead(steps, plan.device)
        checkpoints = Checkpoints(plan, state, learner, held_out, folder)
        callback = TrainingCallback(plan, state.position, checkpoints, started, display, stop)
        try:
            fit(learner, steps, callback, plan.device, plan.is_mixed, plan.processes, extras)
        except DivergedError as error:
            saved = f"The last good checkpoint is in {folder}." if folder and state.best else "Nothing was saved."
            fix = f"Look for images with extreme values, or try another {argument('seed')} or {argument('encoder')}."
            if plan.data.has_ignored:
                fix += " A method of your own must also skip ignored pixels, which are NaN in `batch.masks`."
            raise RatersegError(f"{error} {saved} {fix}") from error
