"""`train`: from a data set to a model."""

import os
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from raterseg.data.load import DataLike, as_dataset
from raterseg.errors import RatersegError, argument, memory_explained
from raterseg.io.output import sole_writer
from raterseg.model.device import choose_device
from raterseg.model.model import Model
from raterseg.processes import find_processes
from raterseg.progress import console, printable
from raterseg.settings import ALL, Settings, takes
from raterseg.training.plan import make_plan
from raterseg.training.resuming import check_free, earlier_run
from raterseg.training.run import run


@takes(ALL)
def train(
    data: DataLike,
    output: str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    device: str = "auto",
    devices: int | None = None,
    nodes: int | None = None,
    verbose: bool = True,
    _started: float | None = None,
    **asked: Any,
) -> Model:
    """Train a model, and return it with the checkpoint that the validation split chose.

    With `output`, each kept checkpoint is saved there as training goes. The other arguments are the flags
    of `raterseg train`; whatever is left out is chosen from the data and the machine.
    """
    started, settings = time.monotonic() if _started is None else _started, Settings(**asked)
    if resume and output is None:
        raise RatersegError("resume=True needs the folder of the run. Give it as `output`.")
    folder, processes = None if output is None else Path(output), find_processes(devices, nodes)
    verbose, smaller = verbose and processes.is_rank_zero, f"Lower {argument('batch_size')} or {argument('size')}"
    with (
        sole_writer(folder) if folder and processes.is_rank_zero else nullcontext(),
        memory_explained(f"{smaller}, in a new folder, or close other programs and add {argument('resume', True)}."),
    ):
        earlier = earlier_run(folder) if folder and resume else None
        if folder and not earlier:
            check_free(folder)
        if earlier and not settings.given():
            settings = earlier.card.training.asked
        plan = make_plan(as_dataset(data, verbose), settings, choose_device(device, processes.per_node), processes)
        resumed = [f"Resuming  after step {earlier.position.step:,}"] if earlier and earlier.position.step else []
        for line in plan.describe() + resumed:
            console(verbose).print(printable(line))
        return run(plan, folder, earlier, started, verbose)
