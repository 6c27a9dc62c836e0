"""Predicting a folder of images into a folder of results."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from raterseg.arrays import Mask
from raterseg.data import outputs
from raterseg.data.outputs import Output
from raterseg.errors import RatersegError, argument, unknown
from raterseg.io.formats import write_map
from raterseg.io.grids import Grid
from raterseg.io.journal import Journal, file_stamp
from raterseg.io.names import original_name, respelt
from raterseg.io.output import sole_writer, write_bytes, write_json
from raterseg.io.tables import write_table
from raterseg.io.tools.coco import COCO_NAME, coco_objects, write_coco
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
    format: str | None = None,
    resume: bool = False,
    shard: tuple[int, int] = (1, 1),
    verbose: bool = False,
) -> int:
    """Write the masks for an image, a folder of them or a manifest's images, and count the images done now.

    `only` picks outputs by name. `coco` adds a `coco.json` to each. `format` writes the masks as "rtstruct",
    "dicom-seg" or "seg.nrrd". Unreadable images are passed over, and reported in one error at the end.
    `shard=(i, n)` does the i-th of n shares; the last to end writes the summary.
    """
    folder = Path(output)
    chosen, with_uncertainty = _chosen_outputs(model, [only] if isinstance(only, str) else only)
    if coco and model.is_volumetric:
        raise RatersegError(f"COCO cannot hold volumes. Drop {argument('coco', True)}.")
    if not 1 <= shard[0] <= shard[1]:
        raise RatersegError(f"There is no shard {shard[0]}/{shard[1]}. They run from 1/N to N/N.")
    paths = {name: path for path, name in find_images(Path(images), model.is_volumetric).items()}
    outputs.check_format(format, paths.values(), model.structures, volumetric=model.is_volumetric)
    written = [*(each.folder for each in chosen), *[outputs.UNCERTAINTY] * with_uncertainty]
    job = {"model": model.fingerprint, "only": written, "spread": model.spread}
    job |= {"probabilities": probabilities, "samples": samples, "seed": seed, "coco": coco, "format": format}
    stamps = {name: file_stamp(path) for name, path in paths.items()}
    with sole_writer(folder, shard):
        journal = Journal(folder, outputs.INDEX_NAME, job, stamps, resume, (shard[0] - 1, shard[1]))
        if journal.was_finished:
            return 0
        writer = _Writer(model, folder, chosen, with_uncertainty, probabilities, samples, seed, coco, format)
        names = {paths[name]: name for name in journal.to_do()}
        reader, count = ImageReader(list(names), model), 0
        for prediction in tracked(model.predictor.predict_all(reader), "Predicting", len(names), verbose):
            name = names[reader.pending.popleft()]
            journal.add(name, writer.write_image(name, paths[name], prediction))
            count += 1
        for entries in journal.finishing():
            writer.write_shared(entries, paths, journal.record)
    reader.report()
    return count


def _chosen_outputs(model: Model, only: Sequence[str]) -> tuple[list[Output], bool]:
    """The outputs to write, which are asked for by name or by folder, and whether to write the uncertainty."""
    everything = model.card.outputs
    folders = {output.folder: output for output in everything} | {outputs.UNCERTAINTY: None}
    known = folders | {output.name: output for output in everything}
    known |= {outputs.CONSENSUS: everything[0], outputs.UNCERTAINTY: None}  # even if a rater is called that
    wanted = respelt(only, known) or list(folders)
    if strays := [name for name in wanted if name not in known]:
        raise unknown("output", strays[0], folders)
    chosen = {(known if only else folders)[name] for name in wanted}
    return [output for output in everything if output in chosen], None in chosen


@dataclass(frozen=True)
class _Writer:
    model: Model
    folder: Path
    chosen: list[Output]
    with_uncertainty: bool
    probabilities: bool
    samples: int
    seed: int
    coco: bool
    format: str | None

    def write_image(self, name: str, image: Path, prediction: Prediction) -> dict[str, Any]:
        """Gives what the shared files need to know of it."""
        folder, grid = self.folder, prediction.grid
        areas, objects = list[float](), {}
        for output in self.chosen:
            masks = prediction.masks(output)
            self._write_masks(output.folder, name, masks, image, grid)
            areas += prediction.areas(output)
            if self.probabilities:
                content = io.BytesIO()
                np.save(content, prediction.probabilities(output).astype(np.float16))
                write_bytes(folder / outputs.PROBABILITIES / output.folder / f"{name}.npy", content.getvalue())
            if self.coco:
                objects[output.folder] = coco_objects(masks)
        if self.with_uncertainty:
            shades = np.rint(255 * prediction.uncertainty).astype(np.uint8)
            write_map(folder / outputs.UNCERTAINTY, name, shades, grid)
        for number, masks in enumerate(prediction.sample(self.samples, self.seed) if self.samples else (), start=1):
            self._write_masks(f"{outputs.SAMPLES}/{number}", name, masks, image, grid)
        areas = [*prediction.area_range.T.ravel().tolist(), *areas]
        areas += [float(area * abs(np.linalg.det(grid.affine))) for area in areas] if grid.unit == "mm" else []
        return {"disagreement": prediction.disagreement, "areas": areas, "coco": objects}

    def _write_masks(self, output: str, name: str, masks: Mask, image: Path, grid: Grid) -> None:
        model, folder = self.model, self.folder / output
        if self.format is None:
            outputs.write_masks(folder, name, masks, model.card.structures, grid)
        else:
            named, algorithm = dict(zip(model.structures, masks, strict=True)), f"{model.method}, {output}"
            outputs.write_segmentation(
                folder, name, self.format, named, image, grid, algorithm=algorithm, automatic=True
            )

    def write_shared(self, entries: dict[str, Any], paths: dict[str, Path], record: dict[str, Any]) -> None:
        model = self.model
        suffixes = [f"_{name}" for name in model.structures] if len(model.structures) > 1 else [""]
        sizes = (
            f"{column}{suffix}"
            for measure in (("area", "mm3") if model.is_volumetric else ("area",))
            for column in (
                f"min_{measure}",
                f"max_{measure}",
                *(f"{measure}_{output.folder}" for output in self.chosen),
            )
            for suffix in suffixes
        )
        doubtful_first = sorted(entries.items(), key=lambda item: -item[1]["disagreement"])
        rows = ([name, entry["disagreement"], *entry["areas"]] for name, entry in doubtful_first)
        write_table(self.folder / outputs.SUMMARY_NAME, ["image", "disagreement", *sizes], rows)
        for subfolder in (output.folder for output in self.chosen if self.coco):
            images = {original_name(name, paths[name]): entry["coco"][subfolder] for name, entry in entries.items()}
            write_coco(self.folder / subfolder / COCO_NAME, model.structures, images)
        variants = {output.folder: output.name for output in self.chosen if output.number}
        index = outputs.PredictionIndex(model.method, model.card.structures, variants)
        write_json(self.folder / outputs.INDEX_NAME, outputs.INDEX_FORMAT.document(index) | record)
