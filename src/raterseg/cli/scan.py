"""`raterseg scan`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from raterseg.cli import terminal
from raterseg.cli.arguments import InvertMasks, Quiet, ResizeMasks, SkipBad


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
    from raterseg.discovery.scan import accept, describe, read_layout

    layout = read_layout(paths, output, pattern or (), images, skip_unmarked)
    for line in describe(layout):
        terminal.say(line)
    result = accept(layout, output, skip_bad, invert_masks, resize_masks, not quiet)
    terminal.say(f"Checked: {result.data!r}")
    terminal.say(f"Manifest: {output}" if output else "To save this as a manifest, add -o manifest.csv.")
