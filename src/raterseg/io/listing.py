"""What a folder holds: pictures, volumes and DICOM series, without hidden files and system files."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from raterseg.io import dicom
from raterseg.io.names import is_system_file
from raterseg.io.sources import DICOM_SUFFIXES, PICTURE_SUFFIXES, VOLUME_SUFFIXES, UnreadableError

_VOLUME_DATA = (".raw", ".zraw", ".raw.gz")


@dataclass
class Listing:
    root: Path
    pictures: list[Path] = field(default_factory=list)
    """Volumes too, a DICOM series being its folder."""
    others: list[Path] = field(default_factory=list)
    headers: dict[Path, dicom.Header] = field(default_factory=dict)
    """Of the DICOM ones among the pictures."""

    def relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.root)).as_posix()


def list_folder(root: Path, series: bool | None = None) -> Listing:
    """With `series`, a folder of DICOM slices counts as one volume. By default it does if there are other volumes."""
    listing = Listing(root)
    for path in _files(root):
        name = path.name.lower()
        if name.endswith(PICTURE_SUFFIXES + VOLUME_SUFFIXES):
            listing.pictures.append(path)
        elif name.endswith(DICOM_SUFFIXES) or dicom.is_dicom(path):
            with suppress(UnreadableError):  # reported when it is read
                listing.headers[path] = dicom.read_header(path)
            has_pixels = path not in listing.headers or listing.headers[path].frames
            (listing.pictures if has_pixels else listing.others).append(path)
        elif not name.endswith(_VOLUME_DATA):
            listing.others.append(path)
    if series is None:
        series = any(path.name.lower().endswith(VOLUME_SUFFIXES) for path in listing.pictures) or any(
            header.segments for header in listing.headers.values()
        )
    if series:
        _join_slices(listing)
    return listing


def _files(root: Path) -> list[Path]:
    """Linked folders are followed, unless they lead back to where the walk came from."""
    found = []
    above: dict[str, set[Path]] = defaultdict(set)
    for folder, subfolders, names in os.walk(root, followlinks=True):
        visited = above.pop(folder, set()) | {Path(folder).resolve()}
        subfolders[:] = [name for name in subfolders if _is_shown(name) and Path(folder, name).resolve() not in visited]
        above |= {os.path.join(folder, name): visited for name in subfolders}  # noqa: PTH118
        found += [Path(folder, name) for name in names if _is_shown(name)]
    return sorted(found)


def _is_shown(name: str) -> bool:
    return not (is_system_file(name) or name.startswith("."))


def _join_slices(listing: Listing) -> None:
    folders = defaultdict(list)
    for path, header in listing.headers.items():
        if header.frames == 1 and header.has_position and not header.segments:
            folders[path.parent].append(path)
    joined = set()
    for folder, paths in folders.items():
        if len({listing.headers[path].series for path in paths}) < len(paths):
            listing.headers[folder] = listing.headers[paths[0]]
            listing.pictures.append(folder)
            joined |= set(paths)
    listing.pictures = sorted(set(listing.pictures) - joined)
