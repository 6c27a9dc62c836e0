"""The project's folder as a data set. The database holds every mask, so these files can always be made again."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from raterseg.core.digest import digest
from raterseg.core.errors import RatersegError, warn
from raterseg.core.grids import Grid
from raterseg.core.names import safe_names
from raterseg.core.sources import UnreadableError
from raterseg.data.decisions.verdicts import MODEL_LABELLED, Verdict
from raterseg.data.manifest import MANIFEST_NAME, write_manifest
from raterseg.data.masks.slab_masks import SlabMasks
from raterseg.data.outputs import write_masks
from raterseg.storage.output import remove_leftovers, write_bytes
from raterseg.storage.tables import write_table
from raterseg.web.annotate.project import Project
from raterseg.web.review.candidates import unpacked_masks

ANSWERS_NAME = "answers.csv"


class DatasetFiles:
    """No mask's file is ever changed, and the manifest is replaced whole, so it can be read at any time."""

    def __init__(self, project: Project) -> None:
        self._project, self._lock = project, threading.Lock()
        self.manifest, self.revision = project.folder / MANIFEST_NAME, 0

    def write_masks(self, task: sqlite3.Row, verdict: Verdict, grid: Grid) -> dict[str, str]:
        """Gives their files by structure, which is blank if there is only one."""
        project, structures = self._project, self._project.structures
        stored = project.database.masks(verdict.masks)
        masks = unpacked_masks(stored, structures.names, grid.shape, project.database.file)
        name = f"{task['name']}.{digest([task['id'], verdict.masks, verdict.pixels], 6)}"
        packed = SlabMasks.of(masks, len(structures), grid.shape)
        files = write_masks(project.folder / "masks" / task["folder"], name, packed, structures, grid, masks)
        return {structure or "": file.relative_to(project.folder).as_posix() for structure, file in files.items()}

    def drawn(self) -> Iterator[tuple[sqlite3.Row, Verdict]]:
        """The answers that are masks of the data set."""
        for task in self._project.tasks():
            if (verdict := self._project.verdict(task)) and _is_in_data_set(task, verdict):
                yield task, verdict

    def update(self) -> None:
        """If the disk is full, the answers are still safe, and the next update makes up for this one."""
        with self._lock:
            try:
                self._write_tables()
            except RatersegError as error:
                warn(f"The manifest is behind the project. {error}")
            self.revision += 1

    def restore(self) -> None:
        """At the start: write what a crash has left out, and remove the files of answers that were replaced."""
        project, used = self._project, set[str]()
        for task, verdict in self.drawn():
            used.update(files := json.loads(task["masks"]).values())
            if not all((project.folder / file).is_file() and (project.folder / file).stat().st_size for file in files):
                with suppress(UnreadableError):  # the check of the images has said so
                    self.write_masks(task, verdict, project.read(task).grid)
        self._write_tables()
        replaced = project.database.rows(
            "SELECT files FROM answers WHERE id NOT IN (SELECT answer FROM tasks WHERE answer)"
        )
        for file in {file for row in replaced for file in json.loads(row[0]).values()} - used:
            if (path := (project.folder / file).resolve()).is_relative_to(project.folder.resolve() / "masks"):
                path.unlink(missing_ok=True)
        remove_leftovers(project.folder)
        remove_leftovers(project.folder / "masks", below_too=True)

    def _write_tables(self) -> None:
        project, rows, answers = self._project, [], []
        tasks = sorted(project.tasks(), key=lambda task: (task["name"], task["rater"]))
        has_splits = any(task["split"] for task in tasks)
        repeated = {(task["rater"], task["image"]) for task in tasks if task["kind"] == "repeat" and task["answer"]}
        for task in tasks:
            if not (verdict := project.verdict(task)):
                continue
            about = [
                task["name"],
                task["author"],
                task["kind"],
                answer_of(verdict),
                round(task["seconds"]),
                verdict.when,
            ]
            answers.append(about)
            if _is_in_data_set(task, verdict):
                columns = {
                    "rater": task["author"],
                    "split": task["split"] or "train" * has_splits,
                    "group": task["group"],
                }
                attempt = "2" if task["kind"] == "repeat" else "1" * ((task["rater"], task["image"]) in repeated)
                columns |= {"attempt": attempt, "clicks": "yes" if task["has_clicks"] else "no"}
                if verdict.is_model_labelled:
                    columns |= {"origin": MODEL_LABELLED, "edited": "yes" if verdict.edited else "no"}
                for structure, file in json.loads(task["masks"]).items():
                    rows.append(json.loads(task["files"]) | {"mask": file, "structure": structure} | columns)
        self._set_aside_edits()
        if rows:
            write_manifest(self.manifest, rows)
        else:
            write_table(self.manifest, ("image", "mask", "rater"), ())
        project.database.set("manifest", _checksum(self.manifest))
        write_table(project.folder / ANSWERS_NAME, ("image", "rater", "turn", "answer", "seconds", "when"), answers)

    def _set_aside_edits(self) -> None:
        if self.manifest.is_file() and self._project.database.setting("manifest") not in (
            None,
            _checksum(self.manifest),
        ):
            name = safe_names(["manifest-edited"], [file.stem for file in self.manifest.parent.glob("*.csv")])
            kept = self.manifest.with_stem(name["manifest-edited"])
            write_bytes(kept, self.manifest.read_bytes())
            warn(f"{self.manifest} is rewritten with every answer. Your changes to it are kept in {kept.name}.")


def answer_of(verdict: Verdict) -> str:
    if verdict.status == "flagged":
        return "cannot judge"
    return "drawn" if verdict.edited or verdict.is_model_labelled else "nothing here"


def _is_in_data_set(task: sqlite3.Row, verdict: Verdict) -> bool:
    return verdict.status == "accepted" and task["kind"] != "practice" and verdict.pixels == task["pixels"]


def _checksum(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
