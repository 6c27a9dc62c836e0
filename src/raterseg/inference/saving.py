"""Writing a prediction's masks."""

from pathlib import Path

from raterseg.core.errors import RatersegError
from raterseg.core.grids import Grid
from raterseg.core.names import result_names, safe_names
from raterseg.core.sources import named_after
from raterseg.data import outputs
from raterseg.data.masks.slab_masks import SlabMasks
from raterseg.inference.outputs import ImageOutputs
from raterseg.io.channel_files import ImageFiles
from raterseg.model.card import ModelCard


def write_output(
    folder: Path,
    output: str,
    name: str,
    masks: SlabMasks,
    card: ModelCard,
    grid: Grid,
    image: ImageFiles,
    format: str | None,
) -> list[Path]:
    """`output` is its subfolder. `image` is the file that a DICOM format refers to."""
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
    return [
        path
        for output in card.outputs
        for path in write_output(folder, output.folder, stem, predicted.masks(output), card, grid, source, format)
    ]
