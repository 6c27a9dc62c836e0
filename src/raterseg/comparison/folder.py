"""A comparison's folder: what all its runs have in common, and where each is kept."""

from pathlib import Path
from typing import Any

from raterseg.data.dataset import Dataset
from raterseg.errors import listed
from raterseg.io.digest import digest
from raterseg.io.names import safe_names
from raterseg.io.output import check_output_folder, remove_leftovers, write_json
from raterseg.io.text import read_versioned_json, stored_fields

FORMAT_VERSION = 1
RECORD_NAME = "comparison.json"


def open_folder(folder: Path, data: Dataset, common: dict[str, Any]) -> None:
    """Start a comparison, or check that the one which is there trained alike."""
    path, now = folder / RECORD_NAME, {"data": data_digest(data), **common}
    if not path.is_file():
        remove_leftovers(folder)
        check_output_folder(folder)
        write_json(path, {"format_version": FORMAT_VERSION, "common": now})
        return
    with stored_fields(path):
        before = dict(read_versioned_json(path, FORMAT_VERSION)["common"])
    differences = [
        "the images, masks, raters or splits have changed"
        if key == "data"
        else f"--{key.replace('_', '-')} was {before.get(key, 'not set')}, and is now {now.get(key, 'not set')}"
        for key in {**before, **now}
        if before.get(key) != now.get(key)
    ]
    if differences:
        raise listed(
            f"{folder}: holds a comparison whose runs were trained otherwise.",
            differences,
            "Give the same data and flags, or choose a new folder.",
        )


def run_folder(folder: Path, trained_as: str, seed: int, fold: int | None) -> Path:
    plain = trained_as.replace(":", " ").replace("=", "-").replace(" ", "_")
    safe = safe_names([plain])[plain]
    name = safe if safe == plain else f"{safe}-{short_digest(trained_as)}"
    return folder / "runs" / name / (f"seed-{seed}" + ("" if fold is None else f"-fold-{fold + 1}"))


def data_digest(data: Dataset) -> str:
    cases = [(case.name, case.digest, case.masks_digest, case.split, case.group) for case in data.cases]
    return short_digest((cases, data.structures))


def short_digest(value: object) -> str:
    return digest(value, 12)
