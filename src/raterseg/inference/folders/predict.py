"""Predicting a folder of images into a folder of results."""

import io
import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from raterseg.core.errors import RatersegError, argument, unknown
from raterseg.core.names import original_name, respelt
from raterseg.core.progress import in_threads, tracked
from raterseg.core.sources import files_of
from raterseg.data import outputs
from raterseg.data.outputs import Output
from raterseg.inference.folders.inputs import ImageReader, declared, find_images
from raterseg.inference.folders.objects import object_rows, write_objects
from raterseg.inference.folders.summary import summary_entry, write_summary
from raterseg.inference.folders.workers import shared_threads
from raterseg.inference.model import Model, ModelLike, as_model
from raterseg.inference.outputs import ImageOutputs
from raterseg.inference.saving import write_output, write_regions
from raterseg.inference.tiling import TILES_AT_ONCE
from raterseg.io.channel_files import ImageFiles
from raterseg.io.formats import write_map
from raterseg.io.tools.coco import COCO_NAME, coco_objects, write_coco
from raterseg.storage.journal import Journal, file_stamp
from raterseg.storage.output import sole_writer, write_bytes, write_json

_MANY_PICTURES = 32


def predict_folder(
    model: ModelLike,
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
    """Write the masks for an image, a folder of them or a manifest's images, with `summary.csv`.

    Unreadable images are passed over, and reported in one error at the end.

    Args:
        model: The model, or its path.
        images: An image, a folder of them, or a manifest.
        output: A new or empty folder.
        only: The outputs to write: consensus, uncertainty, or variants. By default all.
        probabilities: Whether to write the probabilities too, as `.npy`.
        samples: How many plausible masks to write for each image.
        seed: Of those samples.
        coco: Whether to add a `coco.json` to each output.
        format: rtstruct, dicom-seg or seg.nrrd. By default pictures are PNG, and volumes are NIfTI.
        resume: Whether to go on with an interrupted run in the folder.
        shard: `(i, n)` does the i-th of n shares. The last to end writes the summary.
        verbose: Whether to show progress.

    Returns:
        The number of images that were predicted now.

    Example:
        >>> count = raterseg.predict_folder(raterseg.load_model("model"), "images", "masks", only=["consensus"])
    """
    model, folder = as_model(model), Path(output)
    chosen, with_uncertainty = _chosen_outputs(model, [only] if isinstance(only, str) else only)
    if coco and model.is_volumetric:
        raise RatersegError(f"COCO cannot hold volumes. Drop {argument('coco', True)}.")
    if not 1 <= shard[0] <= shard[1]:
        raise RatersegError(f"There is no shard {shard[0]}/{shard[1]}. They run from 1/N to N/N.")
    paths = {name: path for path, name in find_images(Path(images), model).items()}
    outputs.check_format(format, paths.values(), model.structures, volumetric=model.is_volumetric)
    written = [*(each.folder for each in chosen), *[outputs.UNCERTAINTY] * with_uncertainty]
    job = {"model": model.fingerprint, "only": written, "spread": model.spread}
    job |= {"probabilities": probabilities, "samples": samples, "seed": seed, "coco": coco, "format": format}
    config = declared(Path(images))
    usual = {"spacing": model.card.picture_spacing, "channels": model.channels}
    given = {"spacing": None if model.is_volumetric else config.spacing, "channels": config.channels or model.channels}
    context = [f"{key} {value}" for key, value in given.items() if value != usual[key]]
    stamps = {name: " ".join([*map(file_stamp, files_of(path)), *context]) for name, path in paths.items()}
    with sole_writer(folder, shard):
        journal = Journal(folder, outputs.INDEX_NAME, job, stamps, resume, (shard[0] - 1, shard[1]))
        if journal.was_finished:
            return 0
        writer = _Writer(
            model, folder, chosen, bool(only), with_uncertainty, probabilities, samples, seed, coco, format
        )
        names = {paths[name]: name for name in journal.to_do()}
        reader, count, is_many = ImageReader(model, config), 0, len(names) >= _MANY_PICTURES
        are_shared = is_many and model.card.preprocessing.patch_scale is None and model.network.order.is_cpu
        with shared_threads() if are_shared and not format else nullcontext(1) as workers:
            done = writer.write_images(reader, names, workers)
            for name, entry in tracked(done, "Predicting", len(names), verbose):
                journal.add(name, entry)
                count += 1
        for entries in journal.finishing():
            writer.write_shared(entries, paths, journal.record)
    reader.report(count)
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
    are_named: bool
    with_uncertainty: bool
    probabilities: bool
    samples: int
    seed: int
    coco: bool
    format: str | None

    def write_images(
        self, reader: ImageReader, names: dict[ImageFiles, str], workers: int
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        def write(paths: list[ImageFiles]) -> Iterator[tuple[str, dict[str, Any]]]:
            read: deque[ImageFiles] = deque()
            for prediction in self.model.predictor.predict_all(reader.read(paths, read)):
                path = read.popleft()
                yield names[path], self.write_image(names[path], path, prediction)

        paths = list(names)
        if workers == 1:
            return write(paths)
        batches = (paths[start : start + TILES_AT_ONCE] for start in range(0, len(paths), TILES_AT_ONCE))
        return chain.from_iterable(in_threads(lambda batch: list(write(batch)), batches, workers))

    def write_image(self, name: str, image: ImageFiles, prediction: ImageOutputs) -> dict[str, Any]:
        """Gives what the shared files need to know of it."""
        folder, grid = self.folder, prediction.grid
        areas, objects, card = list[float](), {}, self.model.card
        rows: list[dict[str, Any]] = []
        for output in self.chosen:
            write_output(folder, output, name, prediction, image, self.format)
            rows += object_rows(prediction, output) if card.objects != "region" else ()
            areas += prediction.areas(output)
            if self.probabilities:
                content = io.BytesIO()
                np.save(content, prediction.probabilities(output).astype(np.float16))
                write_bytes(folder / outputs.PROBABILITIES / output.folder / f"{name}.npy", content.getvalue())
            if self.coco and card.objects == "numbered":
                maps = [prediction.objects(output, index).whole() for index in range(len(card.structures))]
                objects[output.folder] = coco_objects(np.stack(maps))
            elif self.coco:
                objects[output.folder] = coco_objects(prediction.masks(output).whole())
        if self.with_uncertainty:
            shades = np.zeros(grid.shape, np.uint8)
            for box, bits in prediction.uncertainty_in_slabs():
                shades[box] = np.rint(255 * bits)
            write_map(folder / outputs.UNCERTAINTY, name, shades, grid)
        for number, masks in enumerate(prediction.samples(self.samples, self.seed) if self.samples else (), start=1):
            write_regions(folder, f"{outputs.SAMPLES}/{number}", name, masks, card, grid, image, self.format)
        asked = self.chosen if self.are_named else ()
        return summary_entry(prediction, areas, asked) | {"coco": objects, "objects": rows}

    def write_shared(self, entries: dict[str, Any], paths: dict[str, ImageFiles], record: dict[str, Any]) -> None:
        model = self.model
        write_summary(self.folder / outputs.SUMMARY_NAME, model, self.chosen, entries)
        if model.card.objects != "region":
            write_objects(self.folder / outputs.OBJECTS_NAME, entries)
        for subfolder in (output.folder for output in self.chosen if self.coco):
            images = {
                original_name(name, files_of(paths[name])[0]): entry["coco"][subfolder]
                for name, entry in entries.items()
            }
            write_coco(self.folder / subfolder / COCO_NAME, model.structures, images)
        variants = {output.folder: output.name for output in self.chosen if output.number}
        cuts, are_numbered = model.card.calibration.cuts, model.card.objects == "numbered" and not self.format
        index = outputs.PredictionIndex(model.method, model.card.structures, variants, cuts, are_numbered)
        write_json(self.folder / outputs.INDEX_NAME, outputs.INDEX_FORMAT.document(index) | record)
