"""Carrying out a plan, from the start or from a saved state."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from raterseg.core.errors import StoppedError, argument, counted, warn
from raterseg.inference.model import Model, on_device
from raterseg.storage.output import remove_leftovers
from raterseg.training.cache.inputs import Inputs
from raterseg.training.calibration.measuring import calibrated
from raterseg.training.loop.display import Display
from raterseg.training.loop.fitting import fit_network
from raterseg.training.loop.learner import Extras
from raterseg.training.loop.state import STATE_NAME, Position, RunState
from raterseg.training.loop.stopping import StopRequest
from raterseg.training.plan.card import planned_card
from raterseg.training.plan.plan import Plan
from raterseg.training.resuming import check_same_training

_TOO_FEW_STEPS = 50


def run(
    plan: Plan,
    folder: Path | None,
    earlier: RunState | None,
    started: float,
    verbose: bool,
    extras: Extras,
    is_kept: bool = True,
) -> Model:
    """A model that is not `is_kept` gets no habits, ranges or the like."""
    inputs = Inputs(plan, verbose)
    card = planned_card(plan, inputs.preprocessor)
    if earlier and folder:
        check_same_training(folder, earlier.card, card, plan.data)
    state = replace(earlier or RunState(card), paths=plan.settings.paths)
    if state.best and state.card.finished:
        on_device(state.best.network, plan.device)
        return state.best
    with StopRequest() as stop, ExitStack() as memory:
        if state.position.progress < 1:
            fit_network(plan, state, inputs, folder, started, Display(verbose), stop, extras, memory)
        assert state.best
        finished = replace(state.best.card, finished=state.position.progress >= 1)
        model = Model(finished, on_device(state.best.network, plan.device), state.history)
        if is_kept:
            model = replace(model, card=calibrated(model, plan, inputs, state.position.seconds))
        return _finish(plan, model, state.position, folder if plan.processes.is_rank_zero else None, stop)


def _finish(plan: Plan, model: Model, position: Position, folder: Path | None, stop: StopRequest) -> Model:
    if folder:
        model.write(folder)
        remove_leftovers(folder)
    if not model.card.finished:
        stopped = f"Stopped at step {position.step:,}, after {position.progress:.0%} of the budget."
        if folder:
            fix = f"Go on with {argument('resume', True)}."
            raise StoppedError(f"{stopped} The model in {folder} can be used. {fix}", stop.signal)
        if plan.processes.is_rank_zero:
            warn(f"{stopped} This is the best model so far.")
        return model
    if folder:
        (folder / STATE_NAME).unlink()
    if plan.budget.minutes and position.step < _TOO_FEW_STEPS * len(plan.subsets):
        steps = counted(position.step, "step")
        warn(f"The time allowed only {steps}, too few to learn much. Raise {argument('minutes')}.")
    return model
