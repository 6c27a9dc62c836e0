"""The commands that make a model."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

import raterseg
from raterseg.cli import arguments as arg
from raterseg.cli import terminal
from raterseg.errors import RatersegError
from raterseg.io.output import check_output_folder
from raterseg.model.allocator import keep_freed_memory
from raterseg.processes import find_processes

NewModel = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="A new or empty folder for the model.")]
_METHODS = (
    "prism (the default). With raters' names: tab, multi-net, mh-unet, mr-net, cm-net, padl, avap. Without: "
    "styleseg, mhp, thresholds, mv-unet, naive, less-is-more, rand-annot-id, d-lema, ssn."
)


def train(
    data: arg.Data,
    output: NewModel,
    method: Annotated[str | None, Option(help=_METHODS)] = None,
    minutes: Annotated[float | None, Option(help="Budget: the time for the whole command.")] = None,
    steps: Annotated[int | None, Option(help="Budget: optimiser steps, per member of an ensemble.")] = None,
    epochs: arg.Epochs = None,
    styles: Annotated[
        str | None, Option(metavar="N|auto", help="How many styles to discover. By default auto for prism, else 3.")
    ] = None,
    ignore_raters: arg.IgnoreRaters = False,
    exclude_rater: Annotated[list[str] | None, Option(metavar="NAME", help="Leave a rater out. Repeatable.")] = None,
    exclude: arg.Exclude = None,
    recipe: Annotated[str, Option(help="default, or paper for TAB's published sizes and schedule.")] = "default",
    option: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="A method's own setting, such as ablation=diagonal. Repeatable."),
    ] = None,
    size: arg.Size = None,
    patches: arg.Patches = None,
    batch_size: arg.BatchSize = None,
    augment: arg.Augment = None,
    encoder: arg.Encoder = None,
    encoder_weights: arg.EncoderWeights = None,
    pretrained: arg.Pretrained = True,
    seed: arg.Seed = 0,
    resume: arg.Resume = False,
    device: arg.Device = "auto",
    devices: Annotated[int | None, Option(min=1, help="GPUs, or CPU processes, on each machine.")] = None,
    nodes: Annotated[int | None, Option(min=1, help="Machines. torchrun and srun say both themselves.")] = None,
    skip_bad: arg.SkipBad = False,
    invert_masks: arg.InvertMasks = False,
    resize_masks: arg.ResizeMasks = False,
    quiet: arg.Quiet = False,
) -> None:
    """Learn the consensus, and each rater's way of drawing or the styles in the masks."""
    started = time.monotonic()
    from raterseg.training.resuming import check_free
    from raterseg.training.settings import parse_styles

    if not resume:
        check_free(output)
    if not (leads := find_processes(devices, nodes).leads):
        terminal.hide_warnings()
    options = _key_values(option or [])
    dataset = arg.open_data(data, skip_bad, invert_masks, resize_masks, quiet or not leads)
    keep_freed_memory()
    model = raterseg.train(
        dataset,
        output,
        method=method,
        minutes=minutes,
        steps=steps,
        epochs=epochs,
        styles=parse_styles(styles),
        ignore_raters=ignore_raters,
        exclude_raters=exclude_rater or (),
        exclude=exclude,
        recipe=recipe,
        options=options,
        size=size,
        patches=patches,
        batch_size=batch_size,
        augment=augment,
        encoder=encoder,
        encoder_weights=encoder_weights,
        pretrained=pretrained,
        seed=seed,
        resume=resume,
        device=device,
        devices=devices,
        nodes=nodes,
        verbose=not quiet,
        _started=started,
    )
    if leads:
        if description := model.describe():
            terminal.say(description)
        steps_kept = [entry.step for entry in model.history if entry.kept]
        which = f"checkpoint of step {steps_kept[-1]:,} of {model.history[-1].step:,}" if steps_kept else "model"
        terminal.say(f"Saved the {which} in {output}")


def personalize(
    model: arg.ModelFolder,
    data: arg.Data,
    name: Annotated[str, Option("--name", metavar="NAME", help="What to call the new style.")],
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
    """Add a style that draws like a few masks. All other outputs stay as they are."""
    check_output_folder(output)
    dataset = arg.open_data(data, skip_bad, invert_masks, resize_masks, quiet)
    keep_freed_memory()
    loaded = raterseg.load_model(model, device=device)
    result = raterseg.personalize(loaded, dataset, output, name=name, rater=rater, masks=masks)
    same_as = result.card.personal[-1].same_as
    terminal.say(f"The closest variant is {same_as}." if same_as else "Fitted a new style.")
    for habit in result.card.habits[len(loaded.card.habits) :]:
        terminal.say(f"  {habit.structure}, against the consensus: {habit}")
    terminal.say(f"Saved in {output}. Predict with --as {name}")


def describe(model: arg.ModelFolder) -> None:
    """Say how each of a model's raters and styles draws, and which draw alike."""
    loaded = raterseg.load_model(model, device="cpu")
    terminal.say(f"{loaded!r}\n{loaded.describe()}".rstrip())


def _key_values(texts: list[str]) -> dict[str, str]:
    if malformed := [text for text in texts if "=" not in text]:
        raise RatersegError(f"--option {malformed[0]} has no value. Write KEY=VALUE, such as ablation=diagonal.")
    return {key: value for key, _, value in (text.partition("=") for text in texts)}
