"""`raterseg scan`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from raterseg.cli import arguments as arg
from raterseg.cli import terminal
from raterseg.core.errors import RatersegError


def scan(
    paths: Annotated[
        list[Path],
        Argument(metavar="DATA", help="A folder, a manifest, or annotation tools' exports, such as one per rater."),
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the manifest to this new .csv file.")
    ] = None,
    preview: Annotated[
        Path | None, Option(metavar="FILE", help="Draw a few images with their masks into this new .png file.")
    ] = None,
    pattern: Annotated[
        list[str] | None, Option(help="The masks' paths, such as 'labels/{rater}/{case}.png'. Repeatable.")
    ] = None,
    images: Annotated[
        str | None, Option(help="With --pattern, the images' pattern. With exports, their folder. Or 'none'.")
    ] = None,
    verbose: Annotated[
        bool, Option("--verbose", "-v", help="List every name, and every file that is not used.")
    ] = False,
    skip_unmarked: Annotated[
        bool, arg.Reading("--skip-unmarked", help="In an export, take an image without marks as not annotated.")
    ] = False,
    skip_bad: arg.SkipBad = False,
    invert_masks: arg.InvertMasks = False,
    resize_masks: arg.ResizeMasks = False,
    quiet: arg.Quiet = False,
) -> None:
    """Show which images, raters and structures a folder holds, and save that as a manifest.

    raterseg scan study --preview study.png
    raterseg scan study --pattern 'labels/{rater}/{case}.png' -o study/manifest.csv
    raterseg scan ann.json bob.xml --images photos -o manifest.csv
    """
    from raterseg.data.manifest import find_manifest
    from raterseg.discovery.scan import accept, describe, read_layout

    if preview and (preview.exists() or preview.suffix.lower() != ".png"):
        raise RatersegError(
            f"{preview}: the preview must be a new .png file. Choose another name, or move the old one."
        )
    try:
        layout, was_asked = read_layout(paths, output, pattern or (), images, skip_unmarked), False
    except RatersegError as error:
        layout, was_asked = arg.answered(error, quiet, skip_unmarked), True
    lines = describe(layout, verbose)
    rival = paths[0].is_dir() and find_manifest(layout.root)
    if rival and rival not in layout.tables:
        lines.append(f"The other commands read {rival.name} instead. To check that reading, scan that file.")
    try:
        result = accept(layout, output, skip_bad, invert_masks, resize_masks, not quiet)
    except RatersegError:
        terminal.conclude(lines)
        raise
    if preview:
        from raterseg.report.contact_sheet import write_contact_sheet

        write_contact_sheet(preview, result.data, result.unplaced)
    files = [f"{name}: {path}" for name, path in (("Manifest", output), ("Preview", preview)) if path]
    needs_saving = any((was_asked, paths[1:], pattern, images, skip_unmarked, invert_masks, resize_masks, skip_bad))
    if not output and needs_saving:
        files.append("For the other commands to read it so, save it with -o manifest.csv.")
    data = output or (None if needs_saving else paths[0])
    command = ["audit", data, "-o", "audit"] if result.data.most_masks > 1 else ["train", data, "-o", "model"]
    can_go_on = data and (result.data.most_masks > 1 or result.data.has_images)
    terminal.conclude([*lines, f"Checked: {result.data!r}"], "\n".join(files), command if can_go_on else ())
    if was_asked and not output:
        arg.offer_to_save(layout, result.data, invert_masks, resize_masks)
