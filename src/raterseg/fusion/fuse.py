"""`fuse`: one mask per image, with a manifest of the result."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from raterseg.data.dataset import Case, Dataset
from raterseg.data.exclusions import without_listed
from raterseg.data.load import DataLike, open_dataset
from raterseg.data.manifest import MANIFEST_NAME
from raterseg.data.outputs import FUSION_NAME
from raterseg.data.splits import check_splits
from raterseg.data.structures import Structures
from raterseg.errors import RatersegError, argument, counted, listed, some, warn
from raterseg.fusion.merging import Merged, merge
from raterseg.fusion.rules import Rule, check_method, make_rule
from raterseg.fusion.writing import FusedFolder
from raterseg.io.digest import digest
from raterseg.io.journal import Journal
from raterseg.io.names import original_name
from raterseg.io.output import sole_writer, write_json
from raterseg.io.tools.coco import COCO_NAME, coco_objects, write_coco
from raterseg.progress import tracked

FORMAT_VERSION = 1
_LITTLE = 0.5
"""Of the smallest mask that went in."""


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
    check_method(method)
    loaded = data if isinstance(data, Dataset) else open_dataset(data, "defer", verbose=verbose)
    dataset = without_listed(loaded, exclude)
    check_splits(dataset)
    rule = make_rule(method, dataset)
    if coco and (rule.soft or dataset.dimensions != 2):
        raise RatersegError(f"COCO holds neither soft masks nor volumes. Drop {argument('coco', True)}.")
    if coco:
        dataset.require_images(argument("coco", True))
    with sole_writer(folder):
        _run(FusedFolder(folder, dataset, rule.soft), rule, {"method": method, "coco": coco}, resume, verbose)
    if dataset.unreadable:
        raise listed(
            f"{counted(len(dataset.unreadable), 'file')} could not be read; {counted(len(dataset), 'image')} fused.",
            dataset.unreadable,
            f"Mend these files and go on with {argument('resume', True)}, or add {argument('skip_bad', True)} too, to "
            "fuse their images' other masks.",
        )
    return folder / MANIFEST_NAME


def _run(files: FusedFolder, rule: Rule, job: dict[str, Any], resume: bool, verbose: bool) -> None:
    folder, data, layout = files.folder, files.data, files.layout
    cases = {case.name: case for case in data.cases}
    # A pooled rule's result for each image depends on all the others.
    context = digest((layout.content, data.reader.content, rule.reliability))
    context += f" {files.on_label}" if files.on_label != 255 else ""
    stamps = {name: f"{case.digest} {case.masks_digest} {context}" for name, case in cases.items()}
    journal = Journal(folder, FUSION_NAME, job, stamps | dict.fromkeys(data.unreadable, "unreadable"), resume)
    if journal.was_finished:
        return
    to_do = [cases[name] for name in journal.to_do() if name in cases]
    for case in tracked(to_do, "Fusing", len(to_do), verbose):
        journal.add(case.name, _write_case(files, case, merge(data, case, rule), layout, job["coco"]))
    for entries in journal.finishing():
        files.write_manifest(entries)
        files.write_config(layout)
        if job["coco"]:
            images = {original_name(name, Path(entry["image"])): entry["coco"] for name, entry in entries.items()}
            write_coco(folder / COCO_NAME, layout.names, images)
        shrunk = {name: entry["shrunk"] for name, entry in entries.items() if entry.get("shrunk")}
        record = {"method": job["method"], "images": len(data), "masks": len(data.annotations), **journal.record}
        record |= {"reliability": rule.reliability, "left_out": dict(data.left_out), "shrunk": shrunk}
        write_json(folder / FUSION_NAME, {"format_version": FORMAT_VERSION, **record})
        _warn_of_left_out(folder / FUSION_NAME, data)
        _warn_of_shrunk(folder / FUSION_NAME, data, shrunk)


def _write_case(files: FusedFolder, case: Case, merged: Merged, layout: Structures, coco: bool) -> dict[str, Any]:
    """Gives what the shared files need to know of it."""
    written = files.write_masks(case, merged, layout)
    entry: dict[str, Any] = {
        "image": files.write_image(case),
        "masks": [(structure, path.relative_to(files.folder).as_posix()) for structure, path in written.items()],
        "coco": None,
        "shrunk": {} if files.soft else _shrunk(merged, layout),
    }
    if coco:
        masks = np.zeros((len(layout), *case.shape), bool)
        for structure, crop in merged.masks.items():
            masks[structure][crop.box] = crop.values
        entry["coco"] = coco_objects(masks)
    return entry


def _shrunk(merged: Merged, structures: Structures) -> dict[str, dict[str, int]]:
    """The structures that every rater drew, and of which little is left."""
    return {
        structures.names[structure]: {
            "area": area,
            "smallest_mask": merged.smallest[structure],
            "tied": int(np.count_nonzero(merged.scores[structure].values == 0.5)),
        }
        for structure, crop in merged.masks.items()
        if (area := int(np.count_nonzero(crop.values))) < _LITTLE * merged.smallest[structure]
    }


def _warn_of_left_out(record: Path, data: Dataset) -> None:
    if lines := [f"{name}: {reason}" for name, reason in data.left_out.items()]:
        warn(str(listed(f"Not in the fused data set ({record} lists all {len(lines):,}):", lines)))


def _warn_of_shrunk(record: Path, data: Dataset, shrunk: Mapping[str, Mapping[str, Mapping[str, int]]]) -> None:
    losses = {
        f"{name}, {structure}" if len(data.structures) > 1 else name: sizes
        for name, found in shrunk.items()
        for structure, sizes in found.items()
    }
    if not losses:
        return
    unit = "pixels" if data.dimensions == 2 else "voxels"
    examples = (f"{place}: {sizes['area']:,} of {sizes['smallest_mask']:,} {unit}" for place, sizes in losses.items())
    cause = "The masks overlap little"
    if any(sizes["tied"] for sizes in losses.values()):
        cause = "A tie goes to the background, so two raters keep only what both drew"
    warn(
        f"On {counted(len(shrunk), 'image')}, every rater drew something, and the fused mask is under half the size "
        f"of the smallest ({some(examples)}; {record} lists all). {cause}. Have another rater draw these, settle "
        f"them with `raterseg review`, or fuse with {argument('method', 'union')} or {argument('method', 'mean')}."
    )
