"""A data set in nnU-Net's raw format, with one fused label map for each training image."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raterseg.arrays import Array
from raterseg.data.crops import Crop
from raterseg.data.dataset import Case, Dataset
from raterseg.data.structures import Structures
from raterseg.errors import RatersegError, counted, some, warn
from raterseg.evaluation.coding import nested_pairs
from raterseg.evaluation.nnunet import identifier
from raterseg.fusion.merging import merge
from raterseg.fusion.rules import make_rule
from raterseg.io.channels import channel_order
from raterseg.io.formats import write_map
from raterseg.io.names import folded
from raterseg.io.nnunet import BACKGROUND, DESCRIPTION_NAME, IGNORE
from raterseg.io.output import write_json, write_text
from raterseg.io.pictures import write_image
from raterseg.progress import tracked


@dataclass(frozen=True)
class _LabelMap:
    """nnU-Net wants labels from 1 up. A structure that holds others is a region: its own label and theirs."""

    labels: dict[int, list[int]]
    """By structure, its own label first. Outer structures come first, so that inner ones are painted over them."""

    @classmethod
    def of(cls, structures: Structures) -> "_LabelMap":
        pairs = nested_pairs(structures)
        order = sorted(range(len(structures)), key=[inner for inner, _ in pairs].count)
        return cls(
            {
                outer: [
                    1 + rank,
                    *(1 + later for later in range(rank + 1, len(order)) if (order[later], outer) in pairs),
                ]
                for rank, outer in enumerate(order)
            }
        )

    @property
    def ignore(self) -> int:
        return len(self.labels) + 1

    def paint(self, masks: Mapping[int, Crop], case: Case) -> Array:
        """Wherever a structure that nobody drew could be, nnU-Net is told to ignore the pixels."""
        picture = np.zeros(case.shape, np.min_scalar_type(self.ignore))
        for structure, (label, *_) in self.labels.items():
            if structure in masks:
                picture[masks[structure].box][masks[structure].values] = label
        if absent := {label for structure, (label, *_) in self.labels.items() if structure not in masks}:
            holders = [label for label, *inner in self.labels.values() if absent.intersection(inner)]
            picture[np.isin(picture, [0, *holders])] = self.ignore
        return picture

    def loses(self, picture: Array, structure: int, mask: Crop) -> bool:
        return not np.isin(picture[mask.box][mask.values], [*self.labels[structure], self.ignore]).all()

    def description(self, names: Sequence[str], has_gaps: bool) -> dict[str, object]:
        has_regions = any(len(labels) > 1 for labels in self.labels.values())
        named = {names[structure]: labels if has_regions else labels[0] for structure, labels in self.labels.items()}
        order = {"regions_class_order": [labels[0] for labels in self.labels.values()]} if has_regions else {}
        return {"labels": {BACKGROUND: 0, **named, **({IGNORE: self.ignore} if has_gaps else {})}, **order}


def check_exportable(data: Dataset, folder: Path) -> None:
    data.require_images("an nnU-Net data set")
    if taken := [name for name in data.structures.names if name in (BACKGROUND, IGNORE)]:
        raise RatersegError(f"{data.origin}: nnU-Net keeps the name '{taken[0]}' for itself. Rename that structure.")
    uses = Counter(folded(identifier(case.name)) for case in data.cases)
    if alike := [case.name for case in data.cases if uses[folded(identifier(case.name))] > 1]:
        raise RatersegError(f"{data.origin}: {some(alike)} would get the same name in nnU-Net's folder. Rename one.")
    if not re.fullmatch(r"Dataset\d{3}_.+", folder.resolve().name):
        warn(f"nnU-Net finds {folder} only once it is in nnUNet_raw, with a name like Dataset501_Study.")


def write_nnunet_dataset(
    folder: Path, data: Dataset, splits: Sequence[Mapping[str, Sequence[str]]], fusion: str, verbose: bool
) -> None:
    """`splits` has the names of each fold's `train` and `val` images. All other images are for testing."""
    known = {name for split in splits for names in split.values() for name in names}
    training = data.with_cases(case for case in data.cases if case.name in known)
    rule, label_map = make_rule(fusion, training), _LabelMap.of(data.structures)
    channels, names = max(case.channels for case in data.cases), data.channel_names
    ending = (
        ".nii.gz" if data.dimensions == 3 else ".png" if all(case.dtype == "uint8" for case in data.cases) else ".tif"
    )
    with_gaps, covered = 0, set[str]()
    for case in tracked(data.cases, "Writing", len(data), verbose):
        name, image = identifier(case.name), data.read_image(case)
        values = image.values[channel_order(image.channel_names, channels, names, channels)] if names else image.values
        images = folder / ("imagesTr" if case.name in known else "imagesTs")
        for number, channel in enumerate(np.broadcast_to(values, (channels, *case.shape))):
            _write(images, f"{name}_{number:04}", channel, case, ending)
        if case.name in known:
            masks = merge(data, case, rule).masks
            picture = label_map.paint(masks, case)
            _write(folder / "labelsTr", name, picture, case, ending)
            with_gaps += len(masks) < len(data.structures)
            covered |= {data.structures.names[k] for k, mask in masks.items() if label_map.loses(picture, k, mask)}
    if covered:
        warn(f"nnU-Net has one label per pixel, so other structures cover a part of {some(sorted(covered), 6)}.")
    if with_gaps:
        warn(f"Nobody drew some structure on {counted(with_gaps, 'image')}. nnU-Net will ignore where it could be.")
    folds = [{role: [identifier(name) for name in names] for role, names in split.items()} for split in splits]
    write_text(folder / "splits_final.json", json.dumps(folds, indent=1) + "\n")
    # nnU-Net scales a channel by its name. The reader is named, as several of its own take TIFF files.
    description = {
        "channel_names": {
            str(number): "CT" if data.modality == "ct" else names[number] if names else f"channel {number}"
            for number in range(channels)
        },
        **label_map.description(data.structures.names, with_gaps > 0),
        "numTraining": len(training),
        "file_ending": ending,
        "overwrite_image_reader_writer": "SimpleITKIO" if data.dimensions == 3 else "NaturalImage2DIO",
        "description": f"Written by raterseg. The labels are the raters' masks, fused by the rule {fusion}.",
    }
    write_json(folder / DESCRIPTION_NAME, description)


def _write(folder: Path, name: str, values: Array, case: Case, ending: str) -> None:
    if ending == ".tif":
        write_image(folder / name, values[..., None].astype(np.promote_types(values.dtype, np.uint16)))
    else:
        write_map(folder, name, np.ascontiguousarray(values), case.grid)
