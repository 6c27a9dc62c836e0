"""Finding and reading the images to predict."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

from raterseg.data.config import CONFIG_NAME, read_config
from raterseg.data.layouts.roles import looking_like_masks, said_to_be_masks
from raterseg.data.manifest import MANIFEST_NAME, read_manifest
from raterseg.errors import RatersegError, argument, counted, listed, some, warn
from raterseg.io.image import Image
from raterseg.io.listing import list_folder
from raterseg.io.names import result_names
from raterseg.io.sources import SUFFIXES, UnreadableError
from raterseg.model.model import Model

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def find_images(location: Path, volumetric: bool) -> dict[Path, str]:
    """Each image, and the name of its results."""
    root = None
    if (location / MANIFEST_NAME).is_file():
        location /= MANIFEST_NAME  # the folder holds masks too
    if location.is_dir():
        paths = _without_masks(location, volumetric)
        root = None if paths == [location.resolve()] else location.resolve()
    elif not location.exists():
        raise RatersegError(f"{location}: no such file or folder. Give an image, a folder of them, or a manifest.")
    elif location.suffix.lower() in _TABLE_SUFFIXES:
        paths = list(dict.fromkeys(row.image for row in read_manifest(location) if isinstance(row.image, Path)))
    else:
        paths = [location]
    if not paths:
        raise RatersegError(f"{location}: holds no images. Give a folder with {', '.join(SUFFIXES)} files.")
    return dict(zip(paths, result_names(paths, root), strict=True))


def declared_spacing(location: Path) -> tuple[float, float] | None:
    """From a `dataset.toml` in the pictures' folder, or in the one above, as for a data set's `images`."""
    folder = location if location.is_dir() else location.parent
    found = (each / CONFIG_NAME for each in (folder, folder.absolute().parent) if (each / CONFIG_NAME).is_file())
    return next((read_config(path).spacing for path in found), None)


def _without_masks(folder: Path, volumetric: bool) -> list[Path]:
    """A file is passed over only if both its path and its pixels are a mask's."""
    listing = list_folder(folder.resolve(), series=volumetric)
    said = said_to_be_masks(listing, listing.pictures)
    masks = looking_like_masks(listing, [path for path in listing.pictures if said[path] or path in listing.headers])
    if masks:
        warn(f"Passed over as masks: {counted(len(masks), 'file')} ({some(map(listing.relative, sorted(masks)))}).")
    return [path for path in listing.pictures if path not in masks]


class ImageReader:
    """Yields the images that can be read, and remembers the others."""

    def __init__(self, paths: list[Path], model: Model, spacing: tuple[float, float] | None = None) -> None:
        self._paths, self._model, self._spacing = paths, model, spacing
        self.pending: deque[Path] = deque()
        self._problems: list[str] = []
        self._rotated: list[Path] = []

    def __iter__(self) -> Iterator[Image]:
        for path in self._paths:
            try:
                image = self._model.read(path, self._spacing)
            except UnreadableError as error:
                self._problems.append(str(error))
                continue
            self._rotated += [path] * (image.rotated and self._model.card.preprocessing.apply_exif)
            self.pending.append(path)
            yield image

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
                f"Mend these files, and predict them with {argument('resume', True)}.",
            )
