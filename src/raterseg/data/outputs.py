"""The layout of a folder of predicted or fused masks."""

from collections.abc import Iterable
from pathlib import Path

from raterseg.arrays import Mask
from raterseg.data.structures import Structures
from raterseg.io.names import safe_names
from raterseg.io.pictures import write_png

CONSENSUS = "consensus"
UNCERTAINTY = "uncertainty"
PROBABILITIES = "probabilities"
SAMPLES = "samples"
SUMMARY_NAME = "summary.csv"
INDEX_NAME = "predictions.json"
INDEX_VERSION = 1
RESERVED = (CONSENSUS, UNCERTAINTY, PROBABILITIES, SAMPLES, SUMMARY_NAME, INDEX_NAME)


def variant_folders(variants: Iterable[str]) -> dict[str, str]:
    return safe_names(variants, RESERVED)


def write_masks(folder: Path, name: str, masks: Mask, structures: Structures) -> dict[str | None, Path]:
    """Write `[K, H, W]` as one picture if it fits, else one per structure. Gives the files by structure."""
    if structures.fit_one_picture:
        write_png(folder / f"{name}.png", structures.to_picture(masks))
        return {None: folder / f"{name}.png"}
    files: dict[str | None, Path] = {}
    for mask, (structure, subfolder) in zip(masks, safe_names(structures.names).items(), strict=True):
        files[structure] = folder / subfolder / f"{name}.png"
        write_png(files[structure], mask.astype("uint8") * 255)
    return files
