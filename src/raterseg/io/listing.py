"""What a folder holds: pictures, volumes and DICOM series, without hidden files and raterseg's own results."""

import os
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from raterseg.core.names import folded, is_system_file
from raterseg.core.sources import DICOM_SUFFIXES, PICTURE_SUFFIXES, VOLUME_SUFFIXES, UnreadableError, split_suffix
from raterseg.io.dicom import files as dicom
from raterseg.io.dicom.series import series_among
from raterseg.io.volumes.files import is_voxel_file
from raterseg.storage.results import holds_results


@dataclass
class Listing:
    root: Path
    pictures: list[Path] = field(default_factory=list)
    """Volumes and structure sets too, a DICOM series being its folder."""
    others: list[Path] = field(default_factory=list)
    headers: dict[Path, dicom.Header] = field(default_factory=dict)
    """Of the DICOM ones among the pictures."""
    results: list[Path] = field(default_factory=list)
    """The subfolders that raterseg wrote. Their files are not listed."""
    looks: dict[Path, str] = field(default_factory=dict)
    """What each file that has been opened looks like, so that none is opened again."""

    @cached_property
    def stems(self) -> dict[Path, str]:
        """Each picture's whole path, less its suffix."""
        return {path: split_suffix(path.absolute().as_posix())[0] for path in self.pictures}

    def relative(self, path: Path) -> str:
        text, start = path.as_posix(), f"{self.root.as_posix()}/"
        if text.startswith(start):  # many times quicker than relpath
            return text.removeprefix(start)
        return Path(os.path.relpath(path, self.root)).as_posix()


def list_folder(root: Path, series: bool | None = None, named: Collection[str] = ()) -> Listing:
    """With `series`, a folder of DICOM slices counts as one volume. By default it does if there are other volumes.

    A subfolder of results is entered only if its name is among `named`.
    """
    listing = Listing(root)
    for path in _files(listing, set(map(folded, named))):
        name = path.name.lower()
        if name.endswith(PICTURE_SUFFIXES + VOLUME_SUFFIXES):
            listing.pictures.append(path)
        elif name.endswith(DICOM_SUFFIXES) or dicom.is_dicom(path):
            with suppress(UnreadableError):  # reported when it is read
                listing.headers[path] = dicom.read_header(path)
            header = listing.headers.get(path)
            (listing.pictures if not header or header.frames or header.is_structure_set else listing.others).append(
                path
            )
        elif not is_voxel_file(path):
            listing.others.append(path)
    if _has_volumes(listing) if series is None else series:
        _join_slices(listing)
    return listing


def _files(listing: Listing, named: set[str]) -> list[Path]:
    """Linked folders are followed, unless they lead back to where the walk came from."""
    found = []
    above: dict[str, set[Path]] = defaultdict(set)
    for folder, subfolders, names in os.walk(listing.root, followlinks=True):
        path = Path(folder)
        if path != listing.root and folded(path.name) not in named and holds_results(path, {*subfolders, *names}):
            listing.results.append(path)
            subfolders.clear()
            continue
        visited = above.pop(folder, set()) | {path.resolve()}
        subfolders[:] = [name for name in subfolders if _is_shown(name) and Path(folder, name).resolve() not in visited]
        above |= {os.path.join(folder, name): visited for name in subfolders}  # noqa: PTH118
        found += [Path(folder, name) for name in names if _is_shown(name)]
    return sorted(found)


def _is_shown(name: str) -> bool:
    return not (is_system_file(name) or name.startswith("."))


def _has_volumes(listing: Listing) -> bool:
    names, headers = [path.name.lower() for path in listing.pictures], listing.headers.values()
    if any(name.endswith(VOLUME_SUFFIXES) for name in names) or any(header.segments for header in headers):
        return True
    # Beside PNG masks, the slices are pictures, whatever else was exported with them.
    has_contours = any(header.is_structure_set for header in headers)
    return has_contours and not any(name.endswith(PICTURE_SUFFIXES) for name in names)


def _join_slices(listing: Listing) -> None:
    joined = set()
    for location, paths in series_among(listing.headers).items():
        listing.headers[location] = listing.headers[paths[0]]
        listing.pictures.append(location)
        joined |= set(paths)
    listing.pictures = sorted(set(listing.pictures) - joined)
