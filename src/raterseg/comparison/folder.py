"""A comparison's folder: what all its runs have in common, and where each is kept."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raterseg.core.digest import Plain, digest
from raterseg.core.errors import argument
from raterseg.core.names import safe_names
from raterseg.data.dataset import Dataset
from raterseg.model.settings import PATHS
from raterseg.storage.output import check_output_folder, remove_leftovers
from raterseg.storage.resuming import check_same_run
from raterseg.storage.stored import StoredFormat

RECORD_NAME = "comparison.json"
_RUNS = "runs"


@dataclass(frozen=True)
class _Record:
    common: dict[str, Any]
    """The settings that were given, and a checksum of the `data`."""
    grids: str | None = None
    """A checksum, which earlier versions did not keep."""
    weights: str | None = None
    """A checksum of the encoder's weights, if they are a file. `common` has only its name."""


_FORMAT = StoredFormat(_Record)


def open_folder(folder: Path, data: Dataset, common: dict[str, Any], weights: str | None) -> None:
    """Start a comparison, or check that the one which is there trained alike. Until one trains, anything may change."""
    checksum = _file_digest(Path(weights)) if weights and Path(weights).is_file() else None
    if not (folder / RECORD_NAME).is_file():
        remove_leftovers(folder)
        check_output_folder(folder)
    if not (folder / _RUNS).exists():
        _FORMAT.write(folder / RECORD_NAME, _Record({"data": data_digest(data), **common}, _grids(data), checksum))
    record = _FORMAT.read(folder / RECORD_NAME)
    stored = {name: Path(value).name if name in PATHS else value for name, value in record.common.items()}
    changes = ["the images, masks, raters or splits have changed"] * (stored.pop("data", None) != data_digest(data))
    changes += ["the images have another spacing or position"] * (
        not changes and record.grids not in (None, _grids(data))
    )
    changes += ["the encoder's weights have changed"] * (record.weights not in (None, checksum))
    before, now = ({argument(name): value for name, value in settings.items()} for settings in (stored, common))
    heading = f"{folder}: holds a comparison whose runs were trained otherwise."
    check_same_run(heading, before, now, changes, "Give the same data and settings, or choose a new folder.")


def run_folder(folder: Path, trained_as: str, seed: int, fold: int | None) -> Path:
    plain = trained_as.replace(":", " ").replace("=", "-").replace(" ", "_")
    safe = safe_names([plain])[plain]
    name = safe if safe == plain else f"{safe}-{short_digest(trained_as)}"
    return folder / _RUNS / name / (f"seed-{seed}" + ("" if fold is None else f"-fold-{fold + 1}"))


def data_digest(data: Dataset) -> str:
    cases = [
        (case.name, case.digest, case.masks_digest, case.split, case.group and case.unit.removeprefix("group "))
        for case in data.cases
    ]
    return short_digest((cases, data.structures.content))


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def _grids(data: Dataset) -> str:
    return short_digest([case.grid_digest for case in data.cases])


def short_digest(value: Plain) -> str:
    return digest(value, 12)
