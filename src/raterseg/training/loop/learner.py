"""The Lightning module around a method, and the trainer that runs it."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import lightning
import torch
from lightning.fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor

from raterseg.core.errors import RatersegError
from raterseg.core.processes import Processes
from raterseg.methods.base import Method, Recipe
from raterseg.methods.batch import Batch
from raterseg.model.preprocessor import Preprocessor
from raterseg.training.augment import Augmentation
from raterseg.training.loop.optimizer import build_optimizer

_ENVIRONMENTS: dict[str | None, Callable[[], ClusterEnvironment]] = {
    None: LightningEnvironment,
    "torchrun": TorchElasticEnvironment,
    "slurm": lambda: SLURMEnvironment(auto_requeue=False),
}


class DivergedError(RatersegError):
    """The loss or the outputs are no longer numbers."""


class Extras(NamedTuple):
    """What the user adds to Lightning's trainer."""

    loggers: Sequence[Logger] = ()
    callbacks: Sequence[lightning.Callback] = ()


class Learner(lightning.LightningModule):
    def __init__(
        self,
        network: Method,
        recipe: Recipe,
        preprocessor: Preprocessor,
        augmentation: Augmentation | None,
        moments: dict[str, Tensor],
        rehearsal: Callable[[Batch], Batch] | None = None,
        gets_views: bool = False,
    ) -> None:
        """`moments` are the `optimizer_tensors` of the run that this one resumes. Views come `prepared`."""
        super().__init__()
        self._gets_views = gets_views
        self._augmentation, self._moments, self._rehearsal = augmentation, moments, rehearsal
        # Told to look for unused parameters, DDP prints a long warning if it finds none.
        self.unused = torch.nn.Parameter(torch.zeros(1))
        self.network, self._recipe, self._preprocessor = network, recipe, preprocessor

    def standardised(self, batch: Batch) -> Batch:
        batch = batch.to(self.device)
        return replace(batch, images=self._preprocessor.standardise(batch.images))

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        return batch if self._gets_views else self.prepared(batch)

    def prepared(self, batch: Batch) -> Batch:
        batch = self.standardised(batch)
        return self._augmentation(batch) if self._augmentation else batch

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        return self.network.loss(self.rehearsed(batch))

    def rehearsed(self, batch: Batch) -> Batch:
        return self._rehearsal(batch) if self._rehearsal else batch

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = build_optimizer(self.network, self._recipe)
        weights = dict(self.network.named_parameters())
        for key, stored in self._moments.items():
            name, _, kind = key.rpartition("/")
            # The fused step pairs values by their place in memory, so a moment needs its weight's layout.
            like = weights[name] if stored.ndim else torch.empty((), device=self.device)
            optimizer.state[weights[name]][kind] = torch.empty_like(like).copy_(stored)
        return optimizer

    def optimizer_tensors(self) -> dict[str, Tensor]:
        state = self.trainer.optimizers[0].state
        return {
            f"{name}/{kind}": tensor.cpu().contiguous()
            for name, weight in self.network.named_parameters()
            for kind, tensor in state.get(weight, {}).items()
        }

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        # Lightning's own clipping refuses a fused optimiser under mixed precision.
        if self._recipe.max_grad_norm:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self._recipe.max_grad_norm)


def fit(
    learner: Learner,
    batches: Iterator[Batch],
    callback: lightning.Callback,
    device: torch.device,
    is_mixed: bool,
    processes: Processes,
    extras: Extras,
) -> None:
    """Train until the callback says stop."""
    devices: Any = processes.per_node if device.index is None else [device.index]
    if processes.launcher == "slurm":  # Lightning insists on this, which `srun -n` alone does not set
        os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(processes.per_node))
    # Left to guess, Lightning would take a single process in a cluster job for one rank of many.
    environment = _ENVIRONMENTS[processes.launcher]()
    # An ensemble trains one member at a time, and some encoders keep layers that nothing uses.
    strategy: Any = DDPStrategy(find_unused_parameters=True) if processes.count > 1 else "auto"
    with _quiet_lightning():
        trainer = lightning.Trainer(
            accelerator=device.type,
            devices=devices,
            num_nodes=processes.nodes,
            strategy=strategy,
            use_distributed_sampler=False,
            precision="bf16-mixed" if is_mixed else "32-true",
            max_epochs=1,
            callbacks=[*extras.callbacks, callback],
            plugins=[environment],
            logger=extras.loggers or False,
            # Unasked, Lightning would write pickles and print.
            enable_checkpointing=any(isinstance(each, Checkpoint) for each in extras.callbacks),
            enable_progress_bar=any(isinstance(each, ProgressBar) for each in extras.callbacks),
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
            warnings.filterwarnings("ignore", message="Grad strides")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
