"""`raterseg compare` and `raterseg splits`."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import raterseg
from raterseg.cli import arguments as arg
from raterseg.cli import terminal
from raterseg.cli.evaluate import label_values
from raterseg.core.errors import RatersegError, counted, listed
from raterseg.inference.allocator import keep_freed_memory
from raterseg.model.settings import SHARED, takes

if TYPE_CHECKING:
    from raterseg.comparison.results import Comparison

Folds = Annotated[int | None, Option(metavar="N", help="Cross-validate on the images outside the test split.")]
CrossValidate = Annotated[int | None, Option(metavar="FOLDS", help="Cross-validate on all images, for a small set.")]


@takes(SHARED, arg.as_option)
def compare(
    data: arg.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="A new folder, or one to go on in.")],
    methods: Annotated[
        list[str] | None,
        Option(
            metavar="LIST",
            help="The methods to train, such as prism,tab,tab:ablation=diagonal,styleseg:styles=2. Repeatable.",
        ),
    ] = None,
    predictions: Annotated[
        list[str] | None,
        Option(metavar="NAME=FOLDER", help="A row for another tool's masks. Repeatable; a name again adds a seed."),
    ] = None,
    labels: Annotated[
        list[str] | None,
        arg.Rare(metavar="NAME:STRUCTURE=VALUES", help="A structure's values in that row's masks. Repeatable."),
    ] = None,
    seeds: Annotated[int, Option(min=1, metavar="N", help="Runs per method, or per fold.")] = 1,
    folds: Folds = None,
    styles: Annotated[
        str | None,
        arg.Rare(metavar="LIST", help="Such as 2,3,4: a row for each, for the methods that discover styles."),
    ] = None,
    reference: Annotated[
        str | None, arg.Rare(metavar="METHOD", help="The method that differences are taken from. By default the first.")
    ] = None,
    test_on: Annotated[
        list[Path] | None, arg.Rare(metavar="DATA", help="Also score on this data set. Repeatable.")
    ] = None,
    by: arg.By = None,
    samples: arg.ScoredSamples = 0,
    steps: Annotated[int | None, Option(help="Optimiser steps, per member of an ensemble. By default 500.")] = None,
    minutes: Annotated[float | None, Option(help="The time for each run, in place of equal steps.")] = None,
    *,
    cross_validate: CrossValidate = None,
    device: arg.Device = "auto",
    skip_bad: arg.SkipBad = False,
    invert_masks: arg.InvertMasks = False,
    resize_masks: arg.ResizeMasks = False,
    verbose: arg.Verbose = False,
    quiet: arg.Quiet = False,
    **asked: Any,
) -> None:
    """Train several methods alike, and say which is best. Run it again to resume, or to add methods.

    raterseg compare study -o comparison --methods prism,tab,mv-unet --seeds 3
    raterseg compare study -o comparison --methods prism --predictions nnunet=nnunet-masks
    """
    from raterseg.report.comparison.findings import findings, headline, verdict
    from raterseg.report.comparison.tables import ranking_table, tables

    folders = _by_row(predictions, "=", "--predictions", "nnunet=masks/")
    values = _by_row(labels, ":", "--labels", "nnunet:disc=1,2")
    dataset, *others = (
        arg.open_data(path, skip_bad, invert_masks, resize_masks, quiet) for path in (data, *(test_on or ()))
    )
    keep_freed_memory()
    result = raterseg.compare(
        dataset,
        output,
        methods=methods or (),
        predictions={name: [Path(text).expanduser() for text in texts] for name, texts in folders.items()},
        labels={name: label_values(texts) for name, texts in values.items()},
        seeds=seeds,
        folds=folds,
        cross_validate=cross_validate,
        styles=[part.strip() for part in (styles or "").split(",") if part.strip()],
        reference=reference,
        test_on=others,
        by=by or (),
        samples=samples,
        steps=steps,
        minutes=minutes,
        device=device,
        verbose=not quiet,
        **asked,
    )
    page = raterseg.write_report(result, output)
    further = [f"- {finding}" for finding in findings(result)] + [""] if verbose else []
    answer, shown = [*further, headline(result), "", *verdict(result)], tables(result) if verbose else []
    terminal.conclude(
        answer, f"Report: {page}", _next_step(result, data, output, folders), [*shown, *ranking_table(result)]
    )
    if result.failures:
        causes = [f"{run}: {cause}" for run, cause in result.failures.items()]
        raise listed("Some runs failed. The report has the others.", causes, "The same command tries them again.")


def splits(
    data: arg.Data,
    output: arg.Output,
    folds: Folds = None,
    cross_validate: CrossValidate = None,
    nnunet: Annotated[
        bool, Option("--nnunet", help="Also write the images and labels as an nnU-Net data set.")
    ] = False,
    fusion: Annotated[
        str | None,
        arg.Rare(metavar="RULE", help="The rule of fuse that makes nnU-Net's labels. By default fuse's own."),
    ] = None,
    skip_bad: arg.SkipBad = False,
    invert_masks: arg.InvertMasks = False,
    resize_masks: arg.ResizeMasks = False,
    quiet: arg.Quiet = False,
) -> None:
    """Write the splits or folds that compare uses, to train another tool on the same images.

    raterseg splits study -o splits
    raterseg splits study -o nnUNet_raw/Dataset501_Study --nnunet --folds 5
    """
    from raterseg.fusion.rules import DEFAULT_METHOD
    from raterseg.storage.tables import read_table

    fusion = fusion or DEFAULT_METHOD
    dataset = arg.open_data(data, skip_bad, invert_masks, resize_masks, quiet)
    path = raterseg.export_splits(
        dataset, output, folds=folds, cross_validate=cross_validate, nnunet=nnunet, fusion=fusion, verbose=not quiet
    )
    table = read_table(path, lambda header: "split" in header, "a split")
    sizes = Counter(cells[table.header.index("split")] for _, cells in table.rows)
    answer = [
        f"{counted(len(dataset), 'image')}: {', '.join(f'{size:,} {name}' for name, size in sizes.most_common())}."
    ]
    again: list[object] = (
        ["--folds", folds] if folds else ["--cross-validate", cross_validate] if cross_validate else []
    )
    if not nnunet:
        answer.append(
            f"Train the other tool on the train images{' of each fold' * bool(again)}, and let it predict the "
            f"{'held-out' if again else 'test'} ones."
        )
    elif count := folds or cross_validate:
        answer.append(f"Train nnU-Net's folds 0 to {count - 1} with --npz.")
    else:
        answer.append("Train nnU-Net's fold 0, and predict imagesTs with --save_probabilities.")
    row = f"{'nnunet' if nnunet else 'other'}=MASKS"
    terminal.conclude(
        answer,
        f"Splits: {path}" + f"\nnnU-Net data set: {output}" * nnunet,
        ["compare", data, "-o", "comparison", "--methods", "prism", "--predictions", row, *again],
    )


def _next_step(result: "Comparison", data: Path, output: Path, folders: dict[str, list[str]]) -> list[object]:
    from raterseg.report.comparison.findings import ENOUGH_SEEDS, trained_once

    if len(result.methods) > 1 and trained_once(result):
        return [*sys.argv[1:], "--seeds", ENOUGH_SEEDS]
    best = next(iter(result.ranking.means if result.ranking else result.methods))
    if model := result.methods[best].model:
        return ["predict", output / model, "IMAGES", "-o", "masks"]
    return ["evaluate", data, "--predictions", folders[best][0], "-o", "scores"]


def _by_row(texts: list[str] | None, separator: str, flag: str, example: str) -> dict[str, list[str]]:
    rows: dict[str, list[str]] = {}
    for text in texts or ():
        name, _, rest = text.partition(separator)
        if not (name.strip() and rest):
            raise RatersegError(f"{flag} is '{text}'. Start it with the row's name, as in {flag} {example}")
        rows.setdefault(name.strip(), []).append(rest)
    return rows
