"""`train`: from a data set to a model."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from raterseg.data.load import DataLike, as_dataset
from raterseg.errors import RatersegError, memory_explained
from raterseg.io.text import stored_fields
from raterseg.model.device import choose_device
from raterseg.model.model import Model
from raterseg.processes import find_processes
from raterseg.progress import console, printable
from raterseg.training.plan import make_plan
from raterseg.training.resuming import check_free, earlier_run
from raterseg.training.run import run
from raterseg.training.settings import Settings


def train(
    data: DataLike,
    output: str | os.PathLike[str] | None = None,
    *,
    method: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    styles: int | Literal["auto"] | None = None,
    ignore_raters: bool = False,
    exclude_raters: Sequence[str] = (),
    exclude: str | os.PathLike[str] | None = None,
    recipe: str = "default",
    options: Mapping[str, object] | None = None,
    size: int | None = None,
    patches: bool | None = None,
    batch_size: int | None = None,
    augment: str | None = None,
    encoder: str | None = None,
    encoder_weights: str | os.PathLike[str] | None = None,
    pretrained: bool = True,
    seed: int = 0,
    resume: bool = False,
    device: str = "auto",
    devices: int | None = None,
    nodes: int | None = None,
    verbose: bool = True,
    _started: float | None = None,
) -> Model:
    """Train a model, and return it with the checkpoint that the validation split chose.

    With `output`, each kept checkpoint is saved there as training goes. The other arguments are the flags
    of `raterseg train`; whatever is left out is chosen from the data and the machine.
    """
    started = time.monotonic() if _started is None else _started
    settings = Settings(
        method=method,
        recipe=recipe,
        options=options or {},
        minutes=minutes,
        steps=steps,
        epochs=epochs,
        size=size,
        patches=patches,
        batch_size=batch_size,
        augment=augment,
        encoder=encoder,
        encoder_weights=_absolute(encoder_weights),
        pretrained=pretrained,
        styles=styles,
        ignore_raters=ignore_raters,
        exclude_raters=(exclude_raters,) if isinstance(exclude_raters, str) else tuple(exclude_raters),
        exclude=_absolute(exclude),
        seed=seed,
    )
    if resume and output is None:
        raise RatersegError("resume=True needs the folder of the run. Give it as `output`.")
    folder = None if output is None else Path(output)
    processes = find_processes(devices, nodes)
    verbose = verbose and processes.leads
    earlier = earlier_run(folder) if folder and resume else None
    if folder and not earlier:
        check_free(folder)
    if folder and earlier and settings == Settings():
        with stored_fields(folder, "Give the run's flags again."):
            settings = Settings.from_json(earlier.card.training["asked"])
    with memory_explained("Lower --batch-size or --size, in a new folder, or close other programs and --resume."):
        plan = make_plan(as_dataset(data, verbose), settings, choose_device(device, processes.per_node), processes)
        resumed = [f"Resuming  after step {earlier.position.step:,}"] if earlier and earlier.position.step else []
        for line in plan.describe() + resumed:
            console(verbose).print(printable(line))
        return run(plan, folder, earlier, started, verbose)


def _absolute(path: str | os.PathLike[str] | None) -> str | None:
    return None if path is None else str(Path(path).absolute())
