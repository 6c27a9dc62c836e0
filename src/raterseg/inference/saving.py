"""Writing a prediction's masks."""

from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array
from raterseg.core.errors import RatersegError
from raterseg.core.grids import Grid
from raterseg.core.names import result_names, safe_names
from raterseg.core.sources import named_after
from raterseg.data import outputs
from raterseg.data.masks.slab_masks import SlabMasks
from raterseg.data.outputs import Output
from raterseg.inference.outputs import ImageOutputs
from raterseg.io.channel_files import ImageFiles
from raterseg.io.formats import write_map
from raterseg.model.card import ModelCard

_MOST_IN_A_PNG = 65535


def write_output(
    folder: Path, output: Output, name: str, predicted: ImageOutputs, image: ImageFiles, format: str | None
) -> list[Path]:
    """`image` is the file that a DICOM format refers to."""
    card, grid = predicted.card, predicted.grid
    if format or card.objects != "numbered":
        return write_regions(folder, output.folder, name, predicted.masks(output), card, grid, image, format)
    subfolders = list(safe_names(card.structures.names).values()) if len(card.structures) > 1 else [""]
    maps = (predicted.objects(output, structure).whole() for structure in range(len(subfolders)))
    return [
        write_map(folder / output.folder / subfolder, name, _for_a_file(numbers), grid)
        for subfolder, numbers in zip(subfolders, maps, strict=True)
    ]


def _for_a_file(numbers: Array) -> Array:
    if numbers.ndim == 2 and numbers.max() > _MOST_IN_A_PNG:
        raise RatersegError(f"A PNG cannot number {numbers.max():,} objects. Predict the picture in smaller parts.")
    return numbers.astype(np.uint16) if numbers.max() <= _MOST_IN_A_PNG else numbers


def write_regions(
    folder: Path,
    output: str,
    name: str,
    masks: SlabMasks,
    card: ModelCard,
    grid: Grid,
    image: ImageFiles,
    format: str | None,
) -> list[Path]:
    """`output` is its subfolder."""
    if format is None:
        return list(outputs.write_masks(folder / output, name, masks, card.structures, grid).values())
    named = masks.named({name: index for index, name in enumerate(card.structures.names)})
    files = outputs.write_segmentation(
        folder / output, name, format, named, image, grid, algorithm=f"{card.method}, {output}", automatic=True
    )
    return list(set(files.values()))


def save_outputs(
    folder: Path, name: str | None, predicted: ImageOutputs, image: ImageFiles | None, format: str | None
) -> list[Path]:
    card, grid = predicted.card, predicted.grid
    if name is None and image is None:
        raise RatersegError(
            "This prediction is of an array, so it has no name. Give one, as in save(folder, 'case-1')."
        )
    file = image and named_after(image)
    stem = result_names([file], None)[0] if name is None and file else safe_names([str(name)])[str(name)]
    source = image or Path(stem)
    outputs.check_format(format, [source], card.structures.names, volumetric=grid.dimensions == 3)
    for output in card.outputs:
        places = [folder / output.folder / each for each in ("", *safe_names(card.structures.names).values())]
        files = (place / f"{stem}{suffix}" for place in places for suffix in (".png", ".nii.gz", ".dcm", ".seg.nrrd"))
        if taken := next((file for file in files if file.exists()), None):
            raise RatersegError(f"{taken}: already exists. Give another folder, or another name.")
    return [path for output in card.outputs for path in write_output(folder, output, stem, predicted, source, format)]
