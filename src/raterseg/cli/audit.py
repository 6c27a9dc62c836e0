"""`raterseg audit`."""

import time
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import raterseg
from raterseg.cli import arguments as arg
from raterseg.cli import terminal
from raterseg.inference.allocator import keep_freed_memory
from raterseg.model.settings import LEARNING, takes
from raterseg.storage.output import check_output_folder


@takes(LEARNING, arg.as_option)
def audit(
    data: arg.Data,
    output: arg.Output,
    *,
    by: arg.By = None,
    reference: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Score everyone against this trusted rater (repeatable), or against consensus."),
    ] = None,
    exclude_raters: Annotated[
        list[str] | None, Option("--exclude-rater", metavar="NAME", help="Leave a rater out. Repeatable.")
    ] = None,
    tolerance: Annotated[
        float | None, arg.Rare(help="For surface Dice and the added path length, in px or mm. By default two pixels.")
    ] = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Also check the masks against this model.")
    ] = None,
    learn: Annotated[
        bool, Option("--learn", help="Also check them against models that are trained for it, in 5 minutes by default.")
    ] = False,
    device: arg.Device = "auto",
    skip_bad: arg.SkipBad = False,
    invert_masks: arg.InvertMasks = False,
    resize_masks: arg.ResizeMasks = False,
    quiet: arg.Quiet = False,
    verbose: arg.Verbose = False,
    **asked: Any,
) -> None:
    """Show how much the raters agree, who is off and how, and which masks to redo.

    raterseg audit study -o audit
    raterseg audit study -o audit --reference ann --exclude-rater bob
    raterseg audit study -o audit --learn --minutes 10
    """
    started = time.monotonic()
    from raterseg.labelling.audit import checked_settings
    from raterseg.report.audit import tables

    check_output_folder(output)
    checked_settings(learn, model is not None, asked)  # so that a slip shows before the data is read
    dataset = arg.open_data(data, skip_bad, invert_masks, resize_masks, quiet)
    if learn or model:
        keep_freed_memory()
    asked |= {
        "exclude_raters": exclude_raters or (),
        "model": model,
        "learn": learn,
        "device": device,
        "_started": started,
    }
    result = raterseg.audit_dataset(
        dataset, by=by or (), reference=reference, tolerance=tolerance, verbose=not quiet, **asked
    )
    page = raterseg.write_report(result, output)
    findings = tables.verdict(result) + tables.further_findings(result) * verbose
    answer = [tables.headline(result), "", *(f"- {text}" for text in findings), "", tables.key(result)]
    step = ["review", data, "--audit", output] if result.suspicious else ["fuse", data, "-o", "fused"]
    flags = {"--skip-bad": skip_bad, "--invert-masks": invert_masks, "--resize-masks": resize_masks}
    step += [flag for flag, is_given in flags.items() if is_given]
    terminal.conclude(answer, f"Report: {page}", step, tables.tables(result) if verbose else ())
