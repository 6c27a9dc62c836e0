"""Finding and reading the images to predict."""

from collections.abc import Iterable, Iterator, MutableSequence
from dataclasses import replace
from pathlib import Path

from raterseg.core.channels import numbered_channels
from raterseg.core.errors import RatersegError, argument, counted, listed, some, warn
from raterseg.core.image import Image
from raterseg.core.names import result_names
from raterseg.core.sources import UnreadableError, files_of, named_after, split_suffix
from raterseg.data.config import CONFIG_NAME, DatasetConfig, read_config
from raterseg.data.manifest import MANIFEST_NAME, read_manifest
from raterseg.discovery.images import every, images_alone
from raterseg.inference.folders.channel_files import with_channels_joined
from raterseg.inference.model import Model
from raterseg.io.channel_files import ImageFiles
from raterseg.io.formats import why_unread
from raterseg.io.listing import list_folder
from raterseg.io.nnunet import read_description

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def find_images(location: Path, model: Model) -> dict[ImageFiles, str]:
    """Each image, and the name of its results."""
    root = None
    if (location / MANIFEST_NAME).is_file():
        location /= MANIFEST_NAME  # the folder holds masks too
    if location.is_dir():
        paths = _images_in(location, model.is_volumetric)
        root = None if paths == [location.resolve()] else location.resolve()
        images = _joined(paths, location, model)
    elif not location.exists():
        raise RatersegError(f"{location}: no such file or folder. Give an image, a folder of them, or a manifest.")
    elif location.suffix.lower() in _TABLE_SUFFIXES:
        rows = read_manifest(location)
        images = list(dict.fromkeys(row.image for row in rows if isinstance(row.image, ImageFiles)))
    else:
        suffix = split_suffix(location.name)[1]
        beside = sorted(location.parent.glob(f"*{suffix}")) if suffix and _channel_names(location, model) else []
        found = (image for image in _joined(beside, location, model) if location in files_of(image))
        images = [next(found, location)]
    if not images:
        raise RatersegError(f"{location}: holds no images. Give a folder of pictures, volumes or DICOM series.")
    return dict(zip(images, result_names(list(filter(None, map(named_after, images))), root), strict=True))


def declared(location: Path) -> DatasetConfig:
    """From a `dataset.toml` or `dataset.json` in the images' folder, or in the one above, as for `imagesTs`."""
    folder = location if location.is_dir() else location.parent
    for each in (folder, folder.absolute().parent):
        described = read_description(each) if (each / "imagesTr").is_dir() else None
        if described or (each / CONFIG_NAME).is_file():
            config = read_config(each / CONFIG_NAME)
            return replace(config, channels=config.channels or (described.channels if described else ()))
    return DatasetConfig()


def _joined(paths: list[Path], location: Path, model: Model) -> list[ImageFiles]:
    names = _channel_names(location, model)
    return with_channels_joined(paths, names) if names else list(paths)


def _channel_names(location: Path, model: Model) -> tuple[str, ...]:
    """Nothing, where an image cannot be expected to have a file for each."""
    stored = model.card.preprocessing
    is_plain = stored.channels == 1 or (stored.channels == 3 and not (model.is_volumetric or model.channels))
    names = declared(location).channels or (() if is_plain else model.channels or numbered_channels(stored.channels))
    return names if len(names) > 1 else ()


def _images_in(folder: Path, volumetric: bool) -> list[Path]:
    """With a warning that names every other file."""
    listing = list_folder(folder.resolve(), series=volumetric)
    images, passed_over = images_alone(listing)
    for reason, paths in passed_over.items():
        warn(f"Passed over as {reason}: {counted(len(paths), 'file')} ({every(map(listing.relative, paths))}).")
    return images


class ImageReader:
    """Reads the images that it can, and remembers the others."""

    def __init__(self, model: Model, config: DatasetConfig) -> None:
        self._model, self._config = model, config
        self._problems: list[str] = []
        self._rotated: list[Path] = []

    def read(self, paths: Iterable[ImageFiles], done: MutableSequence[ImageFiles]) -> Iterator[Image]:
        """The path of each image that it yields is first added to `done`."""
        for path in paths:
            try:
                image = self._model.read(path, self._config.spacing, self._config.channels)
            except UnreadableError as error:
                reason = isinstance(path, Path) and why_unread(path)
                self._problems.append(f"{path}: {reason}" if reason else str(error))
                continue
            self._rotated += files_of(path)[:1] * (image.rotated and self._model.card.preprocessing.apply_exif)
            done.append(path)
            yield image

    def report(self, done: int) -> None:
        if self._rotated:
            self._rotated.sort()
            warn(
                f"An EXIF orientation was applied to {counted(len(self._rotated), 'image')} ({some(self._rotated)}). "
                "Their masks match them as a viewer shows them."
            )
        if self._problems:
            raise listed(
                f"{counted(len(self._problems), 'image')} could not be read; {done:,} predicted.",
                sorted(self._problems),
                f"Mend these files, and predict them with {argument('resume', True)}.",
            )
