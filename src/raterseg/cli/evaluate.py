"""`raterseg evaluate`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import raterseg
from raterseg.cli import arguments as arg
from raterseg.cli import terminal
from raterseg.core.errors import RatersegError
from raterseg.core.names import shown_path
from raterseg.inference.allocator import keep_freed_memory
from raterseg.storage.output import check_output_folder


def evaluate(
    paths: Annotated[
        list[Path], Argument(metavar="[MODEL] DATA", help="A model, unless --predictions is given, and a data set.")
    ],
    output: arg.Output,
    predictions: Annotated[
        Path | None, Option(metavar="DIR", help="Score these masks, and their probabilities, in place of a model.")
    ] = None,
    partial: Annotated[
        bool, Option("--partial", help="Score only the images that have a prediction, and say how many.")
    ] = False,
    labels: Annotated[
        list[str] | None,
        Option(
            metavar="STRUCTURE=VALUES", help="A structure's values in the predictions, such as disc=1,2. Repeatable."
        ),
    ] = None,
    split: Annotated[
        str | None,
        Option(help="train, val, test or all. By default test, or all of a data set that the model never saw."),
    ] = None,
    by: arg.By = None,
    samples: arg.ScoredSamples = 0,
    spread: arg.Spread = 1.0,
    tolerance: Annotated[float | None, arg.Rare(help="For surface Dice, in px or mm. By default two pixels.")] = None,
    device: arg.Device = "auto",
    skip_bad: arg.SkipBad = False,
    invert_masks: arg.InvertMasks = False,
    resize_masks: arg.ResizeMasks = False,
    verbose: arg.Verbose = False,
    quiet: arg.Quiet = False,
) -> None:
    """Score a model, or another tool's masks, against every rater.

    raterseg evaluate model study -o evaluation
    raterseg evaluate study --predictions nnunet-masks -o evaluation
    """
    from raterseg.report.evaluation.findings import findings, headline, verdict
    from raterseg.report.evaluation.tables import tables

    if len(paths) != (1 if predictions else 2):
        raise RatersegError("Give MODEL and DATA, or DATA alone with --predictions DIR.")
    if predictions and (samples or spread != 1):
        raise RatersegError("--samples and --spread need a model, so they cannot go with --predictions. Drop them.")
    if (labels or partial) and not predictions:
        raise RatersegError("--labels and --partial describe the masks of --predictions, not a model. Drop them.")
    values = label_values(labels or ())
    check_output_folder(output)
    dataset = arg.open_data(paths[-1], skip_bad, invert_masks, resize_masks, quiet)
    if predictions:
        result = raterseg.evaluate_predictions(
            predictions,
            dataset,
            split=split,
            by=by or (),
            tolerance=tolerance,
            labels=values,
            partial=partial,
            verbose=not quiet,
        )
    else:
        keep_freed_memory()
        model = raterseg.load_model(paths[0], device=device).with_spread(spread)
        result = raterseg.evaluate(
            model, dataset, split=split, by=by or (), samples=samples, tolerance=tolerance, verbose=not quiet
        )
        result = replace(result, model_folder=shown_path(paths[0]))
    page = raterseg.write_report(result, output)
    is_behind = any(
        scores.rater_range and scores.rater_range.verdict == "below" for scores in result.structures.values()
    )
    next_step: list[object]
    if predictions:  # the worst cases are often wrong masks
        next_step = ["audit", paths[-1], "-o", "audit"]
    elif is_behind:
        next_step = ["train", paths[-1], "-o", "model-2", "--minutes", 30]
    else:
        next_step = ["predict", paths[0], "IMAGES", "-o", "masks"]
    further = [f"- {finding}" for finding in findings(result)] + [""] if verbose else []
    answer = [*further, headline(result), "", *verdict(result)]
    terminal.conclude(answer, f"Report: {page}", next_step, tables(result) if verbose else ())


def label_values(texts: Iterable[str]) -> dict[str, str]:
    """What `--labels` gave, by structure. One that is named twice has the values of both."""
    values: dict[str, list[str]] = {}
    for text in texts:
        structure, _, given = text.rpartition("=")
        if not structure.strip():
            raise RatersegError(f"--labels is '{text}'. Give a structure and its values, as in disc=1,2.")
        values.setdefault(structure.strip(), []).append(given)
    return {structure: ",".join(given) for structure, given in values.items()}
