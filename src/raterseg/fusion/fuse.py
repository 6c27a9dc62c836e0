"""`fuse`: one mask per image, with a manifest of the result."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from raterseg.arrays import Floats, Mask
from raterseg.data.config import CONFIG_NAME, DatasetConfig, write_config
from raterseg.data.dataset import Case, Dataset, rater_indices
from raterseg.data.exclusions import without_listed
from raterseg.data.load import DataLike, open_dataset
from raterseg.data.manifest import MANIFEST_NAME, path_text, write_manifest
from raterseg.data.outputs import FUSION_NAME, with_written_labels, write_layers, write_masks
from raterseg.data.splits import check_splits
from raterseg.data.structures import Structures
from raterseg.errors import RatersegError, counted, listed, unknown
from raterseg.fusion.rules import RULES, Rule
from raterseg.io.digest import digest
from raterseg.io.journal import Journal
from raterseg.io.names import original_name
from raterseg.io.output import write_json
from raterseg.io.pictures import read_image, write_image
from raterseg.io.tools.coco import COCO_NAME, coco_objects, write_coco
from raterseg.metrics.agreement import vote_share
from raterseg.progress import tracked

FORMAT_VERSION = 1


def fuse(
    data: DataLike,
    output: str | os.PathLike[str],
    *,
    method: str = "majority",
    exclude: str | os.PathLike[str] | None = None,
    coco: bool = False,
    resume: bool = False,
    verbose: bool = False,
) -> Path:
    """Write each image's fused mask into a new or empty folder, and return the path of its manifest.

    `method` is majority, mean, union, intersection, staple or staple-pooled. `exclude` lists masks to leave out.
    With `coco`, the masks are also written as `coco.json`. An image with an unreadable file is passed over, and
    reported in one error at the end.
    """
    folder = Path(output)
    if method not in RULES:
        raise unknown("fusion method", method, RULES)
    loaded = data if isinstance(data, Dataset) else open_dataset(data, "defer", verbose=verbose)
    dataset = without_listed(loaded, exclude)
    check_splits(dataset)
    rule = RULES[method](dataset)
    if coco and (rule.soft or dataset.dimensions != 2):
        raise RatersegError("COCO holds neither soft masks nor volumes. Drop --coco.")
    layout = dataset.structures
    if rule.soft or any(mask.structure is not None for mask in dataset.annotations):
        layout = replace(layout, labels=())  # one picture could not say that a structure is absent
    cases = {case.name: case for case in dataset.cases}
    # A pooled rule's result for each image depends on all the others.
    context = digest((layout.content, dataset.reader.content, rule.reliability))
    stamps = {name: f"{case.digest} {case.masks_digest} {context}" for name, case in cases.items()}
    stamps |= dict.fromkeys(dataset.unreadable, "unreadable")
    journal = Journal(folder, FUSION_NAME, {"method": method, "coco": coco}, stamps, resume)
    if journal.was_finished:
        return folder / MANIFEST_NAME
    to_do = [cases[name] for name in journal.to_do() if name in cases]
    for case in tracked(to_do, "Fusing", len(to_do), verbose):
        journal.add(case.name, _fuse_case(folder, dataset, case, rule, layout, coco))
    for entries in journal.finishing():
        _write_manifest(folder, dataset, entries)
        _write_config(folder, dataset, layout, rule)
        if coco:
            images = {original_name(name, Path(entry["image"])): entry["coco"] for name, entry in entries.items()}
            write_coco(folder / COCO_NAME, layout.names, images)
        record = {"method": method, "images": len(dataset), "masks": len(dataset.annotations), **journal.record}
        write_json(folder / FUSION_NAME, {"format_version": FORMAT_VERSION, **record, "reliability": rule.reliability})
    if dataset.unreadable:
        raise listed(
            f"{counted(len(dataset.unreadable), 'file')} could not be read; {counted(len(dataset), 'image')} fused.",
            dataset.unreadable,
            "Mend these files and go on with --resume, or add --skip-bad too, to fuse their images' other masks.",
        )
    return folder / MANIFEST_NAME


def _fuse_case(folder: Path, data: Dataset, case: Case, rule: Rule, layout: Structures, coco: bool) -> dict[str, Any]:
    """Gives what the shared files need to know of it."""
    image, scores = _image_file(folder, case), _scores(data, case, rule, layout)
    files = _write_case(folder, data, case, scores, rule, layout)
    return {
        "image": path_text(image, folder),
        "masks": [(structure, path.relative_to(folder).as_posix()) for structure, path in files.items()],
        "coco": coco_objects(data.structures.decide(scores)) if coco else None,
    }


def _write_manifest(folder: Path, data: Dataset, entries: dict[str, Any]) -> None:
    attributes = [
        column
        for column in data.attributes
        if all(len({mask.attributes[column] for mask in case.annotations}) == 1 for case in data.cases)
    ]
    rows = [
        {"image": entries[case.name]["image"], "mask": mask, "structure": structure}
        | {"split": case.split, "group": case.group}
        | {column: case.annotations[0].attributes[column] for column in attributes}
        for case in data.cases
        for structure, mask in entries[case.name]["masks"]
    ]
    write_manifest(folder / MANIFEST_NAME, rows)


def _scores(data: Dataset, case: Case, rule: Rule, layout: Structures) -> Floats:
    """`[K, H, W]`; NaN for a structure that no mask covers."""
    masks, covers = data.read_masks(case), data.annotated(case)
    scores = np.full(masks.shape[1:], np.nan, np.float32)
    for structure, present in enumerate(covers.T):
        if present.any():
            annotations = [mask for mask, is_present in zip(case.annotations, present, strict=True) if is_present]
            scores[structure] = rule.score(masks[present, structure], annotations, structure)
    if rule.settles_classes and layout.has_rivals and covers.all():
        _settle_classes(scores, masks, rater_indices(case.annotations))
    return scores


def _write_case(
    folder: Path, data: Dataset, case: Case, scores: Floats, rule: Rule, layout: Structures
) -> dict[str | None, Path]:
    if layout.fit_one_picture and not rule.soft:
        return write_masks(folder, case.name, data.structures.decide(scores), layout, case.grid)
    pictures = (
        np.rint(255 * np.nan_to_num(scores) - 1e-3) if rule.soft else np.uint8(255) * data.structures.decide(scores)
    )
    layers = [
        picture.astype(np.uint8) if drawn else None
        for picture, drawn in zip(pictures, np.any(data.annotated(case), axis=0), strict=True)
    ]
    return write_layers(folder, case.name, layers, layout, case.grid)


def _settle_classes(scores: Floats, masks: Mask, drawn_by: list[int]) -> None:
    """Raters who agree that something is there, and differ on what, should not leave a hole."""
    holes = (vote_share(np.any(masks, axis=1), drawn_by) > 0.5) & (scores.max(axis=0) <= 0.5)
    shares = vote_share(masks[:, :, holes], drawn_by)
    scores[:, holes] = np.where(shares == shares.max(axis=0), 0.51, 0)


def _image_file(folder: Path, case: Case) -> Path:
    """An image that is in no file of its own is written beside the masks."""
    if isinstance(case.source, Path):
        return case.source
    return write_image(folder / "images" / case.name, read_image(case.source))


def _write_config(folder: Path, data: Dataset, layout: Structures, rule: Rule) -> None:
    config = DatasetConfig(
        spacing=data.spacing, invert=False, soft=rule.soft, apply_exif=data.reader.apply_exif, modality=data.modality
    )
    write_config(folder / CONFIG_NAME, with_written_labels(config, layout))
