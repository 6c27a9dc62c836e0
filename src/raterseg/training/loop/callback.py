"""Steering a run: the learning rate, when to validate and save, and when to stop."""

import math
import time
from statistics import fmean
from typing import Any

import lightning
import torch

from raterseg.methods.base import LAST_STAGE_AT
from raterseg.training.loop.checkpoints import Checkpoints
from raterseg.training.loop.display import Display
from raterseg.training.loop.distributed import all_gather
from raterseg.training.loop.learner import DivergedError
from raterseg.training.loop.state import Position
from raterseg.training.loop.stopping import StopRequest
from raterseg.training.plan.budget import Clock, lr_factor
from raterseg.training.plan.held_out import seconds_to_set_aside
from raterseg.training.plan.plan import Plan

_VALIDATIONS = 8
_STEPS_BETWEEN_VALIDATIONS = {2: (10, 1000), 3: (10, 5000)}
"""The fewest and the most, by the network's dimensions."""
_STEPS_PER_HELD_OUT_BATCH = 15
"""So that validating takes a small share of a short run."""
_SECONDS_BETWEEN_SAVES = 60


class TrainingCallback(lightning.Callback):
    def __init__(
        self,
        plan: Plan,
        position: Position,
        checkpoints: Checkpoints,
        started: float,
        display: Display,
        stop: StopRequest,
    ) -> None:
        self._plan, self._position, self._checkpoints = plan, position, checkpoints
        self._started, self._display, self._stop = started, display, stop

    def on_train_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        self._stop.listen()
        self._checkpoints.restore_randomness()
        self._clock = Clock(self._plan.budget, self._started - self._position.seconds, self._position.progress)
        self._clock.calibration_seconds = seconds_to_set_aside(self._plan)
        self._saved_at = self._clock.elapsed

    def on_train_batch_start(self, trainer: lightning.Trainer, pl_module: Any, batch: Any, batch_idx: int) -> None:
        self._step_started = time.monotonic()
        factor = lr_factor(self._plan.recipe.schedule, self._position.progress)
        self._lr = factor * self._plan.recipe.lr
        for group in trainer.optimizers[0].param_groups:
            group["lr"] = factor * group["peak"]

    def on_train_batch_end(
        self, trainer: lightning.Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        position, clock = self._position, self._clock
        position.step += 1
        # Each decision below rests on figures that all processes share, so they all take it.
        share = 1.0 if trainer.should_stop else clock.progress(position.step)
        figures = outputs["loss"].item(), share, clock.elapsed, self._stop.signal
        losses, shares, seconds, signals = zip(*all_gather(self._plan.processes, figures), strict=True)
        if not math.isfinite(loss := fmean(losses)):
            raise DivergedError(f"The loss became {loss} at step {position.step}.")
        position.losses.append(loss)
        position.progress, position.seconds = max(*shares, position.progress), seconds[0]
        left = clock.seconds_left(position.step)
        self._display.step(position.step, position.progress, fmean(position.losses[-20:]), left)

        is_due, is_asked_to_stop = self._is_time_to_validate(), any(signals) and position.progress < 1
        metrics = {"loss": loss, "learning_rate": self._lr}
        if is_due:
            self._display.validated(entry := self._checkpoints.validate(), left)
            metrics |= {} if entry.validation is None else {"validation": entry.validation}
        for logger in trainer.loggers:
            logger.log_metrics(metrics, position.step)
        trainer.callback_metrics.update({name: torch.tensor(value) for name, value in metrics.items()})
        if is_due or is_asked_to_stop or position.seconds - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self._checkpoints.save_state()
            self._saved_at = position.seconds
        if is_asked_to_stop and not is_due:  # after the save, so that a resumed run knows nothing of it
            self._display.validated(self._checkpoints.validate(), left)
        if is_due or is_asked_to_stop:
            self._checkpoints.save_model()
            clock.closing_seconds = max(clock.closing_seconds, 1.5 * (time.monotonic() - self._step_started))
        self._stop.signal = max(*signals, self._stop.signal)
        trainer.should_stop = position.progress >= 1 or is_asked_to_stop

    def _is_time_to_validate(self) -> bool:
        position, (fewest, most) = self._position, _STEPS_BETWEEN_VALIDATIONS[self._plan.network.dimensions]
        mark = (math.floor(position.validated_at * _VALIDATIONS) + 1) / _VALIDATIONS
        # The first shows how much time the last will need.
        is_needed = not position.validated_at or position.validated_at < LAST_STAGE_AT <= position.progress
        if not is_needed:
            fewest = max(fewest, _STEPS_PER_HELD_OUT_BATCH * self._checkpoints.batch_count)
        # A validation just before the last one would only spend the time set aside for that.
        is_marked = mark <= position.progress < 1 - 0.5 / _VALIDATIONS and len(position.losses) >= fewest
        return position.progress >= 1 or is_marked or len(position.losses) >= most
