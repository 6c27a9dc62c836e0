"""Keeping the processes of a data-parallel run in step. With one process, nothing is sent."""

from typing import TypeVar

from torch import distributed, nn

from raterseg.core.processes import Processes

Value = TypeVar("Value")


def all_gather(processes: Processes, value: Value) -> list[Value]:
    """Every process's value, rank zero's first."""
    values = [value] * processes.count
    if processes.count > 1:
        distributed.all_gather_object(values, value)
    return values


def broadcast_buffers(processes: Processes, network: nn.Module) -> None:
    """Gradients keep the parameters equal. Statistics and choices are rank zero's."""
    if processes.count > 1:
        for buffer in network.buffers():
            if buffer.numel():
                distributed.broadcast(buffer, 0)
