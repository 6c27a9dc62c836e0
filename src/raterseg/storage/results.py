"""Knowing the folders that raterseg wrote, finished or not, so that its own output is never taken for input."""

from collections.abc import Collection
from pathlib import Path

from raterseg.core.sources import UnreadableError, first_bytes
from raterseg.storage.journal import PROGRESS_FOLDER
from raterseg.storage.output import write_json

_MARKER = ".raterseg.json"
_RECORDS = frozenset(
    f"{name}.json" for name in ("fusion", "predictions", "review", "audit", "comparison", "model", "metrics")
)
_REVIEW_DOWNLOAD = frozenset({"flagged.csv", "manifest.csv", "masks"})
_DERIVED = "-files"


def mark_as_results(folder: Path) -> None:
    """For a folder that has no record of its own. Call this before its first file is written."""
    write_json(folder / _MARKER, {"format_version": 1})


def is_results_folder(folder: Path) -> bool:
    try:
        return holds_results(folder, {path.name for path in folder.iterdir()})
    except OSError:
        return False


def holds_results(folder: Path, names: Collection[str]) -> bool:
    """`names` are those of the files and folders in it."""
    if _MARKER in names or PROGRESS_FOLDER in names:
        return True
    if any(_begins_with(folder / name, b'"format_version"') for name in _RECORDS.intersection(names)):
        return True
    if _REVIEW_DOWNLOAD.issubset(names):
        return _begins_with(folder / "flagged.csv", b"image,reason")
    # What `scan` wrote beside its manifest before there was a marker.
    manifest = folder.name.removesuffix(_DERIVED)
    return manifest != folder.name and (manifest == "manifest" or (folder.parent / f"{manifest}.csv").is_file())


def _begins_with(path: Path, text: bytes) -> bool:
    try:
        return text in first_bytes(path, 200)
    except UnreadableError:
        return False
