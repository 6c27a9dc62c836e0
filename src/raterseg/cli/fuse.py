"""`raterseg fuse`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import raterseg
from raterseg.cli import arguments as arg
from raterseg.cli import terminal
from raterseg.core.errors import counted

if TYPE_CHECKING:
    from raterseg.report.table import Table

_Method = Annotated[
    str | None,
    Option(metavar="RULE", help="midway (the default), majority, mean, union, intersection, staple or staple-pooled."),
]


def fuse(
    data: arg.Data,
    output: arg.Output,
    method: _Method = None,
    exclude: arg.Exclude = None,
    exclude_raters: Annotated[
        list[str] | None, Option("--exclude-rater", metavar="NAME", help="Leave a rater out. Repeatable.")
    ] = None,
    decisions: Annotated[
        Path | None, Option(metavar="DIR", help="Apply what was decided in this folder of `raterseg review`.")
    ] = None,
    format: Annotated[
        str | None, Option(help="rtstruct, dicom-seg or seg.nrrd: one file per image, with named structures.")
    ] = None,
    coco: arg.Coco = False,
    with_images: Annotated[
        bool, Option("--with-images", help="Write the images and a data card too, so that the folder stands alone.")
    ] = False,
    model: Annotated[
        Path | None,
        arg.Rare("--model", metavar="MODEL", help="Correct each rater's bias by this model, and give it a vote."),
    ] = None,
    resume: arg.Resume = False,
    skip_bad: arg.SkipBad = False,
    invert_masks: arg.InvertMasks = False,
    resize_masks: arg.ResizeMasks = False,
    quiet: arg.Quiet = False,
    verbose: arg.Verbose = False,
) -> None:
    """Merge each image's masks into one label. Numbered objects are voted on one by one.

    raterseg fuse study -o fused
    raterseg fuse study -o fused --method staple --exclude audit/redo.csv
    """
    from raterseg.data.outputs import FUSION_NAME
    from raterseg.discovery.load import open_dataset
    from raterseg.storage.stored import read_document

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
    record = read_document(output / FUSION_NAME)
    next_step = ["train", output, "-o", "model"] if dataset.has_images else []
    tables = _reliability(record) if verbose else []
    terminal.conclude(_answer(record, output), f"Labels: {output}, listed in {manifest}", next_step, tables)


def _answer(record: dict[str, Any], output: Path) -> Iterator[str]:
    from raterseg.fusion.card import RULES_IN_WORDS
    from raterseg.fusion.object_table import OBJECTS_NAME

    method = record["method"]
    yield f"Fused by {method}: {counted(record['masks'], 'mask')} of {counted(record['images'], 'image')}."
    if objects := record.get("objects"):
        yield (
            f"The vote kept {counted(objects['kept'], 'object')}, each with its own number, and dropped "
            f"{objects['dropped']:,}. {output / OBJECTS_NAME} says who marked each."
        )
    else:
        yield f"Each label is {RULES_IN_WORDS[method]}."


def _reliability(record: dict[str, Any]) -> "list[Table]":
    from raterseg.report.table import Table, worth_showing

    rows = [
        [f"{structure}: {rater}", f"{rates['sensitivity']:.3f}", f"{rates['specificity']:.3f}"]
        for structure, raters in (record.get("reliability") or {}).items()
        for rater, rates in raters.items()
    ]
    return worth_showing([Table("Each rater's reliability, by STAPLE", ["Rater", "Sensitivity", "Specificity"], rows)])
