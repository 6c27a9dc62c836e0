"""The layout of a folder of predicted or fused masks."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Mask
from raterseg.core.errors import unknown
from raterseg.core.grids import Grid
from raterseg.core.names import respelt, safe_names
from raterseg.core.sources import Source
from raterseg.data.config import DatasetConfig
from raterseg.data.masks.slab_masks import SlabMasks
from raterseg.data.structures import Structures
from raterseg.io.formats import write_map
from raterseg.io.segmentations.segment import Result
from raterseg.io.segmentations.writing import FORMATS as FORMATS
from raterseg.io.segmentations.writing import check_format as check_format
from raterseg.io.segmentations.writing import write_result
from raterseg.storage.stored import StoredFormat

CONSENSUS = "consensus"
UNCERTAINTY = "uncertainty"
PROBABILITIES = "probabilities"
SAMPLES = "samples"
SUMMARY_NAME = "summary.csv"
OBJECTS_NAME = "objects.csv"
INDEX_NAME = "predictions.json"
FUSION_NAME = "fusion.json"
RESERVED = (CONSENSUS, UNCERTAINTY, PROBABILITIES, SAMPLES, SUMMARY_NAME, OBJECTS_NAME, INDEX_NAME)


@dataclass(frozen=True)
class Output:
    """The consensus, which is number 0, or a variant."""

    number: int
    name: str
    folder: str
    """Unlike a name, it is safe in a path, and no two outputs share one."""


@dataclass(frozen=True)
class PredictionIndex:
    """`predictions.json`, beside the journal's record."""

    method: str
    structures: Structures
    variants: dict[str, str]
    """By subfolder."""
    cuts: tuple[float, ...] = ()
    """Of the consensus's probabilities, where they are not 0.5."""
    instances: bool = False
    """Whether each mask is a numbered map of one structure's objects."""


INDEX_FORMAT = StoredFormat(PredictionIndex, fix="Restore or delete it.")


def derived_folder(manifest: Path) -> Path:
    """Where `scan` puts the masks and images that are in no file of their own."""
    return manifest.with_name(f"{manifest.stem}-files")


def list_outputs(variants: Iterable[str]) -> tuple[Output, ...]:
    folders = [(CONSENSUS, CONSENSUS), *safe_names(variants, RESERVED).items()]
    return tuple(Output(number, name, folder) for number, (name, folder) in enumerate(folders))


def find_output(outputs: Sequence[Output], wanted: Output | str | None) -> Output:
    """None is the consensus. So is its name, unless a rater has that name too."""
    if not isinstance(wanted, str):
        return wanted or outputs[0]
    by_name = {output.name: output for output in outputs}
    if (name := respelt([wanted], by_name)[0]) not in by_name:
        raise unknown("variant", wanted, by_name)
    return by_name[name]


def with_written_labels(config: DatasetConfig, structures: Structures) -> DatasetConfig:
    """With the values that `write_masks` gives these structures."""
    if len(structures) == 1:
        return replace(config, structures={structures.names[0]: (255,)})
    if not structures.fit_one_picture:
        return config
    labels = dict(zip(structures.names, structures.labels, strict=True))
    return replace(config, structures=labels, background=structures.background)


def write_masks(
    folder: Path, name: str, masks: SlabMasks, structures: Structures, grid: Grid, present: Container[int] | None = None
) -> dict[str | None, Path]:
    """Write one picture if they fit, else one for each `present` structure in a subfolder. Gives them by structure."""
    if structures.fit_one_picture:
        return {None: write_map(folder, name, masks.label_map(structures), grid)}
    return {
        structure: write_map(folder / subfolder, name, masks.crop(index).whole() * np.uint8(255), grid)
        for index, (structure, subfolder) in enumerate(safe_names(structures.names).items())
        if present is None or index in present
    }


def write_segmentation(
    folder: Path,
    name: str,
    format: str,
    masks: Mapping[str, Mask],
    image: Source,
    grid: Grid,
    *,
    algorithm: str,
    automatic: bool,
) -> dict[str | None, Path]:
    """Write masks, by their structures' names, as one file in one of `FORMATS`. Gives that file for each."""
    path = write_result(folder / name, format, Result(masks, algorithm, automatic), image, grid)
    return dict.fromkeys(masks, path)
