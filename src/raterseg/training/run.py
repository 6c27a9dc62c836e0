"""Carrying out a plan, from the start or from a saved state."""

import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

import torch

from raterseg.errors import RatersegError, StoppedError, argument, counted, warn
from raterseg.io.output import remove_leftovers
from raterseg.methods.batch import Batch
from raterseg.methods.registry import build_method
from raterseg.model.card import KnownImage, ModelCard, TrainingRecord
from raterseg.model.model import Model, on_device
from raterseg.model.preprocessor import Preprocessor
from raterseg.model.ranges import UNFINISHED, Ranges
from raterseg.training import continuing
from raterseg.training.batches import Batches
from raterseg.training.cache import Cache
from raterseg.training.calibration import calibrated, chosen_cuts, known_images, seconds_allowed
from raterseg.training.callback import TrainingCallback
from raterseg.training.checkpoints import Checkpoints
from raterseg.training.display import Display
from raterseg.training.learner import DivergedError, Extras, Learner, fit
from raterseg.training.plan import Plan, has_unnamed
from raterseg.training.resuming import check_same_training
from raterseg.training.state import STATE_NAME, RunState
from raterseg.training.stopping import StopRequest
from raterseg.training.support import style_worth, with_support

_TOO_FEW_STEPS = 50
_OUTLINES_DESCRIBED = 400
_INPUTS_CHECKED = {2: 64, 3: 12}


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
    training = Cache(plan.data.subset("train"), plan.preprocessor, verbose)
    if not plan.base:
        _check_all_drawn(training)
    card = _card(plan, plan.preprocessor if plan.base else training.with_statistics())
    if earlier and folder:
        check_same_training(folder, earlier.card, card)
    state = earlier or RunState(card)
    if state.best and state.card.finished:
        on_device(state.best.network, plan.device)
        return state.best

    # Raters without an output are numbered too, so that their repeats count once in the consensus.
    raters, structures = plan.raters or training.data.raters, card.structures.names
    batches = Batches(training, raters, plan.recipe.batch_size, plan.seed, structures)
    validation = plan.data.subset("val")
    held_out = Cache(validation, plan.preprocessor, verbose) if validation.cases else training
    held_out_batches = Batches(held_out, raters, plan.recipe.batch_size, plan.seed, structures)
    with StopRequest() as stop:
        if state.position.progress < 1:
            _fit(plan, state, (batches, held_out_batches), folder, started, Display(verbose), stop, extras)
        assert state.best
        on_device(state.best.network, plan.device)
        state.best.history = state.history
        state.best.card = replace(state.best.card, finished=state.position.progress >= 1)
        if is_kept:
            _describe(plan, state, (batches, held_out_batches), list(dict.fromkeys([training, held_out])))
        return _finish(plan, state, folder if plan.processes.is_rank_zero else None, stop)


def _check_all_drawn(training: Cache) -> None:
    for name, is_drawn in zip(training.data.structures.names, training.structures_drawn(), strict=True):
        if not is_drawn:
            raise RatersegError(
                f"{training.data.origin}: no training mask has any pixel of '{name}', so it cannot be learned. "
                "Check the masks, and the values in dataset.toml."
            )


def _fit(
    plan: Plan,
    state: RunState,
    batches: tuple[Batches, Batches],
    folder: Path | None,
    started: float,
    display: Display,
    stop: StopRequest,
    extras: Extras,
) -> None:
    training, held_out = batches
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
            continuing.inherit_weights(network, plan.raters, plan.base)
        absent = plan.absent_raters
        rehearsal = continuing.Rehearsal(plan.base, plan.raters, absent) if plan.base and absent else None
        learner = Learner(network, plan.recipe, state.card.preprocessing, plan.augmentation, state.optimizer, rehearsal)
        checkpoints = Checkpoints(plan, state, learner, held_out, folder)
        callback = TrainingCallback(plan, state.position, checkpoints, started, display, stop)
        try:
            steps = training.endless(plan.subsets, plan.processes, state.position.step)
            fit(learner, steps, callback, plan.device, plan.is_mixed, plan.processes, extras)
        except DivergedError as error:
            saved = f"The last good checkpoint is in {folder}." if folder and state.best else "Nothing was saved."
            fix = f"Look for images with extreme values, or try another {argument('seed')} or {argument('encoder')}."
            raise RatersegError(f"{error} {saved} {fix}") from error


def _describe(plan: Plan, state: RunState, batches: tuple[Batches, Batches], caches: list[Cache]) -> None:
    """Add to the best model's card what is measured once training is over."""
    model, position, began = state.best, state.position, time.monotonic()
    assert model
    card, (training, held_out) = model.card, batches

    def standardised(some: Batches, inputs: int) -> Iterator[Batch]:
        return (replace(batch, images=card.preprocessing.standardise(batch.images)) for batch in some.fixed(inputs))

    described, checked = (
        min(max(_OUTLINES_DESCRIBED // (1 + len(model.variants)), 4), 32),
        _INPUTS_CHECKED[card.network.dimensions],
    )
    habits = model.predictor.measure_habits(batch.images for batch in standardised(training, described))
    if habits:
        names = card.trained_variants, card.structures.names
        habits = with_support(habits, model.network, standardised(training, checked), *names)
    worth = style_worth(model.network, standardised(held_out, checked)) if len(caches) > 1 else None
    familiar = known_images(caches, model.card.preprocessing)
    if plan.base and continuing.images_known_before(plan.base.card, plan.data):
        familiar = plan.base.card.familiar and plan.base.card.familiar + familiar
    model.card = replace(model.card, habits=habits, style_worth=worth, familiar=familiar)
    if model.card.finished and plan.processes.is_rank_zero:
        deadline = began + seconds_allowed(plan, position.seconds)
        model.card = replace(model.card, cuts=chosen_cuts(model, plan, deadline))
        model.card = calibrated(model, plan, deadline)


def _finish(plan: Plan, state: RunState, folder: Path | None, stop: StopRequest) -> Model:
    model, position = state.best, state.position
    assert model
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


def _card(plan: Plan, preprocessor: Preprocessor) -> ModelCard:
    chosen = {key: value for key, value in asdict(plan.recipe).items() if key not in ("options", "encoder", "epochs")}
    chosen |= {key: getattr(plan.settings, key) for key in ("recipe", "ignore_raters", "pretrained", "seed")}
    chosen |= asdict(plan.budget)
    chosen |= {"styles": "auto" if plan.chooses_styles else plan.styles, "processes": plan.processes.count}
    base, known = plan.base, tuple(KnownImage.of(case, case.split) for case in plan.data.cases)
    chosen |= {"from_model": base.fingerprint} if base else {}
    return ModelCard(
        plan.method,
        asdict(plan.options),
        plan.network,
        len(plan.subsets),
        preprocessor,
        base.card.structures if base else plan.data.structures,
        plan.raters,
        plan.styles,
        TrainingRecord(version("raterseg"), plan.settings, chosen),
        known + (continuing.images_known_before(base.card, plan.data) if base else ()),
        personal=continuing.aliases(base.card, plan.raters) if base else (),
        ranges=Ranges(plan.data.ratios or (base.card.ranges.ratios if base else ()), {}, UNFINISHED),
        picture_spacing=plan.data.spacing,
    )
