"""The commands that make or use a model."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import raterseg
from raterseg.cli import terminal
from raterseg.cli.arguments import (
    By,
    Coco,
    Data,
    Device,
    Exclude,
    InvertMasks,
    Output,
    Quiet,
    ResizeMasks,
    Seed,
    SkipBad,
    open_data,
)
from raterseg.errors import RatersegError, counted
from raterseg.io.output import check_output_folder
from raterseg.model.allocator import keep_freed_memory

if TYPE_CHECKING:
    from raterseg.evaluation.results import Evaluation


def train(
    data: Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="A new or empty folder for the model.")],
    method: Annotated[
        str | None, Option(help="tab, styleseg or mv-unet. By default tab if every mask is named, else styleseg.")
    ] = None,
    minutes: Annotated[float | None, Option(help="Budget: the time for the whole command.")] = None,
    steps: Annotated[int | None, Option(help="Budget: optimiser steps.")] = None,
    epochs: Annotated[int | None, Option(help="Budget: passes over the training images.")] = None,
    styles: Annotated[int | None, Option(help="How many styles to discover. By default 3.")] = None,
    ignore_raters: Annotated[bool, Option("--ignore-raters", help="Treat every mask as unnamed.")] = False,
    exclude_rater: Annotated[list[str] | None, Option(metavar="NAME", help="Leave a rater out. Repeatable.")] = None,
    exclude: Exclude = None,
    recipe: Annotated[str, Option(help="default, or paper for TAB's published sizes and schedule.")] = "default",
    option: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="A method's own setting, such as ablation=diagonal. Repeatable."),
    ] = None,
    size: Annotated[int | None, Option(help="The longer side of the network's input, a multiple of 32.")] = None,
    patches: Annotated[
        bool | None, Option("--patches/--no-patches", help="By default only where shrinking would destroy the masks.")
    ] = None,
    batch_size: Annotated[int | None, Option(help="Images per step. By default 8.")] = None,
    augment: Annotated[str | None, Option(help="full, none, or no-flips where left and right differ.")] = None,
    encoder: Annotated[str | None, Option(metavar="NAME", help="A timm model. By default resnet18.a1_in1k.")] = None,
    encoder_weights: Annotated[Path | None, Option(metavar="FILE", help="Its weights, instead of a download.")] = None,
    pretrained: Annotated[bool, Option(help="Start from ImageNet weights.")] = True,
    seed: Seed = 0,
    device: Device = "auto",
    skip_bad: SkipBad = False,
    invert_masks: InvertMasks = False,
    resize_masks: ResizeMasks = False,
    quiet: Quiet = False,
) -> None:
    """Learn the consensus, and each rater's way of drawing or the styles in the masks."""
    started = time.monotonic()
    check_output_folder(output)
    options = _key_values(option or [])
    dataset = open_data(data, skip_bad, invert_masks, resize_masks, quiet)
    keep_freed_memory()
    model = raterseg.train(
        dataset,
        output,
        method=method,
        minutes=minutes,
        steps=steps,
        epochs=epochs,
        styles=styles,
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
        device=device,
        verbose=not quiet,
        _started=started,
    )
    kept = next(entry for entry in reversed(model.history) if entry.kept)
    terminal.say(f"Saved the checkpoint of step {kept.step:,} of {model.history[-1].step:,} in {output}")


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="The folder that train wrote.")],
    images: Annotated[Path, Argument(metavar="IMAGES", help="An image, a folder of them, or a manifest.")],
    output: Output,
    only: Annotated[
        list[str] | None,
        Option("--as", metavar="NAME", help="Write only this: consensus, uncertainty or a variant. Repeatable."),
    ] = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Also write probabilities, as .npy.")] = False,
    samples: Annotated[int, Option(min=0, help="Also write this many plausible masks.")] = 0,
    coco: Coco = False,
    seed: Seed = 0,
    device: Device = "auto",
    quiet: Quiet = False,
) -> None:
    """Write the consensus, every rater's or style's mask, and the uncertainty."""
    check_output_folder(output)
    keep_freed_memory()
    loaded = raterseg.load_model(model, device=device)
    count = raterseg.predict_folder(
        loaded,
        images,
        output,
        only=only or (),
        probabilities=probabilities,
        samples=samples,
        seed=seed,
        coco=coco,
        verbose=not quiet,
    )
    terminal.say(f"Predicted {counted(count, 'image')}. {output / 'summary.csv'} lists the most doubtful first.")


def evaluate(
    paths: Annotated[
        list[Path], Argument(metavar="[MODEL] DATA", help="A model, unless --predictions is given, and a data set.")
    ],
    output: Output,
    predictions: Annotated[Path | None, Option(metavar="DIR", help="Score these masks in place of a model.")] = None,
    split: Annotated[
        str | None,
        Option(help="train, val, test or all. By default test, or all of a data set that the model never saw."),
    ] = None,
    by: By = None,
    samples: Annotated[int, Option(min=0, help="Also score this many of the model's samples, by GED.")] = 0,
    tolerance: Annotated[float | None, Option(help="For surface Dice, in px or mm. By default two pixels.")] = None,
    device: Device = "auto",
    skip_bad: SkipBad = False,
    invert_masks: InvertMasks = False,
    resize_masks: ResizeMasks = False,
    quiet: Quiet = False,
) -> None:
    """Score a model, or another tool's masks, against every rater."""
    if len(paths) != (1 if predictions else 2):
        raise RatersegError("Give MODEL and DATA, or DATA alone with --predictions DIR.")
    if predictions and samples:
        raise RatersegError("--samples draws from a model, so it cannot go with --predictions. Drop it.")
    check_output_folder(output)
    dataset = open_data(paths[-1], skip_bad, invert_masks, resize_masks, quiet)
    if predictions:
        result = raterseg.evaluate_predictions(
            predictions, dataset, split=split, by=by or (), tolerance=tolerance, verbose=not quiet
        )
    else:
        keep_freed_memory()
        model = raterseg.load_model(paths[0], device=device)
        result = raterseg.evaluate(
            model, dataset, split=split, by=by or (), samples=samples, tolerance=tolerance, verbose=not quiet
        )
    page = raterseg.write_report(result, output)
    show_evaluation(result)
    terminal.say(f"\nReport: {page}")


def show_evaluation(result: "Evaluation") -> None:
    from raterseg.report import evaluation_tables as tables

    terminal.show_results(tables.headline(result), tables.findings(result), tables.tables(result))


def _key_values(texts: list[str]) -> dict[str, str]:
    if malformed := [text for text in texts if "=" not in text]:
        raise RatersegError(f"--option {malformed[0]} has no value. Write KEY=VALUE, such as ablation=diagonal.")
    return {key: value for key, _, value in (text.partition("=") for text in texts)}
