"""`raterseg audit`."""

import time
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import raterseg
from raterseg.cli import terminal
from raterseg.cli.arguments import (
    By,
    Data,
    Device,
    InvertMasks,
    Output,
    Quiet,
    ResizeMasks,
    SkipBad,
    as_option,
    open_data,
)
from raterseg.inference.allocator import keep_freed_memory
from raterseg.model.settings import LEARNING, takes
from raterseg.storage.output import check_output_folder


@takes(LEARNING, as_option)
def audit(
    data: Data,
    output: Output,
    *,
    by: By = None,
    reference: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Score everyone against this trusted rater (repeatable), or against consensus."),
    ] = None,
    exclude_raters: Annotated[
        list[str] | None, Option("--exclude-rater", metavar="NAME", help="Leave a rater out. Repeatable.")
    ] = None,
    tolerance: Annotated[
        float | None, Option(help="For surface Dice and the added path length, in px or mm. By default two pixels.")
    ] = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Also judge the masks by this model.")
    ] = None,
    learn: Annotated[
        bool, Option("--learn", help="Also judge them by models that are trained for it, in 5 minutes by default.")
    ] = False,
    device: Device = "auto",
    skip_bad: SkipBad = False,
    invert_masks: InvertMasks = False,
    resize_masks: ResizeMasks = False,
    quiet: Quiet = False,
    **asked: Any,
) -> None:
    """Show how much the raters agree, who is off and how, and which masks to redo."""
    started = time.monotonic()
    from raterseg.labelling.audit import checked_settings

    check_output_folder(output)
    checked_settings(learn, model is not None, asked)  # so that a slip shows before the data is read
    dataset = open_data(data, skip_bad, invert_masks, resize_masks, quiet).without_raters(exclude_raters or ())
    if learn or model:
        keep_freed_memory()
    asked |= {"model": model, "learn": learn, "device": device, "_started": started}
    result = raterseg.audit_dataset(
        dataset, by=by or (), reference=reference, tolerance=tolerance, verbose=not quiet, **asked
    )
    page = raterseg.write_report(result, output)
    terminal.show_audit(result)
    terminal.say(f"\nReport: {page}")
