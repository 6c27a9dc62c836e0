"""Arguments that several commands share."""

from dataclasses import Field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from raterseg.cli import terminal
from raterseg.cli.help import NETWORK, RARE, READING
from raterseg.core.errors import RatersegError, flag
from raterseg.model.settings import PATHS

if TYPE_CHECKING:
    from raterseg.data.dataset import Dataset
    from raterseg.data.loading.assemble import BadFiles
    from raterseg.discovery.layout import Layout

# Declare a flag with one of these, in place of `Option`, to list it apart in `--help`.
Rare = partial(Option, rich_help_panel=RARE)
Reading = partial(Option, rich_help_panel=READING)

Data = Annotated[Path, Argument(metavar="DATA", help="A folder of images and masks, a manifest, or a tool's export.")]
Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="A new or empty folder for the results.")]
By = Annotated[list[str] | None, Option(metavar="COLUMN", help="Group masks by this column. Repeat it, or use commas.")]
Exclude = Annotated[
    Path | None, Option(metavar="FILE", help="Leave out the masks listed here, such as an audit's redo.csv.")
]
SkipBad = Annotated[bool, Reading("--skip-bad", help="Leave out files that cannot be used, instead of stopping.")]
InvertMasks = Annotated[bool, Reading("--invert-masks", help="Read masks as dark objects on white.")]
ResizeMasks = Annotated[bool, Reading("--resize-masks", help="Resample masks that are not on their image's grid.")]
Coco = Annotated[bool, Option("--coco", help="Also write coco.json, to correct the masks in an annotation tool.")]
Device = Annotated[str, Rare(help="auto, cpu, cuda, cuda:N or mps.")]
Seed = Annotated[int, Rare(min=0, max=2**32 - 1, help="The seed of everything random.")]
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="The folder that train wrote, or a .raterseg file.")]
Images = Annotated[Path, Argument(metavar="IMAGES", help="An image, a folder of them, or a manifest.")]
Resume = Annotated[bool, Option("--resume", help="Go on with the interrupted run in the output folder.")]
Spread = Annotated[float, Rare(help="Scale how far the raters' outputs depart from the consensus: 0 is not at all.")]
ScoredSamples = Annotated[int, Rare(min=0, help="Also score this many of the model's samples, by GED.")]
Quiet = Annotated[bool, Rare("--quiet", "-q", help="Show no progress.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Also print the tables.")]
_COMMON_SETTINGS = ("method", "minutes", "steps", "styles", "exclude_raters", "exclude", "decisions", "from_model")
_TYPED_AS = {"styles": str | None, "options": list[str] | None, "exclude_raters": list[str] | None}


def as_option(setting: Field[Any]) -> object:
    """A training setting as the command line declares it."""
    name, kind = setting.name, Path | None if setting.name in PATHS else _TYPED_AS.get(setting.name, setting.type)
    can_be_off = kind in (bool, bool | None) and setting.default is not False
    spelt = flag(name) + (f"/{flag(f'no_{name}')}" if can_be_off else "")
    limits: dict[str, Any] = {"min": 0, "max": 2**32 - 1} if name == "seed" else {}
    panel = None if name in _COMMON_SETTINGS else NETWORK
    metavar, text = setting.metadata["metavar"], setting.metadata["help"]
    return Annotated[kind, Option(spelt, metavar=metavar, help=text, rich_help_panel=panel, **limits)]


def open_data(
    path: Path, skip_bad: bool, invert_masks: bool, resize_masks: bool, quiet: bool, bad_files: "BadFiles" = "refuse"
) -> "Dataset":
    from raterseg.discovery.load import open_dataset

    read = partial(open_dataset, path, "skip" if skip_bad else bad_files, invert_masks, resize_masks, not quiet)
    try:
        return read()
    except RatersegError as error:
        layout = answered(error, quiet)
    data = read(layout)
    offer_to_save(layout, data, invert_masks, resize_masks)
    return data


def answered(error: RatersegError, quiet: bool, skip_unmarked: bool = False) -> "Layout":
    """The reading that the user picks, if the error is a question and they are at a terminal. Else it is raised."""
    from raterseg.discovery.detect import find_layout
    from raterseg.discovery.question import Question

    if isinstance(error, Question) and error.options and not quiet and terminal.can_ask():
        picked = terminal.choose(error.doubt, [option.gives for option in error.options])
        if picked is not None:
            return find_layout(
                [error.root], error.options[picked].patterns, error.options[picked].images, skip_unmarked
            )
    raise error


def offer_to_save(layout: "Layout", data: "Dataset", invert_masks: bool, resize_masks: bool) -> None:
    from raterseg.data.manifest import MANIFEST_NAME, find_manifest
    from raterseg.discovery.scan import save_manifest

    manifest = layout.root / MANIFEST_NAME
    if not (data.unreadable or find_manifest(layout.root)) and terminal.confirm(f"Save this reading as {manifest}?"):
        save_manifest(manifest, data, layout.config.with_flags(invert_masks, resize_masks))
