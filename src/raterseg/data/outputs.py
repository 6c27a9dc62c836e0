"""The layout of a folder of predicted or fused masks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from raterseg.arrays import Array, Mask
from raterseg.data.config import DatasetConfig
from raterseg.data.structures import Structures
from raterseg.io.grids import Grid
from raterseg.io.names import safe_names
from raterseg.io.pictures import write_png
from raterseg.io.volumes import write_volume

CONSENSUS = "consensus"
UNCERTAINTY = "uncertainty"
PROBABILITIES = "probabilities"
SAMPLES = "samples"
SUMMARY_NAME = "summary.csv"
INDEX_NAME = "predictions.json"
INDEX_VERSION = 1
FUSION_NAME = "fusion.json"
RESERVED = (CONSENSUS, UNCERTAINTY, PROBABILITIES, SAMPLES, SUMMARY_NAME, INDEX_NAME)


def derived_folder(manifest: Path) -> Path:
    """Where `scan` puts the masks and images that are in no file of their own."""
    return manifest.with_name(f"{manifest.stem}-files")


def variant_folders(variants: Iterable[str]) -> dict[str, str]:
    return safe_names(variants, RESERVED)


def with_written_labels(config: DatasetConfig, structures: Structures) -> DatasetConfig:
    """With the values that `write_masks` gives these structures."""
    if len(structures) == 1:
        return replace(config, structures={structures.names[0]: (255,)})
    if not structures.fit_one_picture:
        return config
    labels = dict(zip(structures.names, structures.labels, strict=True))
    return replace(config, structures=labels, background=structures.background)


def write_map(folder: Path, name: str, pixels: Array, grid: Grid | None) -> Path:
    """A picture as PNG, and a volume as NIfTI on its image's grid."""
    path = folder / (name + (".nii.gz" if grid else ".png"))
    if grid:
        write_volume(path, pixels, grid)
    else:
        write_png(path, pixels)
    return path


def write_masks(
    folder: Path, name: str, masks: Mask, structures: Structures, grid: Grid | None
) -> dict[str | None, Path]:
    """Write `[K, H, W]` as one picture if it fits, else one per structure. Gives the files by structure."""
    if structures.fit_one_picture:
        return {None: write_map(folder, name, structures.to_picture(masks), grid)}
    return write_layers(folder, name, list(masks * np.uint8(255)), structures, grid)


def write_layers(
    folder: Path, name: str, layers: Sequence[Array | None], structures: Structures, grid: Grid | None
) -> dict[str | None, Path]:
    """Write a picture for each structure that has one, in a subfolder each if there are several."""
    files: dict[str | None, Path] = {}
    for layer, (structure, subfolder) in zip(layers, safe_names(structures.names).items(), strict=True):
        if layer is not None:
            key, parent = (structure, folder / subfolder) if len(structures) > 1 else (None, folder)
            files[key] = write_map(parent, name, layer, grid)
    return files
