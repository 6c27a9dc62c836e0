"""Predicting a folder of images into a folder of results."""

import io
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from raterseg.data import outputs
from raterseg.errors import RatersegError, unknown
from raterseg.io.names import original_name
from raterseg.io.output import check_output_folder, write_bytes, write_json
from raterseg.io.tables import write_table
from raterseg.io.tools.coco import COCO_NAME, CocoWriter
from raterseg.model.inputs import ImageReader, find_images
from raterseg.model.model import Model
from raterseg.model.prediction import Prediction
from raterseg.progress import tracked


def predict_folder(
    model: Model,
    images: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    only: Sequence[str] = (),
    probabilities: bool = False,
    samples: int = 0,
    seed: int = 0,
    coco: bool = False,
    verbose: bool = False,
) -> int:
    """Write the masks for an image, a folder of them or a manifest's images, and count the images.

    `only` picks outputs by name. `coco` adds a `coco.json` to each. Unreadable images are passed over,
    and reported in one error at the end.
    """
    folder = Path(output)
    check_output_folder(folder)
    chosen, with_uncertainty = _chosen_outputs(model, [only] if isinstance(only, str) else only)
    if coco and model.is_volumetric:
        raise RatersegError("COCO cannot hold volumes. Drop --coco.")
    names = find_images(Path(images), model.is_volumetric)
    structures, reader = model.card.structures, ImageReader(list(names), model)
    writers = {subfolder: CocoWriter(structures.names) for subfolder in chosen if coco}
    rows = []
    for prediction in tracked(model.predict_all(reader), "Predicting", len(names), verbose):
        path, grid = reader.pending.popleft()
        name, areas = names[path], list[float]()
        for subfolder, variant in chosen.items():
            masks = prediction.consensus if variant is None else prediction.variants[variant]
            outputs.write_masks(folder / subfolder, name, masks, structures, grid)
            areas += [int(np.count_nonzero(mask)) for mask in masks]
            if probabilities:
                _write_probabilities(folder / outputs.PROBABILITIES / subfolder / f"{name}.npy", prediction, variant)
            if coco:
                writers[subfolder].add(original_name(name, path), masks)
        if with_uncertainty:
            shades = np.rint(255 * prediction.uncertainty).astype(np.uint8)
            outputs.write_map(folder / outputs.UNCERTAINTY, name, shades, grid)
        for number, masks in enumerate(prediction.sample(samples, seed) if samples else (), start=1):
            outputs.write_masks(folder / outputs.SAMPLES / str(number), name, masks, structures, grid)
        areas += [float(area * abs(np.linalg.det(grid.affine))) for area in areas] if grid else []
        rows.append((prediction.disagreement, name, areas))
    if rows:
        _write_summary(folder, model, chosen, rows)
        for subfolder, writer in writers.items():
            writer.write(folder / subfolder / COCO_NAME)
    reader.report()
    return len(rows)


def _chosen_outputs(model: Model, only: Sequence[str]) -> tuple[dict[str, str | None], bool]:
    """The variant (None for the consensus) to write in each subfolder, and whether to write the uncertainty."""
    folders = outputs.variant_folders(model.variants)
    everything = {outputs.CONSENSUS: None} | {folder: variant for variant, folder in folders.items()}
    if not only:
        return everything, True
    wanted = set()
    for name in only:
        if name not in (*everything, *folders, outputs.UNCERTAINTY):
            raise unknown("output", name, [*everything, outputs.UNCERTAINTY])
        wanted.add(name if name in (outputs.CONSENSUS, outputs.UNCERTAINTY) else folders.get(name, name))
    return {
        folder: variant for folder, variant in everything.items() if folder in wanted
    }, outputs.UNCERTAINTY in wanted


def _write_probabilities(path: Path, prediction: Prediction, variant: str | None) -> None:
    content = io.BytesIO()
    np.save(content, prediction.probabilities(variant).astype(np.float16))
    write_bytes(path, content.getvalue())


def _write_summary(
    folder: Path, model: Model, chosen: dict[str, str | None], rows: list[tuple[float, str, list[float]]]
) -> None:
    suffixes = [f"_{name}" for name in model.structures] if len(model.structures) > 1 else [""]
    measures = ("area", "mm3") if model.is_volumetric else ("area",)
    sizes = (f"{measure}_{output}{suffix}" for measure in measures for output in chosen for suffix in suffixes)
    header = ["image", "disagreement", *sizes]
    doubtful_first = sorted(rows, key=lambda row: -row[0])
    write_table(folder / outputs.SUMMARY_NAME, header, ([name, doubt, *areas] for doubt, name, areas in doubtful_first))
    index = {
        "format_version": outputs.INDEX_VERSION,
        "method": model.method,
        "structures": model.card.structures.to_json(),
        "variants": {subfolder: variant for subfolder, variant in chosen.items() if variant is not None},
    }
    write_json(folder / outputs.INDEX_NAME, index)
