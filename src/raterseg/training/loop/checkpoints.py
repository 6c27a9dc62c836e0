"""Validating the network in training, and keeping the best model and the resume state on disk."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch
from scipy.special import stdtrit

from raterseg.inference.model import Model
from raterseg.methods.batch import Batch
from raterseg.model.history import LogEntry, write_history
from raterseg.model.storage import LOG_NAME, stored_tensors
from raterseg.training.cache.batches import Batches
from raterseg.training.loop.distributed import all_gather, broadcast_buffers
from raterseg.training.loop.learner import DivergedError, Learner
from raterseg.training.loop.state import RunState
from raterseg.training.loop.validation import validate
from raterseg.training.plan.held_out import FROZEN_INPUTS
from raterseg.training.plan.plan import Plan

_VALIDATION_INPUTS = {2: 160, 3: 64}
"""By the network's dimensions."""
_NOISE = 0.015
"""About how far one image's score wanders between checkpoints. A later checkpoint, trained at a lower rate, is kept
unless it is worse than the best by more than chance, or a few validation images would pick a lucky early one."""


class Checkpoints:
    def __init__(self, plan: Plan, state: RunState, learner: Learner, held_out: Batches, folder: Path | None) -> None:
        self._plan, self._state, self._learner, self._held_out = plan, state, learner, held_out
        self._folder = folder if plan.processes.is_rank_zero else None
        self._inputs = FROZEN_INPUTS if plan.reuses_views else _VALIDATION_INPUTS[plan.network.dimensions]
        self.batch_count = math.ceil(held_out.fixed_count(self._inputs) / plan.recipe.batch_size)

    def validate(self) -> LogEntry:
        """Score the network, and keep a copy in memory unless an earlier one was clearly better."""
        state, position, network = self._state, self._state.position, self._learner.network
        broadcast_buffers(self._plan.processes, network)
        with torch.no_grad():
            network.eval().calibrate(self._batches(), position.progress)
        broadcast_buffers(self._plan.processes, network)
        candidate = network.finished()
        network.train()
        are_patches = self._plan.preprocessor.patch_scale is not None
        # Raters who are absent now count too, or the checkpoint that has forgotten them would win.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self._plan.seed)
            found = validate(candidate, map(self._learner.rehearsed, self._batches()), are_patches)
        score, areas, inputs = all_gather(self._plan.processes, found)[0]
        if math.isnan(score):
            raise DivergedError(f"The outputs stopped being numbers by step {position.step}.")

        # The patches of one volume, and the images of one patient, are right or wrong together.
        groups = min(len({case.unit for case in self._plan.data.subset("val").cases}), inputs)
        task, is_held_out = candidate.task, groups > 0
        # More styles always score higher, so only equal numbers compete.
        has_rival = is_held_out and state.best is not None and state.best.card.styles == task.styles
        kept = score >= position.best_score - _by_chance(groups) or not has_rival
        position.best_score = max(score, position.best_score) if has_rival else score
        loss = fmean(position.losses) if position.losses else state.history[-1].loss
        entry = LogEntry(position.step, round(position.seconds, 1), loss, score if is_held_out else None, kept)
        state.history += (entry,)
        position.losses, position.validated_at = [], position.progress
        if kept:
            if not self._plan.base:  # whose styles keep their names
                candidate.order[task.raters :] = task.raters + areas.argsort(stable=True).to(candidate.order)
            state.best = Model(replace(state.card, styles=task.styles), candidate.cpu())
        assert state.best
        state.best.card = replace(state.best.card, style_errors=network.style_errors() or None)
        return entry

    def save_state(self) -> None:
        state, device = self._state, self._learner.device
        random = {"cpu": torch.get_rng_state()} | (
            {"cuda": torch.cuda.get_rng_state(device)} if device.type == "cuda" else {}
        )
        ranks = enumerate(all_gather(self._plan.processes, random))
        if self._folder:
            state.random = {f"{rank}/{kind}": bits for rank, states in ranks for kind, bits in states.items()}
            state.network = stored_tensors(self._learner.network)
            state.optimizer = self._learner.optimizer_tensors()
            state.write(self._folder)
            state.network, state.optimizer = {}, {}

    def restore_randomness(self) -> None:
        rank, stored = self._plan.processes.rank, self._state.random
        if rank:  # or all would augment alike
            torch.manual_seed(self._plan.seed + (rank << 32) + rank * 1_000_003)
        if f"{rank}/cpu" in stored:
            torch.set_rng_state(stored[f"{rank}/cpu"])
        if f"{rank}/cuda" in stored and self._learner.device.type == "cuda":
            torch.cuda.set_rng_state(stored[f"{rank}/cuda"], self._learner.device)

    def save_model(self) -> None:
        state = self._state
        if self._folder and state.best:
            state.best.history = state.history
            if state.history[-1].kept or not (self._folder / LOG_NAME).exists():
                state.best.write(self._folder)
            else:
                write_history(self._folder / LOG_NAME, state.history)

    def _batches(self) -> Iterator[Batch]:
        return map(self._learner.standardised, self._held_out.fixed(self._inputs))


def _by_chance(groups: int) -> float:
    """Student's t makes this grow quickly below five groups. One cannot tell at all."""
    return _NOISE * float(stdtrit(groups - 1, 0.975)) / math.sqrt(groups) if groups > 1 else math.inf
