"""`fuse`: one mask per image, with a manifest of the result."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from raterseg.arrays import Floats, Mask
from raterseg.data.config import CONFIG_NAME, DatasetConfig, write_config
from raterseg.data.dataset import Case, Dataset, hands
from raterseg.data.exclusions import without_listed
from raterseg.data.load import DataLike, as_dataset
from raterseg.data.manifest import MANIFEST_NAME
from raterseg.data.outputs import write_layers, write_masks
from raterseg.data.splits import check_splits
from raterseg.data.structures import Structures
from raterseg.errors import unknown
from raterseg.fusion.rules import RULES, Rule
from raterseg.io.output import check_output_folder, write_json
from raterseg.io.pictures import write_image
from raterseg.io.tables import write_table
from raterseg.metrics.agreement import vote_share
from raterseg.progress import tracked

FORMAT_VERSION = 1


def fuse(
    data: DataLike,
    output: str | os.PathLike[str],
    *,
    method: str = "majority",
    exclude: str | os.PathLike[str] | None = None,
    verbose: bool = False,
) -> Path:
    """Write each image's fused mask into a new or empty folder, and return the path of its manifest.

    `method` is majority, mean, union, intersection, staple or staple-pooled. `exclude` lists masks to leave out.
    """
    folder = Path(output)
    if method not in RULES:
        raise unknown("fusion method", method, RULES)
    check_output_folder(folder)
    dataset = without_listed(as_dataset(data, verbose), exclude)
    check_splits(dataset)
    rule = RULES[method](dataset)
    layout = dataset.structures
    if rule.soft or any(mask.structure is not None for mask in dataset.annotations):
        layout = replace(layout, labels=())  # one picture could not say that a structure is absent
    attributes = [
        column
        for column in dataset.attributes
        if all(len({mask.attributes[column] for mask in case.annotations}) == 1 for case in dataset.cases)
    ]
    rows = []
    for case in tracked(dataset.cases, "Fusing", len(dataset), verbose):
        image = _image_path(folder, dataset, case)
        for structure, path in _write_case(folder, dataset, case, rule, layout).items():
            own = [case.annotations[0].attributes[column] for column in attributes]
            rows.append([image, path.relative_to(folder).as_posix(), case.split, case.group, structure, *own])
    _write_description(
        folder, dataset, layout, rule, ["image", "mask", "split", "group", "structure", *attributes], rows
    )
    record = {"method": method, "images": len(dataset), "masks": len(dataset.annotations)}
    write_json(folder / "fusion.json", {"format_version": FORMAT_VERSION, **record, "reliability": rule.reliability})
    return folder / MANIFEST_NAME


def _write_case(folder: Path, data: Dataset, case: Case, rule: Rule, layout: Structures) -> dict[str | None, Path]:
    masks, covers = data.read_masks(case), data.covers(case)
    scores = np.full(masks.shape[1:], np.nan, np.float32)
    for structure, present in enumerate(covers.T):
        if present.any():
            annotations = [mask for mask, is_present in zip(case.annotations, present, strict=True) if is_present]
            scores[structure] = rule.score(masks[present, structure], annotations, structure)
    if rule.settles_classes and layout.has_rivals and covers.all():
        _settle_classes(scores, masks, hands(case.annotations))
    if layout.fit_one_picture and not rule.soft:
        return write_masks(folder, case.name, data.structures.decide(scores), layout)
    pictures = np.rint(255 * np.nan_to_num(scores) - 1e-3) if rule.soft else 255 * data.structures.decide(scores)
    layers = [
        picture.astype(np.uint8) if drawn else None
        for picture, drawn in zip(pictures, np.any(covers, axis=0), strict=True)
    ]
    return write_layers(folder, case.name, layers, layout)


def _settle_classes(scores: Floats, masks: Mask, drawn_by: list[int]) -> None:
    """Raters who agree that something is there, and differ on what, should not leave a hole."""
    holes = (vote_share(np.any(masks, axis=1), drawn_by) > 0.5) & (scores.max(axis=0) <= 0.5)
    shares = vote_share(masks[:, :, holes], drawn_by)
    scores[:, holes] = np.where(shares == shares.max(axis=0), 0.51, 0)


def _image_path(folder: Path, data: Dataset, case: Case) -> str:
    """Relative where possible, so that the result can move together with the data."""
    source = (
        case.source
        if isinstance(case.source, Path)
        else write_image(folder / "images" / case.name, data.read_image(case))
    )
    try:
        return Path(os.path.relpath(source.parent.resolve(), folder.resolve()), source.name).as_posix()
    except ValueError:  # on another drive
        return source.as_posix()


def _write_description(
    folder: Path, data: Dataset, layout: Structures, rule: Rule, header: list[str], rows: list[list[str | None]]
) -> None:
    used = [index for index in range(len(header)) if any(row[index] for row in rows)]
    write_table(folder / MANIFEST_NAME, [header[i] for i in used], ([row[i] or "" for i in used] for row in rows))
    config = DatasetConfig(spacing=data.spacing, invert=False, soft=rule.soft, apply_exif=data.reader.apply_exif)
    if len(layout) == 1:
        config = replace(config, structures={layout.names[0]: (255,)})
    elif layout.fit_one_picture:
        labels = dict(zip(layout.names, layout.labels, strict=True))
        config = replace(config, structures=labels, background=layout.background)
    write_config(folder / CONFIG_NAME, config)
