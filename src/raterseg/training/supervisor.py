"""Steering a run: the learning rate, validation, the best checkpoint, and when to stop."""

import math
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import lightning
from torch import Tensor

from raterseg.model.history import LogEntry, write_history
from raterseg.model.model import LOG_NAME, Model
from raterseg.training.batches import Batches
from raterseg.training.budget import Clock, rate_factor
from raterseg.training.display import Display
from raterseg.training.learner import DivergedError, Learner
from raterseg.training.plan import Plan
from raterseg.training.validation import validate

_VALIDATIONS = 8
_STEPS_BETWEEN_VALIDATIONS = (10, 1000)
_VALIDATION_INPUTS = 160
_ESTIMATE_AT_STEP = 8


class Supervisor(lightning.Callback):
    def __init__(
        self, plan: Plan, model: Model, held_out: Batches, output: Path | None, started: float, display: Display
    ) -> None:
        self._plan, self._model, self._held_out, self._output = plan, model, held_out, output
        self._started, self._display = started, display
        self._losses: list[float] = []
        self._next_mark = 1 / _VALIDATIONS
        self._best_score = -math.inf
        self.best_weights: dict[str, Tensor] = {}

    def on_train_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        self._clock = Clock(self._plan.budget, self._started)

    def on_train_batch_start(self, trainer: lightning.Trainer, pl_module: Any, batch: Any, batch_idx: int) -> None:
        self._step_started = time.monotonic()
        factor = rate_factor(self._plan.recipe.schedule, self._clock.progress(trainer.global_step))
        for group in trainer.optimizers[0].param_groups:
            group["lr"] = factor * group["peak"]

    def on_train_batch_end(
        self, trainer: lightning.Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        step = trainer.global_step
        self._losses.append(outputs["loss"].item())
        progress = self._clock.progress(step)
        self._display.step(step, progress, fmean(self._losses[-20:]), self._clock.seconds_left(step))
        if step == _ESTIMATE_AT_STEP and progress < 1:
            self._display.estimate(self._clock.seconds_left(step))
        fewest, most = _STEPS_BETWEEN_VALIDATIONS
        # A validation just before the last one would only spend the time set aside for that.
        is_due = self._next_mark <= progress < 1 - 0.5 / _VALIDATIONS and len(self._losses) >= fewest
        if progress >= 1 or is_due or len(self._losses) >= most:
            self._checkpoint(pl_module, step)
            self._next_mark = (math.floor(progress * _VALIDATIONS) + 1) / _VALIDATIONS
            self._clock.closing_seconds = max(
                self._clock.closing_seconds, 1.5 * (time.monotonic() - self._step_started)
            )
        trainer.should_stop = progress >= 1

    def _checkpoint(self, learner: Learner, step: int) -> None:
        model, network = self._model, self._model.network
        batches = map(learner.standardised, self._held_out.fixed(_VALIDATION_INPUTS))
        score, areas = validate(network, model.card.variant_kind, batches)
        network.train()
        if math.isnan(score):
            raise DivergedError(f"The outputs stopped being numbers by step {step}.")
        is_held_out = bool(self._plan.data.subset("val").cases)
        kept = score >= self._best_score or not is_held_out
        entry = LogEntry(step, round(self._clock.elapsed, 1), fmean(self._losses), score if is_held_out else None, kept)
        model.history += (entry,)
        self._losses.clear()
        if kept:
            if model.card.variant_kind == "styles":
                network.order.copy_(areas.argsort(stable=True))
            self._best_score = score
            self.best_weights = {name: tensor.to("cpu", copy=True) for name, tensor in network.state_dict().items()}
        if self._output and kept:
            model.write(self._output)
        elif self._output:
            write_history(self._output / LOG_NAME, model.history)
        self._display.validated(entry, self._clock.seconds_left(step))
