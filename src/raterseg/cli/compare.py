"""`compare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import raterseg
from raterseg.cli import arguments as arg
from raterseg.cli import terminal
from raterseg.errors import listed
from raterseg.model.allocator import keep_freed_memory
from raterseg.settings import SHARED, takes


@takes(SHARED, arg.as_option)
def compare(
    data: arg.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="A new folder, or one to go on in.")],
    methods: Annotated[
        list[str], Option(metavar="LIST", help="Such as prism,tab,tab:ablation=diagonal,styleseg:styles=2. Repeatable.")
    ],
    seeds: Annotated[int, Option(min=1, help="Runs per method, or per fold.")] = 1,
    folds: Annotated[int | None, Option(help="Cross-validate on the images outside the test split.")] = None,
    styles: Annotated[
        str | None, Option(metavar="LIST", help="Such as 2,3,4: a row for each, for the methods that discover styles.")
    ] = None,
    reference: Annotated[
        str | None, Option(metavar="METHOD", help="For the differences. By default the first.")
    ] = None,
    test_on: Annotated[
        list[Path] | None, Option(metavar="DATA", help="Also score on this data set. Repeatable.")
    ] = None,
    by: arg.By = None,
    samples: arg.ScoredSamples = 0,
    steps: Annotated[int | None, Option(help="Optimiser steps, per member of an ensemble. By default 500.")] = None,
    *,
    device: arg.Device = "auto",
    skip_bad: arg.SkipBad = False,
    invert_masks: arg.InvertMasks = False,
    resize_masks: arg.ResizeMasks = False,
    quiet: arg.Quiet = False,
    **asked: Any,
) -> None:
    """Train several methods alike, and tabulate their scores. Run it again to go on, or to add methods."""
    from raterseg.report import comparison_tables as tables

    dataset, *others = (
        arg.open_data(path, skip_bad, invert_masks, resize_masks, quiet) for path in (data, *(test_on or ()))
    )
    keep_freed_memory()
    result = raterseg.compare(
        dataset,
        output,
        methods=methods,
        seeds=seeds,
        folds=folds,
        styles=[part.strip() for part in (styles or "").split(",") if part.strip()],
        reference=reference,
        test_on=others,
        by=by or (),
        samples=samples,
        steps=steps,
        device=device,
        verbose=not quiet,
        **asked,
    )
    page = raterseg.write_report(result, output)
    terminal.show_results(tables.headline(result), tables.findings(result), tables.tables(result, in_full=False))
    terminal.say(f"\nReport, with the paired differences: {page}")
    if result.failures:
        causes = [f"{run}: {cause}" for run, cause in result.failures.items()]
        raise listed("Some runs failed. The report has the others.", causes, "The same command tries them again.")
