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
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="The folder that train wrote.")]
Images = Annotated[Path, Argument(metavar="IMAGES", help="An image, a folder of them, or a manifest.")]
Resume = Annotated[bool, Option("--resume", help="Go on with the interrupted run in the output folder.")]
Spread = Annotated[float, Option(help="Scale how far the variants depart from the consensus: 0 is not at all.")]
ScoredSamples = Annotated[int, Option(min=0, help="Also score this many of the model's samples, by GED.")]
Epochs = Annotated[int | None, Option(help="Budget: passes over the training images.")]
IgnoreRaters = Annotated[bool, Option("--ignore-raters", help="Train as if every mask were unnamed.")]
Size = Annotated[int | None, Option(help="The longer side of the network's input, a multiple of 32.")]
Patches = Annotated[
    bool | None, Option("--patches/--no-patches", help="By default only where shrinking would destroy the masks.")
]
BatchSize = Annotated[int | None, Option(help="Images per step and process. By default 8.")]
Augment = Annotated[str | None, Option(help="full, none, or no-flips where left and right differ.")]
Encoder = Annotated[str | None, Option(metavar="NAME", help="A timm model. By default resnet18.a1_in1k.")]
EncoderWeights = Annotated[Path | None, Option(metavar="FILE", help="Its weights, instead of a download.")]
Pretrained = Annotated[bool, Option(help="Start from ImageNet weights.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]


def open_data(path: Path, skip_bad: bool, invert_masks: bool, resize_masks: bool, quiet: bool) -> "Dataset":
    return raterseg.load_dataset(
        path, skip_bad=skip_bad, invert_masks=invert_masks, resize_masks=resize_masks, verbose=not quiet
    )
