"""The Lightning module around a method, and the trainer that runs it."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import lightning
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from torch import Tensor

from raterseg.errors import RatersegError
from raterseg.methods.base import Method, Recipe
from raterseg.methods.batch import Batch
from raterseg.model.preprocessing import Preprocessing
from raterseg.training.augment import augment
from raterseg.training.batches import Batches


class DivergedError(RatersegError):
    """The loss or the outputs are no longer numbers."""


class Learner(lightning.LightningModule):
    def __init__(self, network: Method, recipe: Recipe, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.network, self._recipe, self._preprocessing = network, recipe, preprocessing

    def standardised(self, batch: Batch) -> Batch:
        batch = batch.to(self.device)
        return replace(batch, images=self._preprocessing.standardise(batch.images))

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        batch = self.standardised(batch)
        return batch if self._recipe.augment == "none" else augment(batch, flips=self._recipe.augment == "full")

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        loss = self.network.loss(batch)
        if not loss.isfinite():
            raise DivergedError(f"The loss became {loss.item()} at step {self.global_step + 1}.")
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        slow = set(self.network.slow_parameters())
        trained = [weight for weight in self.network.parameters() if weight.requires_grad]
        groups = [
            {"params": [weight for weight in trained if (weight in slow) == is_slow], "lr": rate, "peak": rate}
            for is_slow, rate in ((True, self._recipe.slow_rate), (False, self._recipe.rate))
        ]
        return torch.optim.AdamW(groups, weight_decay=self._recipe.weight_decay, fused=self.device.type != "mps")

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        # Lightning's own clipping refuses a fused optimiser under mixed precision.
        if self._recipe.largest_gradient:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self._recipe.largest_gradient, foreach=True)


def fit(learner: Learner, batches: Batches, supervisor: lightning.Callback, device: torch.device) -> None:
    """Train until the supervisor says stop."""
    is_mixed = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    devices: Any = 1 if device.index is None else [device.index]
    with _quiet_lightning():
        trainer = lightning.Trainer(
            accelerator=device.type,
            devices=devices,
            precision="bf16-mixed" if is_mixed else "32-true",
            max_epochs=1,
            callbacks=[supervisor],
            # Inside a cluster job, Lightning would otherwise take this for one rank of many.
            plugins=[LightningEnvironment()],
            logger=False,
            enable_checkpointing=False,  # its checkpoints are pickles
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(learner.train(), batches)


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"lightning\.")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
