"""The folder in which labels are saved: an ordinary data set, with each mask under its author's name.

No mask or image in it is ever replaced. A label that is saved again gets new files, and the manifest names those.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import RLock

import numpy as np

from raterseg.core.arrays import Mask
from raterseg.core.errors import RatersegError, some
from raterseg.core.grids import Grid
from raterseg.core.names import folded, safe_names
from raterseg.core.sources import split_suffix
from raterseg.data.config import CONFIG_NAME, DatasetConfig, write_config
from raterseg.data.manifest import MANIFEST_NAME, image_columns, path_text, write_manifest
from raterseg.io.channel_files import ImageFiles
from raterseg.io.formats import write_map
from raterseg.io.on_grid import OnGrid
from raterseg.io.pictures.labels import read_labels
from raterseg.storage.output import check_output_folder, write_bytes
from raterseg.storage.stored import StoredFormat
from raterseg.storage.tables import read_table

_RECORD_NAME = "serve.json"
Row = dict[str, str | None]


@dataclass(frozen=True)
class Record:
    structures: tuple[str, ...]
    uploads: dict[str, str] = field(default_factory=dict)
    """From an uploaded image's name to its file."""
    personalised: dict[str, str] = field(default_factory=dict)
    """From a served model's fingerprint to the folder of its copy with the personal styles."""


_FORMAT = StoredFormat(Record)


class SavedLabels:
    def __init__(self, folder: Path, structures: tuple[str, ...], config: DatasetConfig) -> None:
        self.folder, self._config, self._lock = folder.absolute(), config, RLock()
        self.manifest = self.folder / MANIFEST_NAME
        if (self.folder / _RECORD_NAME).is_file():
            self.record = _FORMAT.read(self.folder / _RECORD_NAME)
        else:
            check_output_folder(folder)
            self.record = Record(structures)
        if self.record.structures != structures:
            raise RatersegError(
                f"{folder}: holds labels of {some(self.record.structures, 6)}, and the model outlines "
                f"{some(structures, 6)}. Choose another folder with -o."
            )

    def keep(self, **changes: dict[str, str]) -> None:
        """Add entries to the record, which also marks the folder as a server's."""
        with self._lock:
            record = replace(self.record, **{key: getattr(self.record, key) | new for key, new in changes.items()})
            _FORMAT.write(self.folder / _RECORD_NAME, record, durable=True)
            self.record = record

    def rows(self) -> list[Row]:
        """Read each time, so that what people change in the manifest stays."""
        if not self.manifest.is_file():
            return []
        table = read_table(self.manifest, lambda cells: {"mask", "rater", "name"} <= set(cells), "mask, rater and name")
        return [dict(zip(table.header, cells, strict=True)) for _, cells in table.rows]

    def add_image(self, name: str, upload: Path) -> None:
        with self._lock:
            self.keep()
            folder = self.folder / "images"
            write_bytes(
                file := folder / (_free_name(folder, name) + split_suffix(upload.name)[1]), upload.read_bytes(), True
            )
            self.keep(uploads={name: path_text(file, self.folder)})

    def add_label(
        self, name: str, image: ImageFiles, grid: Grid, author: str, masks: Mapping[str, Mask], about: Mapping[str, Row]
    ) -> None:
        """`masks` and the further columns in `about` are by structure. One that is left out keeps its earlier mask."""
        with self._lock:
            self.keep()
            rows = self.rows()
            if not (self.folder / CONFIG_NAME).exists():
                write_config(self.folder / CONFIG_NAME, self._config)
            author = self.spelt(author)
            rows = [
                row
                for row in rows
                if (row["name"], row["rater"]) != (name, author) or row.get("structure") not in masks
            ]
            subfolders = safe_names(self.record.structures)
            for structure, mask in masks.items():
                folder = self.folder / "masks" / safe_names([author])[author] / subfolders[structure]
                file = write_map(folder, _free_name(folder, name), mask * np.uint8(255), grid)
                row = image_columns(image, lambda file: path_text(file, self.folder))
                row |= {"mask": path_text(file, self.folder), "rater": author, "structure": structure, "name": name}
                rows.append(row | about[structure])
            write_manifest(self.manifest, rows)

    def masks(self, name: str, author: str, grid: Grid) -> dict[str, Mask]:
        """By structure, an author's latest."""
        files = {
            str(row["structure"]): self.folder / str(row["mask"])
            for row in self.rows()
            if row["name"] == name and folded(row["rater"] or "") == folded(author)
        }
        return {
            structure: read_labels(OnGrid(file, grid) if grid.dimensions == 3 else file).labels > 0
            for structure, file in files.items()
        }

    def spelt(self, author: str) -> str:
        """Ann and ann are one person."""
        return next((str(row["rater"]) for row in self.rows() if folded(row["rater"] or "") == folded(author)), author)


def _free_name(folder: Path, name: str) -> str:
    return safe_names([name], [split_suffix(file.name)[0] for file in folder.glob("*")])[name]
