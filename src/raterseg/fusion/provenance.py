"""`provenance.json`: for each image of a fusion, what went in, what was left out and why, and what came out."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from raterseg.core.names import shown_path
from raterseg.core.sources import file_of, files_of
from raterseg.data.cases import Annotation, Case, UnusedMask
from raterseg.data.dataset import Dataset
from raterseg.data.manifest import path_text
from raterseg.fusion.writing import FusedFolder
from raterseg.io.pictures.labels import label_text
from raterseg.storage.output import write_json

PROVENANCE_NAME = "provenance.json"
FORMAT_VERSION = 1
_DECISION = ("decision", "decided_from", "edited", "decided_by")


def write_provenance(files: FusedFolder, entries: Mapping[str, Any], how: Mapping[str, Any]) -> None:
    """`entries` are the journal's, and `how` says what holds for the whole fusion."""
    folder, data = files.folder, files.data
    record = _Record(folder, data, files.with_images)
    unused = defaultdict(list)
    for mask in data.unused:
        unused[mask.case].append(record.unused(mask))
    images = {case.name: record.case(case, entries[case.name], unused[case.name]) for case in data.cases}
    left_out = {name: {"reason": reason, "masks_left_out": unused[name]} for name, reason in data.left_out.items()}
    document = {"format_version": FORMAT_VERSION, **how, "notes": data.notes, "skipped_input": data.skipped}
    write_json(folder / PROVENANCE_NAME, document | {"images": images, "images_left_out": left_out})


@dataclass
class _Record:
    folder: Path
    data: Dataset
    stands_alone: bool
    _files: dict[Path, dict[str, str | None]] = field(default_factory=dict)
    """One export may hold every mask, and is read once."""

    def case(self, case: Case, entry: Mapping[str, Any], unused: list[dict[str, Any]]) -> dict[str, Any]:
        columns, names = case.annotations[0].attributes, self.data.structures.names
        drawn = [name for index, name in enumerate(names) if any(mask.covers(index) for mask in case.annotations)]
        further = {"further_channels": list(map(self._file, files))} if (files := files_of(case.source)[1:]) else {}
        return {
            "image": self._file(file_of(case.source)) | {"pixels": case.digest} | further if case.has_image else None,
            "masks_used": [self._used(mask) for mask in case.annotations],
            "masks_left_out": unused,
            "review": {key: columns.get(key, "") for key in _DECISION} if columns.get("decision") else None,
            "results": [
                self._file(self.folder / file) | {"structures": [structure] if structure else drawn}
                for structure, file in entry["masks"]
            ],
            "model_labelled": entry.get("model_labelled", []),
        }

    def unused(self, mask: UnusedMask) -> dict[str, Any]:
        about = {"mask": mask.name, "rater": mask.rater, "structure": mask.structure, "reason": mask.reason}
        return about | {"files": [self._file(file) for file in mask.files]}

    def _used(self, mask: Annotation) -> dict[str, Any]:
        values = {str(label_text(label)): label_text(meant) for label, meant in mask.reading.values.items()}
        return {
            "mask": "settled in the review" if mask.settled else mask.name,
            "rater": mask.rater,
            "structures": [name for index, name in enumerate(self.data.structures.names) if mask.covers(index)],
            "files": [self._file(file) for file in mask.files],
            "pixels": mask.digest,
        } | ({"values_read_as": values} if values else {})

    def _file(self, file: Path | None) -> dict[str, str | None]:
        if file is None:
            return {"file": None, "sha256": None}
        if file not in self._files:
            is_named_only = self.stands_alone and not file.is_relative_to(self.folder)
            spelt = shown_path(file.absolute()) if is_named_only else path_text(file, self.folder)
            self._files[file] = {"file": spelt, "sha256": _sha256(file)}
        return self._files[file]


def _sha256(file: Path) -> str | None:
    """None for a folder of slices, and for a file that is missing."""
    try:
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
    except (OSError, ValueError):
        return None
