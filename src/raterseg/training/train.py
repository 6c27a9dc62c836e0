"""`train`: from a data set to a model."""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning import Callback
from lightning.pytorch.loggers import Logger

from raterseg.core.errors import RatersegError, argument, memory_explained
from raterseg.core.processes import find_processes
from raterseg.core.progress import console, printable
from raterseg.discovery.load import DataLike, as_dataset
from raterseg.inference.device import choose_device
from raterseg.inference.model import Model, load_model
from raterseg.methods.registry import method_name
from raterseg.model.calibration.quality import poor_lines
from raterseg.model.settings import ALL, Settings, takes
from raterseg.storage.output import sole_writer
from raterseg.training.loop.learner import Extras
from raterseg.training.plan.plan import make_plan
from raterseg.training.plan.text import describe_plan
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
    logger: Logger | Sequence[Logger] | None = None,
    callbacks: Sequence[Callback] = (),
    _started: float | None = None,
    **asked: Any,
) -> Model:
    """Learn the consensus, and each rater's way of drawing or the styles in the masks.

    The settings are the flags of `raterseg train`. Whatever is left out is chosen from the data and the machine.
    `method` may also be a subclass of `Method`, and `from_model` a `Model`.

    Args:
        data: A `Dataset`, or a path that `load_dataset` takes.
        output: A new or empty folder, in which each kept checkpoint is saved as training goes. Without it, Ctrl-C
            returns the best model so far.
        exclude_raters: The names of raters to leave out.
        options: The method's options as a dict, such as `{"ablation": "diagonal"}`.
        resume: Whether to go on with the interrupted run in `output`.
        device: auto, cpu, cuda, cuda:N or mps.
        devices: GPUs, or CPU processes, on each machine.
        nodes: Machines.
        verbose: Whether to show the plan and the progress.
        logger: Lightning's loggers. They get `loss` and `learning_rate` at each step, and `validation` at each check.
        callbacks: Lightning's callbacks. A run is one epoch, and one that sets `trainer.should_stop` ends it.

    Returns:
        The model, with the checkpoint that the validation split chose.

    Example:
        >>> model = raterseg.train("study", "new-model", minutes=5, verbose=False)
        >>> model.structures
        ('foreground',)
    """
    started = time.monotonic() if _started is None else _started
    base = asked.pop("from_model") if isinstance(asked.get("from_model"), Model) else None
    if asked.get("method") is not None:
        asked["method"] = method_name(asked["method"])
    settings = Settings(**asked)
    extras = Extras([logger] if isinstance(logger, Logger) else list(logger or ()), list(callbacks))
    if resume and output is None:
        raise RatersegError("resume=True needs the folder of the run. Give it as `output`.")
    folder, processes = None if output is None else Path(output), find_processes(devices, nodes)
    if processes.count > 1 and processes.launcher is None and not hasattr(sys.modules["__main__"], "__file__"):
        raise RatersegError(
            "Several devices start your script again in each process, and a notebook or prompt has none. "
            "Put the call, with any method of your own, into a script."
        )
    verbose, smaller = verbose and processes.is_rank_zero, f"Lower {argument('batch_size')} or {argument('size')}"
    with (
        sole_writer(folder) if folder and processes.is_rank_zero else nullcontext(),
        memory_explained(f"{smaller}, in a new folder, or close other programs and add {argument('resume', True)}."),
    ):
        earlier = earlier_run(folder) if folder and resume else None
        if folder and not earlier:
            check_free(folder)
        if earlier and not settings.given():
            settings = replace(earlier.card.training.asked, **earlier.paths)
            if earlier.best and settings.paths.keys() - earlier.paths.keys():  # it has finished, and forgotten them
                return load_model(str(folder), device=device)
        if settings.from_model:
            base = load_model(settings.from_model, device="cpu")
        where = choose_device(device, processes.per_node)
        plan = make_plan(as_dataset(data, verbose), settings, where, processes, base, earlier.card if earlier else None)
        resumed = [f"Resuming  after step {earlier.position.step:,}"] if earlier and earlier.position.step else []
        for line in describe_plan(plan) + resumed:
            console(verbose).print(printable(line))
        model = run(plan, folder, earlier, started, verbose, extras)
    # The command prints this with the rest of the model's description.
    for line in poor_lines(model.card.calibration.quality) if _started is None else ():
        console(verbose).print(printable(line))
    return model
