"""Predicting a folder of images into a folder of results."""

import io
import os
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from raterseg.arrays import Array
from raterseg.data import outputs
from raterseg.data.manifest import MANIFEST_NAME, read_manifest
from raterseg.errors import RatersegError, counted, listed, some, unknown, warn
from raterseg.io.names import result_names
from raterseg.io.output import check_output_folder, write_bytes, write_json
from raterseg.io.pictures import SUFFIXES, UnreadableError, find_pictures, image_pixels, read_picture, write_png
from raterseg.io.tables import write_table
from raterseg.model.model import Model
from raterseg.model.prediction import Prediction
from raterseg.progress import tracked

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def predict_folder(
    model: Model,
    images: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    only: Sequence[str] = (),
    probabilities: bool = False,
    samples: int = 0,
    seed: int = 0,
    verbose: bool = False,
) -> int:
    """Write the masks for a picture, a folder of pictures or a manifest's images, and count the images.

    `only` picks outputs by name. Unreadable pictures are passed over, and reported in one error at the end.
    """
    folder = Path(output)
    check_output_folder(folder)
    chosen, with_uncertainty = _chosen_outputs(model, [only] if isinstance(only, str) else only)
    names = _find_images(Path(images))
    structures = model.card.structures
    reader = _Reader(list(names), model.card.preprocessing.apply_exif)
    rows = []
    for prediction in tracked(model.predict_all(reader), "Predicting", len(names), verbose):
        name = names[reader.pending.popleft()]
        areas: list[int] = []
        for subfolder, variant in chosen.items():
            masks = prediction.consensus if variant is None else prediction.variants[variant]
            outputs.write_masks(folder / subfolder, name, masks, structures)
            areas += masks.sum(axis=(1, 2)).tolist()
            if probabilities:
                _write_probabilities(folder / outputs.PROBABILITIES / subfolder / f"{name}.npy", prediction, variant)
        if with_uncertainty:
            write_png(
                folder / outputs.UNCERTAINTY / f"{name}.png", np.rint(255 * prediction.uncertainty).astype(np.uint8)
            )
        for number, masks in enumerate(prediction.sample(samples, seed) if samples else (), start=1):
            outputs.write_masks(folder / outputs.SAMPLES / str(number), name, masks, structures)
        rows.append((prediction.disagreement, name, areas))
    if rows:
        _write_summary(folder, model, chosen, rows)
    reader.report()
    return len(rows)


class _Reader:
    """Yields the pictures that can be read, and remembers the others."""

    def __init__(self, paths: list[Path], apply_exif: bool) -> None:
        self._paths, self._apply_exif = paths, apply_exif
        self.pending: deque[Path] = deque()
        self._problems: list[str] = []
        self._rotated: list[Path] = []

    def __iter__(self) -> Iterator[Array]:
        for path in self._paths:
            try:
                picture = read_picture(path, self._apply_exif)
            except UnreadableError as error:
                self._problems.append(str(error))
                continue
            if picture.rotated and self._apply_exif:
                self._rotated.append(path)
            self.pending.append(path)
            yield image_pixels(picture)

    def report(self) -> None:
        if self._rotated:
            warn(
                f"An EXIF orientation was applied to {counted(len(self._rotated), 'image')} ({some(self._rotated)}). "
                "Their masks match them as a viewer shows them."
            )
        if self._problems:
            done = len(self._paths) - len(self._problems)
            raise listed(
                f"{counted(len(self._problems), 'image')} could not be read; {done:,} predicted.",
                self._problems,
                "Mend these files, and predict them into another folder.",
            )


def _find_images(location: Path) -> dict[Path, str]:
    """Each picture, and the name of its results."""
    root = None
    if (location / MANIFEST_NAME).is_file():
        location /= MANIFEST_NAME  # the folder holds masks too
    if location.is_dir():
        paths, root = find_pictures(location), location
    elif not location.exists():
        raise RatersegError(f"{location}: no such file or folder. Give a picture, a folder of them, or a manifest.")
    elif location.suffix.lower() in _TABLE_SUFFIXES:
        paths = list(dict.fromkeys(row.image for row in read_manifest(location) if isinstance(row.image, Path)))
    else:
        paths = [location]
    if not paths:
        raise RatersegError(f"{location}: holds no pictures. Give a folder with {', '.join(SUFFIXES)} files.")
    return dict(zip(paths, result_names(paths, root), strict=True))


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
    folder: Path, model: Model, chosen: dict[str, str | None], rows: list[tuple[float, str, list[int]]]
) -> None:
    suffixes = [f"_{name}" for name in model.structures] if len(model.structures) > 1 else [""]
    header = ["image", "disagreement", *(f"area_{output}{suffix}" for output in chosen for suffix in suffixes)]
    doubtful_first = sorted(rows, key=lambda row: -row[0])
    write_table(folder / outputs.SUMMARY_NAME, header, ([name, doubt, *areas] for doubt, name, areas in doubtful_first))
    index = {
        "format_version": outputs.INDEX_VERSION,
        "method": model.method,
        "structures": model.card.structures.to_json(),
        "variants": {subfolder: variant for subfolder, variant in chosen.items() if variant is not None},
    }
    write_json(folder / outputs.INDEX_NAME, index)
