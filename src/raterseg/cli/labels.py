"""The commands that need no model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import raterseg
from raterseg.cli import terminal
from raterseg.cli.arguments import (
    By,
    Coco,
    Data,
    Exclude,
    InvertMasks,
    Output,
    Quiet,
    ResizeMasks,
    Resume,
    SkipBad,
    open_data,
)
from raterseg.io.output import check_output_folder


def scan(
    paths: Annotated[
        list[Path],
        Argument(metavar="FOLDER", help="A folder, or the exports of annotation tools, such as one per rater."),
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the manifest to this new .csv file.")
    ] = None,
    pattern: Annotated[
        list[str] | None, Option(help="The masks' paths, such as 'labels/{rater}/{case}.png'. Repeatable.")
    ] = None,
    images: Annotated[
        str | None, Option(help="With --pattern, the images' pattern. With exports, the folder of the images.")
    ] = None,
    skip_unmarked: Annotated[
        bool, Option("--skip-unmarked", help="In an export, take an image without marks as not annotated.")
    ] = False,
    skip_bad: SkipBad = False,
    invert_masks: InvertMasks = False,
    resize_masks: ResizeMasks = False,
    quiet: Quiet = False,
) -> None:
    """Show how a folder is understood, and write that as a manifest which you can edit."""
    from raterseg.data.scan import accept, describe, read_layout

    layout = read_layout(paths, output, pattern or (), images, skip_unmarked)
    for line in describe(layout):
        terminal.say(line)
    result = accept(layout, output, skip_bad, invert_masks, resize_masks, not quiet)
    terminal.say(f"Checked: {result.data!r}")
    terminal.say(f"Manifest: {output}" if output else "To save this as a manifest, add -o manifest.csv.")


def audit(
    data: Data,
    output: Output,
    by: By = None,
    reference: Annotated[str | None, Option(metavar="NAME", help="Score everyone against this trusted rater.")] = None,
    skip_bad: SkipBad = False,
    invert_masks: InvertMasks = False,
    resize_masks: ResizeMasks = False,
    quiet: Quiet = False,
) -> None:
    """Show how much the raters agree, who is off and how, and which masks to redo."""
    check_output_folder(output)
    dataset = open_data(data, skip_bad, invert_masks, resize_masks, quiet)
    result = raterseg.audit_dataset(dataset, by=by or (), reference=reference, verbose=not quiet)
    page = raterseg.write_report(result, output)
    terminal.show_audit(result)
    terminal.say(f"\nReport: {page}")


def fuse(
    data: Data,
    output: Output,
    method: Annotated[str, Option(help="majority, mean, union, intersection, staple or staple-pooled.")] = "majority",
    exclude: Exclude = None,
    coco: Coco = False,
    resume: Resume = False,
    skip_bad: SkipBad = False,
    invert_masks: InvertMasks = False,
    resize_masks: ResizeMasks = False,
    quiet: Quiet = False,
) -> None:
    """Merge each image's masks into one."""
    from raterseg.data.load import open_dataset

    dataset = open_dataset(data, "skip" if skip_bad else "defer", invert_masks, resize_masks, not quiet)
    manifest = raterseg.fuse(
        dataset, output, method=method, exclude=exclude, coco=coco, resume=resume, verbose=not quiet
    )
    terminal.say(f"Fused by {method}. Manifest: {manifest}")
