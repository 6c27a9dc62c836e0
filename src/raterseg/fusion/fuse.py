"""A fusion from start to end: one mask per image, with a manifest of the result."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from raterseg.core.crops import stacked, whole_box
from raterseg.core.digest import digest
from raterseg.core.errors import RatersegError, argument, counted, listed
from raterseg.core.names import original_name
from raterseg.core.progress import tracked
from raterseg.data.cases import Case
from raterseg.data.dataset import Dataset
from raterseg.data.decisions.exclusions import chosen_masks
from raterseg.data.decisions.verdicts import MODEL_LABELLED
from raterseg.data.outputs import FUSION_NAME, check_format
from raterseg.data.splits import check_splits
from raterseg.discovery.load import DataLike, open_dataset
from raterseg.fusion.card import write_card
from raterseg.fusion.merging import Merged, merge
from raterseg.fusion.object_table import object_rows, write_objects
from raterseg.fusion.provenance import write_provenance
from raterseg.fusion.refinement import Refinement
from raterseg.fusion.rules import DEFAULT_METHOD, Rule, check_method, make_rule
from raterseg.fusion.shortfalls import shrunk_structures, warn_of_left_out, warn_of_shrunk
from raterseg.fusion.writing import FusedFolder
from raterseg.io.tools.coco import COCO_NAME, coco_objects, write_coco
from raterseg.storage.journal import PROGRESS_FOLDER, Journal
from raterseg.storage.output import sole_writer, write_json
from raterseg.storage.stored import StoredFormat

FORMAT_VERSION = 1
PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class _Begun:
    job: dict[str, Any]


def _begun(folder: Path) -> dict[str, Any]:
    """The arguments of the run that is in the folder, if there is one."""
    records = (folder / PROGRESS_FOLDER / "job.json", folder / FUSION_NAME)
    return next((StoredFormat(_Begun).read(record).job for record in records if record.is_file()), {})


def default_method(folder: Path, resume: bool) -> str:
    return str(_begun(folder).get("--method", DEFAULT_METHOD)) if resume else DEFAULT_METHOD


def run_fusion(
    data: DataLike,
    output: PathLike,
    method: str = DEFAULT_METHOD,
    *,
    exclude: PathLike | None = None,
    exclude_raters: Sequence[str] = (),
    decisions: PathLike | None = None,
    format: str | None = None,
    coco: bool = False,
    with_images: bool = False,
    resume: bool = False,
    verbose: bool = False,
    refinement: Callable[[Dataset], Refinement] | None = None,
) -> Dataset:
    """Gives the masks that went in. `refinement` is called with those, after every check."""
    folder = Path(output)
    check_method(method)
    loaded = data if isinstance(data, Dataset) else open_dataset(data, "defer", verbose=verbose)
    if not loaded.cases:
        raise RatersegError(f"{loaded.origin}: there is no image to fuse. Give a data set, or a split, that has some.")
    dataset = chosen_masks(loaded, exclude, decisions).without_raters(exclude_raters)
    check_splits(dataset)
    rule = make_rule(method, dataset)
    if coco and (rule.soft or dataset.dimensions != 2):
        raise RatersegError(f"COCO holds neither soft masks nor volumes. Drop {argument('coco', True)}.")
    if coco or with_images:
        dataset.require_images(argument("coco" if coco else "with_images", True))
    images = (case.source for case in dataset.cases)
    check_format(format, images, dataset.structures.names, volumetric=dataset.dimensions == 3, soft=rule.soft)
    with sole_writer(folder):
        files = FusedFolder(folder, dataset, rule.soft, format, with_images)
        coco = coco or (files.has_objects and dataset.dimensions == 2 and dataset.has_images)
        _Run(files, method, rule, coco, refinement(dataset) if refinement else None).finish(resume, verbose)
    if dataset.unreadable:
        raise listed(
            f"{counted(len(dataset.unreadable), 'file')} could not be read; {counted(len(dataset), 'image')} fused.",
            dataset.unreadable,
            f"Mend these files and go on with {argument('resume', True)}, or add {argument('skip_bad', True)} too, to "
            "fuse their images' other masks.",
        )
    return dataset


@dataclass(frozen=True)
class _Run:
    files: FusedFolder
    method: str
    rule: Rule
    coco: bool
    refinement: Refinement | None

    def finish(self, resume: bool, verbose: bool) -> None:
        job: dict[str, object] = {"method": self.method, "coco": self.coco, "format": self.files.format}
        job |= {"model": self.refinement.fingerprint} if self.refinement else {}
        begun = _begun(self.files.folder) if resume else {}
        # A run that 0.2 began has neither this argument, nor the images' grids in its stamps.
        is_current = not begun or "--with-images" in begun
        job |= {"with_images": self.files.with_images} if is_current or self.files.with_images else {}
        journal = Journal(self.files.folder, FUSION_NAME, job, self._stamps(is_current), resume)
        if journal.was_finished:
            return
        cases = {case.name: case for case in self.files.data.cases}
        to_do = [cases[name] for name in journal.to_do() if name in cases]
        for case in tracked(to_do, "Fusing", len(to_do), verbose):
            journal.add(case.name, self._fuse_case(case))
        for entries in journal.finishing():
            self._write_shared(entries, journal.record)

    def _stamps(self, with_grids: bool) -> dict[str, str]:
        files, data = self.files, self.files.data
        # A pooled rule's result for each image depends on all the others.
        context = digest((files.layout.content, data.reader.content, self.rule.reliability))
        context += f" {files.on_label}" if files.on_label != 255 else ""
        context += f" {digest(json.dumps(self.refinement.note))}" if self.refinement else ""
        stamps = {
            case.name: f"{case.digest} {case.masks_digest} {context}" + f" {case.grid_digest}" * with_grids
            for case in data.cases
        }
        return stamps | dict.fromkeys(data.unreadable, "unreadable")

    def _fuse_case(self, case: Case) -> dict[str, Any]:
        """Gives what the shared files need to know of it."""
        files, names = self.files, self.files.layout.names
        merged = merge(files.data, case, self.rule, self.refinement.refine if self.refinement else None)
        by_model = [names[structure] for structure in merged.masks if _is_model_labelled(case, merged, structure)]
        written = files.write_masks(case, merged, self._algorithm(case, merged), automatic=bool(by_model))
        entry: dict[str, Any] = {
            "image": files.write_image(case),
            "ignored": files.write_ignored(case),
            "masks": [(structure, path.relative_to(files.folder).as_posix()) for structure, path in written.items()],
            "coco": None,
            "shrunk": {} if files.soft else shrunk_structures(merged, files.layout),
            "model_labelled": by_model,
        }
        if files.has_objects:
            entry["objects"] = [
                row for k, fused in merged.objects.items() for row in object_rows(case, names[k], fused)
            ]
        if self.coco:
            maps = {structure: fused.numbers for structure, fused in merged.objects.items()} or merged.masks
            entry["coco"] = coco_objects(
                stacked(maps, len(names), whole_box(case.shape), int if merged.objects else bool)
            )
        return entry

    def _algorithm(self, case: Case, merged: Merged) -> str:
        if all(mask.settled for mask in case.annotations):
            return "review"
        return self.method + " with a model" * bool(merged.refined)

    def _write_shared(self, entries: dict[str, Any], job: dict[str, Any]) -> None:
        files, folder, data = self.files, self.files.folder, self.files.data
        files.write_manifest(entries)
        files.write_config()
        if self.coco:
            images = {original_name(name, Path(entry["image"])): entry["coco"] for name, entry in entries.items()}
            write_coco(folder / COCO_NAME, files.layout.names, images)
        model = {"fingerprint": self.refinement.fingerprint, **self.refinement.note} if self.refinement else None
        write_provenance(files, entries, {"raterseg": version("raterseg"), "method": self.method, "model": model})
        if files.with_images:
            write_card(folder, data, self.method, entries, files.has_objects)
        shrunk = {name: entry["shrunk"] for name, entry in entries.items() if entry.get("shrunk")}
        record = {"method": self.method, "images": len(data), "masks": len(data.annotations), **job}
        record |= {"reliability": self.rule.reliability, "left_out": dict(data.left_out), "shrunk": shrunk}
        record |= {"objects": write_objects(folder, data, entries)} if files.has_objects else {}
        write_json(folder / FUSION_NAME, {"format_version": FORMAT_VERSION, **record})
        warn_of_left_out(folder / FUSION_NAME, data)
        warn_of_shrunk(folder / FUSION_NAME, data, shrunk)


def _is_model_labelled(case: Case, merged: Merged, structure: int) -> bool:
    """Whether a model had a say, here or in a mask that went in."""
    origins = (mask.attributes.get("origin") for mask in case.annotations if mask.covers(structure))
    return structure in merged.refined or MODEL_LABELLED in origins
