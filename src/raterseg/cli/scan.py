"""`raterseg scan`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from raterseg.cli import terminal
from raterseg.cli.arguments import InvertMasks, Quiet, ResizeMasks, SkipBad, answered, offer_to_save
from raterseg.core.errors import RatersegError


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
    preview: Annotated[
        Path | None, Option(metavar="FILE", help="Draw a few images with their masks into this new .png file.")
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

    if preview and (preview.exists() or preview.suffix.lower() != ".png"):
        raise RatersegError(
            f"{preview}: the preview must be a new .png file. Choose another name, or move the old one."
        )
    try:
        layout, was_asked = read_layout(paths, output, pattern or (), images, skip_unmarked), False
    except RatersegError as error:
        layout, was_asked = answered(error, quiet, skip_unmarked), True
    for line in describe(layout):
        terminal.say(line)
    result = accept(layout, output, skip_bad, invert_masks, resize_masks, not quiet)
    terminal.say(f"Checked: {result.data!r}")
    if preview:
        from raterseg.report.contact_sheet import write_contact_sheet

        write_contact_sheet(preview, result.data, result.unplaced)
        terminal.say(f"Preview: {preview}")
    if was_asked and not output:
        offer_to_save(layout, result.data, invert_masks, resize_masks)
    else:
        terminal.say(f"Manifest: {output}" if output else "To save this as a manifest, add -o manifest.csv.")
