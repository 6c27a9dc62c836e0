"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import raterseg

if TYPE_CHECKING:
    from raterseg.data.dataset import Dataset

Data = Annotated[Path, Argument(metavar="DATA", help="A folder of images and masks, a manifest, or a tool's export.")]
Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="A new or empty folder for the results.")]
By = Annotated[list[str] | None, Option(metavar="COLUMN", help="Group masks by this column. Repeat it, or use commas.")]
Exclude = Annotated[
    Path | None, Option(metavar="FILE", help="Leave out the masks listed here, such as an audit's redo.csv.")
]
SkipBad = Annotated[bool, Option("--skip-bad", help="Leave out files that cannot be used, instead of stopping.")]
InvertMasks = Annotated[bool, Option("--invert-masks", help="Read masks as dark objects on white.")]
ResizeMasks = Annotated[bool, Option("--resize-masks", help="Resample masks that are not on their image's grid.")]
Coco = Annotated[bool, Option("--coco", help="Also write coco.json, to correct the masks in an annotation tool.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The seed of everything random.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]


def open_data(path: Path, skip_bad: bool, invert_masks: bool, resize_masks: bool, quiet: bool) -> "Dataset":
    return raterseg.load_dataset(
        path, skip_bad=skip_bad, invert_masks=invert_masks, resize_masks=resize_masks, verbose=not quiet
    )
