"""A project's images. They stay where they are, and each is known by its pixels."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from raterseg.core.digest import digest
from raterseg.core.errors import RatersegError, argument, counted, listed, some, warn
from raterseg.core.image import Image
from raterseg.core.names import PathFinder
from raterseg.core.progress import in_threads, tracked
from raterseg.core.sources import UnreadableError, files_of
from raterseg.data.config import DatasetConfig
from raterseg.data.manifest import MANIFEST_NAME, image_columns, path_text, read_manifest
from raterseg.discovery.images import declared, find_images, is_table
from raterseg.io.channel_files import ChannelFiles, ImageFiles
from raterseg.io.formats import load_image, with_names
from raterseg.io.on_grid import is_volume
from raterseg.storage.journal import file_stamp


@dataclass(frozen=True)
class Found:
    name: str
    files: ImageFiles
    pixels: str
    group: str | None
    split: str | None


@dataclass(frozen=True)
class Batch:
    """The images of one folder or manifest, each of which has been read."""

    location: Path
    images: list[Found]
    dimensions: int
    config: DatasetConfig


def read_batch(
    location: Path,
    *,
    like: tuple[int, DatasetConfig] | None = None,
    known: Collection[Path] = (),
    skip_bad: bool = False,
    verbose: bool = False,
) -> Batch:
    """`like` gives the dimensions and settings of the project that they join, whose `known` files are passed over."""
    dimensions, config = like or (0, declared(location))
    names = find_images(location, dimensions != 2, config.channels if len(config.channels) > 1 else ())
    dimensions = dimensions or (3 if is_volume(next(iter(names)), is_image=True) else 2)
    manifest = location / MANIFEST_NAME if location.is_dir() else location
    rows = {row.image: row for row in read_manifest(manifest)} if manifest.is_file() and is_table(manifest) else {}
    new = [files for files in names if files_of(files)[0].resolve() not in known]

    def read(files: ImageFiles) -> Found | str:
        try:
            pixels, row = read_image(files, dimensions, config).digest, rows.get(files)
        except UnreadableError as error:
            return str(error)
        return Found(names[files], files, pixels, row.group if row else None, row.split if row else None)

    results = list(tracked(in_threads(read, new, 2), "Checking the images", len(new), verbose))
    images, problems = [x for x in results if isinstance(x, Found)], [x for x in results if isinstance(x, str)]
    if problems and not skip_bad:
        fix = f"Mend them, or leave them out with {argument('skip_bad', True)}."
        raise listed(f"{location}: {counted(len(problems), 'image')} cannot be used.", problems, fix)
    if problems:
        warn(f"Left out {counted(len(problems), 'image')}: {some(problems)}.")
    if not (images or like):
        raise RatersegError(f"{location}: none of its images can be read. Give pictures, volumes or DICOM series.")
    return Batch(location, images, dimensions, config)


def read_image(files: ImageFiles, dimensions: int, config: DatasetConfig) -> Image:
    image = load_image(files, dimensions, config.apply_exif, config.spacing, "this project is of")
    return with_names(image, config.channels, files)


def stored_files(files: ImageFiles, folder: Path) -> str:
    columns = image_columns(files, lambda file: path_text(file, folder))
    return json.dumps({column: text for column, text in columns.items() if text})


def restored_files(stored: str, folder: Path) -> ImageFiles:
    columns: Mapping[str, str] = json.loads(stored)
    paths = tuple(map(PathFinder(folder.resolve()).find, columns.values()))
    return paths[0] if "image" in columns else ChannelFiles(paths, tuple(c.removeprefix("image:") for c in columns))


def stamp_of(files: ImageFiles) -> str:
    paths: Iterable[Path] = (
        p for path in files_of(files) for p in (sorted(path.glob("*")) if path.is_dir() else [path])
    )
    return digest([file_stamp(path) for path in paths])
