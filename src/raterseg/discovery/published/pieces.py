"""Layouts whose files are pieces of masks: Label Studio's PNG for each region, and KiTS's file for each instance."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array
from raterseg.core.sources import Computed, NoImage, file_of, split_suffix
from raterseg.data.manifest import Row
from raterseg.data.words import split_in
from raterseg.discovery.folders.matching import ImageIndex, path_parts
from raterseg.discovery.folders.pairing import image_columns
from raterseg.discovery.folders.raters import telling_parts
from raterseg.discovery.layout import Layout
from raterseg.io.listing import Listing
from raterseg.io.pictures.files import read_picture

_REGION = re.compile(
    r"task-(?P<task>\d+)-annotation-(?P<whole>\d+)-by-(?P<rater>[^-]*)-[^-]+-(?P<structure>.+)-(?P<piece>\d+)"
)
"""The part that is passed over is the name of the project's <BrushLabels> tag."""
_INSTANCE = re.compile(r"(?P<structure>.+)_instance-(?P<piece>\d+)_annotation-(?P<whole>\d+)")
_KITS_FUSED = re.compile(r"segmentation|aggregated_\w+_seg")


def piece_fields(path: Path) -> dict[str, str]:
    """What the name of such a file says. `whole` is the same for all pieces of one mask."""
    stem = split_suffix(path.name)[0]
    match = _REGION.fullmatch(stem) or _INSTANCE.fullmatch(stem)
    return match.groupdict() if match else {}


def label_studio_regions(listing: Listing) -> Layout | None:
    """The files name their task and not their image, so an image is found only if it is called `task-7` or `7`."""
    regions = {path: fields for path in listing.pictures if "task" in (fields := piece_fields(path))}
    if not regions:
        return None
    index = ImageIndex(listing, [path for path in listing.pictures if path not in regions])
    tasks = {path: fields["task"] for path, fields in regions.items()}
    images = {path: index.named(f"task-{task}", ()) or index.named(task, ()) for path, task in tasks.items()}
    has_images = any(images.values())
    layout = Layout(listing, "Label Studio's PNG for each region" + ", without images" * (not has_images))
    layout.leave_out(listing.pictures, "not named after a task, as task-7.png is. The JSON export names its images")
    raters = _region_raters(listing, regions)
    for path, fields in regions.items():
        values = {"rater": raters[path], "structure": fields["structure"], "piece": fields["piece"]}
        if not has_images:
            layout.add(NoImage(listing.root, f"task-{fields['task']}"), path, values)
        elif len(images[path]) == 1:
            layout.add(images[path][0], path, {**image_columns(listing, index, images[path][0]), **values})
        else:
            layout.leave_out([path], f"{'several images are' if images[path] else 'no image is'} named after its task")
    settle_pieces(layout)
    return layout


def _region_raters(listing: Listing, regions: dict[Path, dict[str, str]]) -> dict[Path, str]:
    """People who each run their own Label Studio are all its user 1, and only their folders tell them apart."""
    users = {path: "user-" * fields["rater"].isdecimal() + fields["rater"] for path, fields in regions.items()}
    folders = {path: path_parts(listing, path)[:-1] for path in regions}
    telling = telling_parts(((fields["task"], users[path]), folders[path]) for path, fields in regions.items())
    if telling <= {fields["structure"] for fields in regions.values()}:
        return users
    is_one_user = len(set(users.values())) == 1
    names = {path: [part for part in folders[path] if part in telling] for path in regions}
    return {path: "/".join(parts if parts and is_one_user else [*parts, users[path]]) for path, parts in names.items()}


def kits(listing: Listing) -> Layout | None:
    """The annotations' numbers are not people, so the masks stay unnamed."""
    instances = {path: fields for path in listing.pictures if (fields := piece_fields(path)) and "task" not in fields}
    if not instances:
        return None
    layout = Layout(listing, "KiTS, with each annotation's instances joined, and unnamed")
    fused = [path for path in listing.pictures if _KITS_FUSED.fullmatch(split_suffix(path.name)[0])]
    layout.leave_out(fused, "a fused mask, not a rater's")
    images = {path.parent: path for path in listing.pictures if split_suffix(path.name)[0] == "imaging"}
    folders = {path: path.parents[path.parent.name in ("instances", "segmentations")] for path in instances}
    has_images = not images.keys().isdisjoint(folders.values())
    layout.reading += ", without images" * (not has_images)
    for path, fields in instances.items():
        folder, split = folders[path], split_in(path_parts(listing, path)[:-1])
        values = {"structure": fields["structure"], "piece": fields["piece"], "annotation": fields["whole"]}
        if has_images and folder not in images:
            layout.leave_out([path], "a mask without an image")
        else:
            layout.add(images.get(folder) or NoImage(folder.parent, folder.name), path, {**values, "split": split})
    settle_pieces(layout)
    return layout


def settle_pieces(layout: Layout) -> None:
    """Where the files' names say which pieces make one mask, keep those together and the masks apart."""
    masks: dict[tuple[object, ...], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    others = []
    for row in layout.rows:
        if isinstance(row.mask, Path) and (fields := piece_fields(row.mask)):
            masks[file_of(row.image), row.rater, *row.attributes.values()][fields["whole"]].append(row)
        else:
            others.append(row)
    has_repeats = any(len(wholes) > 1 for wholes in masks.values())
    rows = [
        replace(row, attributes={**row.attributes, "repeat": str(number)}) if has_repeats else row
        for wholes in masks.values()
        for number, whole in enumerate(sorted(wholes, key=int), start=1)
        for row in wholes[whole]
    ]
    is_region = bool(rows) and "task" in _fields(rows[0])
    layout.rows = others + (_with_unused_labels(rows) if is_region else _complete(layout, rows))


def _fields(row: Row) -> dict[str, str]:
    return piece_fields(Path(row.mask_name))


def _complete(layout: Layout, rows: list[Row]) -> list[Row]:
    """Each instance is drawn apart, so an annotation that lacks one says nothing about it."""
    instances: dict[tuple[object, str], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for row, fields in zip(rows, map(_fields, rows), strict=True):
        instances[file_of(row.image), fields["structure"]][fields["whole"]].add(fields["piece"])
    kept = []
    for row, fields in zip(rows, map(_fields, rows), strict=True):
        drawn = instances[file_of(row.image), fields["structure"]]
        if lacking := sorted(set().union(*drawn.values()) - drawn[fields["whole"]]):
            layout.leave_out([layout.root / row.mask_name], f"its annotation lacks instance {lacking[0]}")
        else:
            kept.append(row)
    return kept


def _with_unused_labels(rows: list[Row]) -> list[Row]:
    """An annotation without a file for a label has none of it, if the person uses that label at all."""
    labels: dict[str | None, dict[str | None, None]] = defaultdict(dict)
    annotations = defaultdict(list)
    for row in rows:
        labels[row.rater][row.structure] = None
        annotations[file_of(row.image), row.rater, _fields(row)["whole"]].append(row)
    blanks = [
        replace(first, mask=_blank(first.mask), mask_name=f"{first.mask_name}#{label}", structure=label, piece=None)
        for first, *others in annotations.values()
        for label in labels[first.rater]
        if isinstance(first.mask, Path) and all(row.structure != label for row in (first, *others))
    ]
    return rows + blanks


def _blank(like: Path) -> Computed:
    return Computed(like, partial(_nothing_on, like))


def _nothing_on(picture: Path) -> Array:
    return np.zeros(read_picture(picture).pixels.shape[:2], bool)
