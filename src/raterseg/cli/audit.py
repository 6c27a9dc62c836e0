"""`raterseg audit`."""

from typing import Annotated

from typer import Option

import raterseg
from raterseg.cli import terminal
from raterseg.cli.arguments import By, Data, InvertMasks, Output, Quiet, ResizeMasks, SkipBad, open_data
from raterseg.io.output import check_output_folder


def audit(
    data: Data,
    output: Output,
    by: By = None,
    reference: Annotated[str | None, Option(metavar="NAME", help="Score everyone against this trusted rater.")] = None,
    tolerance: Annotated[
        float | None, Option(help="For surface Dice and the added path length, in px or mm. By default two pixels.")
    ] = None,
    skip_bad: SkipBad = False,
    invert_masks: InvertMasks = False,
    resize_masks: ResizeMasks = False,
    quiet: Quiet = False,
) -> None:
    """Show how much the raters agree, who is off and how, and which masks to redo."""
    check_output_folder(output)
    dataset = open_data(data, skip_bad, invert_masks, resize_masks, quiet)
    result = raterseg.audit_dataset(dataset, by=by or (), reference=reference, tolerance=tolerance, verbose=not quiet)
    page = raterseg.write_report(result, output)
    terminal.show_audit(result)
    terminal.say(f"\nReport: {page}")
