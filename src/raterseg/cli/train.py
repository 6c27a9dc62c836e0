"""The commands that make a model."""

import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import raterseg
from raterseg.cli import arguments as arg
from raterseg.cli import terminal
from raterseg.core.errors import RatersegError, counted
from raterseg.core.processes import find_processes
from raterseg.inference.allocator import keep_freed_memory
from raterseg.model.settings import ALL, Settings, takes
from raterseg.storage.output import check_output_folder

_BIASES_SHOWN = 6
NewModel = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="A new or empty folder for the model.")]


@takes(ALL, arg.as_option)
def train(
    data: arg.Data,
    output: NewModel,
    *,
    resume: arg.Resume = False,
    device: arg.Device = "auto",
    devices: Annotated[int | None, arg.Rare(min=1, help="GPUs, or CPU processes, on each machine.")] = None,
    nodes: Annotated[int | None, arg.Rare(min=1, help="Machines. torchrun and srun say both themselves.")] = None,
    skip_bad: arg.SkipBad = False,
    invert_masks: arg.InvertMasks = False,
    resize_masks: arg.ResizeMasks = False,
    quiet: arg.Quiet = False,
    verbose: arg.Verbose = False,
    **asked: Any,
) -> None:
    """Learn the consensus, and each rater's way of drawing or the styles in the masks.

    raterseg train study/ -o model/ --minutes 10
    raterseg train study/ -o model-2/ --from model/
    """
    started = time.monotonic()
    from raterseg.training.resuming import check_free

    if not resume:
        check_free(output)
    if not (is_rank_zero := find_processes(devices, nodes).is_rank_zero):
        terminal.hide_warnings()
    _restartable()
    asked["options"] = _key_values(asked["options"] or [])
    Settings(**asked)  # so that a slip shows before the data is read
    dataset = arg.open_data(data, skip_bad, invert_masks, resize_masks, quiet or not is_rank_zero)
    keep_freed_memory()
    where = {"device": device, "devices": devices, "nodes": nodes}
    model = raterseg.train(dataset, output, resume=resume, verbose=not quiet, _started=started, **where, **asked)
    if is_rank_zero:
        card, kept = model.card, [entry.step for entry in model.history if entry.kept]
        styles = [f"The held-out masks support {counted(card.styles, 'style')}."] * bool(card.style_errors)
        briefly = card.calibration.lines(model.structures, styles, _BIASES_SHOWN)
        answer = model.describe().splitlines() if verbose else briefly
        which = f"checkpoint of step {kept[-1]:,} of {model.history[-1].step:,}" if kept else "model"
        scoring, using = ["evaluate", output, data, "-o", "scores"], ["predict", output, "IMAGES", "-o", "masks"]
        terminal.conclude(answer, f"Saved the {which} in {output}", scoring if card.known.count("test") else using)


def personalize(
    model: arg.ModelFolder,
    data: arg.Data,
    name: Annotated[str, Option("--name", metavar="NAME", help="What to call the style. A name in use is updated.")],
    output: NewModel,
    rater: Annotated[
        str | None, Option(metavar="NAME", help="Whose masks to learn from, if DATA has several raters and not NAME.")
    ] = None,
    masks: Annotated[int, Option(min=1, help="The most images to learn from.")] = 10,
    device: arg.Device = "auto",
    skip_bad: arg.SkipBad = False,
    invert_masks: arg.InvertMasks = False,
    resize_masks: arg.ResizeMasks = False,
    quiet: arg.Quiet = False,
) -> None:
    """Add a style that draws like a few masks. All other outputs stay as they are.

    raterseg personalize model/ my-masks/ --name me -o my-model/
    """
    check_output_folder(output)
    dataset = arg.open_data(data, skip_bad, invert_masks, resize_masks, quiet)
    keep_freed_memory()
    loaded = raterseg.load_model(model, device=device)
    result = raterseg.personalize(loaded, dataset, output, name=name, rater=rater, masks=masks)
    style = result.card.personal[-1]
    habits = (habit for habit in result.card.calibration.habits if habit.variant == style.name)
    answer = [
        *[f"Updating {style.name}. Its earlier style is still in {model}."] * (style.name in loaded.variants),
        f"The closest variant is {style.same_as}." if style.same_as else "Fitted a new style.",
        *(f"  {habit.structure}, against the consensus: {habit}" for habit in habits),
    ]
    terminal.conclude(answer, f"Saved in {output}", ["predict", output, "IMAGES", "-o", "masks", "--as", style.name])


def describe(model: arg.ModelFolder) -> None:
    """Say how each of a model's raters and styles draws, and which draw alike.

    raterseg describe model/
    """
    loaded = raterseg.load_model(model, device="cpu")
    terminal.say(f"{loaded!r}\n{loaded.describe()}".rstrip())


def _restartable() -> None:
    """Lightning starts further processes by the main module's name, and Windows's launcher is a zip that has none."""
    main = sys.modules["__main__"]
    if main.__spec__ and main.__spec__.name == "__main__":
        main.__spec__ = find_spec("raterseg.__main__")


def _key_values(texts: list[str]) -> dict[str, str]:
    if malformed := [text for text in texts if "=" not in text]:
        raise RatersegError(f"--option {malformed[0]} has no value. Write KEY=VALUE, such as ablation=diagonal.")
    return {key: value for key, _, value in (text.partition("=") for text in texts)}
