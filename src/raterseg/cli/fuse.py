"""`raterseg fuse`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import raterseg
from raterseg.cli import terminal
from raterseg.cli.arguments import Coco, Data, Exclude, InvertMasks, Output, Quiet, ResizeMasks, Resume, SkipBad


def fuse(
    data: Data,
    output: Output,
    method: Annotated[
        str | None, Option(help="midway (the default), majority, mean, union, intersection, staple or staple-pooled.")
    ] = None,
    exclude: Exclude = None,
    exclude_raters: Annotated[
        list[str] | None, Option("--exclude-rater", metavar="NAME", help="Leave a rater out. Repeatable.")
    ] = None,
    decisions: Annotated[
        Path | None, Option(metavar="DIR", help="Apply what was decided in this folder of `raterseg review`.")
    ] = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Take raters' habits out, and add this model's opinion.")
    ] = None,
    format: Annotated[
        str | None, Option(help="rtstruct, dicom-seg or seg.nrrd: one file per image, with named structures.")
    ] = None,
    coco: Coco = False,
    with_images: Annotated[
        bool, Option("--with-images", help="Write the images and a data card too, so that the folder stands alone.")
    ] = False,
    resume: Resume = False,
    skip_bad: SkipBad = False,
    invert_masks: InvertMasks = False,
    resize_masks: ResizeMasks = False,
    quiet: Quiet = False,
) -> None:
    """Merge each image's masks into one."""
    from raterseg.discovery.load import open_dataset
    from raterseg.fusion.fuse import default_method

    method = method or default_method(output, resume)
    dataset = open_dataset(data, "skip" if skip_bad else "defer", invert_masks, resize_masks, not quiet)
    manifest = raterseg.fuse(
        dataset,
        output,
        method=method,
        exclude=exclude,
        exclude_raters=exclude_raters or (),
        decisions=decisions,
        model=model,
        format=format,
        coco=coco,
        with_images=with_images,
        resume=resume,
        verbose=not quiet,
    )
    terminal.say(f"Fused by {method}. Manifest: {manifest}")
