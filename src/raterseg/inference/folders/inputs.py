"""Finding and reading the images to predict."""

from collections.abc import Iterable, Iterator, MutableSequence
from pathlib import Path

from raterseg.core.channels import numbered_channels
from raterseg.core.errors import argument, counted, listed, some, warn
from raterseg.core.image import Image
from raterseg.core.sources import UnreadableError, files_of
from raterseg.data.config import DatasetConfig
from raterseg.discovery import images
from raterseg.discovery.images import declared as declared
from raterseg.inference.model import Model
from raterseg.io.channel_files import ImageFiles
from raterseg.io.formats import why_unread


def find_images(location: Path, model: Model) -> dict[ImageFiles, str]:
    """Each image, and the name of its results."""
    stored = model.card.preprocessing
    is_plain = stored.channels == 1 or (stored.channels == 3 and not (model.is_volumetric or model.channels))
    names = declared(location).channels or (() if is_plain else model.channels or numbered_channels(stored.channels))
    return images.find_images(location, model.is_volumetric, names if len(names) > 1 else ())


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
