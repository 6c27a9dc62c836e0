"""Which of several cooperating processes this one is."""

import os
from dataclasses import dataclass
from typing import Literal

from raterseg.core.errors import RatersegError, argument


@dataclass(frozen=True)
class Processes:
    per_node: int = 1
    nodes: int = 1
    rank: int = 0
    launcher: Literal["torchrun", "slurm"] | None = None

    @property
    def count(self) -> int:
        return self.per_node * self.nodes

    @property
    def is_rank_zero(self) -> bool:
        """One process prints, and writes what exists only once."""
        return self.rank == 0


def find_processes(devices: int | None = None, nodes: int | None = None) -> Processes:
    """Those that torchrun or srun started, or else those that `devices` and `nodes` ask for."""
    if launched := _launched():
        if devices not in (None, launched.per_node) or nodes not in (None, launched.nodes):
            raise RatersegError(
                f"{launched.launcher} started {launched.per_node} processes on each of {launched.nodes} nodes, "
                f"and {argument('devices')} or {argument('nodes')} says otherwise. Drop them, or make them agree."
            )
        return launched
    devices, nodes = devices or 1, nodes or 1
    if nodes > 1 and not {"MASTER_ADDR", "MASTER_PORT", "NODE_RANK"} <= set(os.environ):
        raise RatersegError(
            f"{argument('nodes', nodes)} needs a way for them to meet. Start the command with torchrun or srun, "
            "or set MASTER_ADDR, MASTER_PORT and NODE_RANK on each node."
        )
    if devices * nodes == 1:
        return Processes()
    return Processes(devices, nodes, devices * _number("NODE_RANK") * (nodes > 1) + _number("LOCAL_RANK"))


def _launched() -> Processes | None:
    if "TORCHELASTIC_RUN_ID" in os.environ and _number("WORLD_SIZE") > 1:
        per_node = _number("LOCAL_WORLD_SIZE") or 1
        return Processes(per_node, _number("WORLD_SIZE") // per_node, _number("RANK"), "torchrun")
    # Not SLURM_NTASKS, which is also set for the one process of a batch script. An interactive shell is alone too.
    if (tasks := _number("SLURM_STEP_NUM_TASKS")) > 1 and "SLURM_PTY_PORT" not in os.environ:
        nodes = _number("SLURM_STEP_NUM_NODES") or 1
        if tasks % nodes:
            raise RatersegError(
                f"srun started {tasks} tasks on {nodes} nodes, and each node needs as many. Give --ntasks-per-node."
            )
        return Processes(tasks // nodes, nodes, _number("SLURM_PROCID"), "slurm")
    return None


def _number(variable: str) -> int:
    text = os.environ.get(variable, "0")
    if not text.isdecimal():
        raise RatersegError(f"The environment variable {variable} is '{text}'. Set it to a whole number.")
    return int(text)
