"""The images in a folder, for commands that need no masks, and why each other file is passed over."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from raterseg.core.errors import RatersegError, counted, warn
from raterseg.core.names import result_names
from raterseg.core.sources import files_of, named_after, split_suffix
from raterseg.data.config import CONFIG_NAME, DatasetConfig, read_config
from raterseg.data.manifest import MANIFEST_NAME, read_manifest
from raterseg.discovery.channel_files import with_channels_joined
from raterseg.discovery.folders.matching import ImageIndex
from raterseg.discovery.folders.roles import find_masks, sure_masks
from raterseg.discovery.folders.usual import link_masks
from raterseg.io.channel_files import ImageFiles
from raterseg.io.formats import why_unread
from raterseg.io.listing import Listing, list_folder
from raterseg.io.nnunet import DESCRIPTION_NAME, read_description

_MOST_NAMED = 12


def find_images(location: Path, volumetric: bool, channels: Sequence[str] = ()) -> dict[ImageFiles, str]:
    """Each image, and the name of its results. With `channels`, each of them may have a file of its own."""
    root = None
    if (location / MANIFEST_NAME).is_file():
        location /= MANIFEST_NAME  # the folder holds masks too
    if location.is_dir():
        paths = _images_in(location, volumetric)
        root = None if paths == [location.resolve()] else location.resolve()
        images = _joined(paths, channels)
    elif not location.exists():
        raise RatersegError(f"{location}: no such file or folder. Give an image, a folder of them, or a manifest.")
    elif is_table(location):
        rows = read_manifest(location)
        images = list(dict.fromkeys(row.image for row in rows if isinstance(row.image, ImageFiles)))
    else:
        suffix = split_suffix(location.name)[1]
        beside = sorted(location.parent.glob(f"*{suffix}")) if suffix and channels else []
        found = (image for image in _joined(beside, channels) if location in files_of(image))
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


def is_table(location: Path) -> bool:
    return location.suffix.lower() in (".csv", ".tsv", ".txt")


def images_alone(listing: Listing) -> tuple[list[Path], dict[str, list[Path]]]:
    """An image can have few values too. So a file is a mask only if it belongs to an image, or is called a mask."""
    drawn = {path for path in listing.pictures if path in listing.headers and not listing.headers[path].is_image}
    likely = find_masks(listing, [path for path in listing.pictures if path not in drawn])
    others = [path for path in listing.pictures if path not in likely and path not in drawn]
    ways = link_masks(listing, ImageIndex(listing, others), others, sorted(likely)) if others and likely else []
    # A file that is no nearer to one image than to all others belongs to none.
    linked = (mask for way in ways for mask, link in way.items() if link.case or len(link.images) < max(len(others), 2))
    masks = drawn.union(sure_masks(listing), linked)
    # One that cannot be read is reported as such, unless it is the source or the notes of one that can.
    names = {split_suffix(path.name)[0] for path in listing.pictures}
    unread = {path for path in listing.others if why_unread(path) and path.stem not in names}
    rest = [path for path in listing.others if path not in unread and path.name not in (CONFIG_NAME, DESCRIPTION_NAME)]
    passed_over = {"masks": sorted(masks), "no images": rest, "raterseg's own results": listing.results}
    images = [path for path in listing.pictures if path not in masks] + sorted(unread)
    return images, {reason: paths for reason, paths in passed_over.items() if paths}


def every(names: Iterable[str]) -> str:
    """Each of a few names. Many are counted by their folders and suffixes."""
    groups = {name: (name.split("/")[:-1], split_suffix(name)[1] or Path(name).suffix) for name in names}
    for depth in range(max(len(folders) for folders, _ in groups.values()), -1, -1):
        patterns = {
            name: "/".join([*folders[:depth], *["*"] * len(folders[depth:]), f"*{suffix}"])
            for name, (folders, suffix) in groups.items()
        }
        if len(counts := Counter(patterns.values())) <= _MOST_NAMED:
            break
    few = {name: counts[pattern] == 1 or len(groups) <= 2 * _MOST_NAMED for name, pattern in patterns.items()}
    return ", ".join(
        dict.fromkeys(name if few[name] else f"{counts[text]:,} of {text}" for name, text in patterns.items())
    )


def _joined(paths: list[Path], channels: Sequence[str]) -> list[ImageFiles]:
    return with_channels_joined(paths, channels) if channels else list(paths)


def _images_in(folder: Path, volumetric: bool) -> list[Path]:
    """With a warning that names every other file."""
    listing = list_folder(folder.resolve(), series=volumetric)
    images, passed_over = images_alone(listing)
    for reason, paths in passed_over.items():
        warn(f"Passed over as {reason}: {counted(len(paths), 'file')} ({every(map(listing.relative, paths))}).")
    return images
