"""A data set in nnU-Net's raw format, with one fused label map for each training image."""

import json
import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Array
from raterseg.core.channels import channel_order
from raterseg.core.errors import RatersegError, counted, some, warn
from raterseg.core.names import folded
from raterseg.core.progress import tracked
from raterseg.data.cases import Case
from raterseg.data.dataset import Dataset
from raterseg.fusion.merging import merge
from raterseg.fusion.rules import make_rule
from raterseg.io.formats import write_map
from raterseg.io.nnunet import BACKGROUND, DESCRIPTION_NAME, IGNORE, SPLITS_NAME, LabelMap, identifier, scaling_name
from raterseg.io.pictures.files import write_image
from raterseg.io.volumes.itk import opens_in_itk
from raterseg.storage.output import write_json, write_text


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
    rule, label_map = make_rule(fusion, training), LabelMap.of(len(data.structures), data.structures.nested_pairs)
    channels, names = max(case.channels for case in data.cases), data.channel_names
    ending = (
        ".nii.gz" if data.dimensions == 3 else ".png" if all(case.dtype == "uint8" for case in data.cases) else ".tif"
    )
    with_gaps, has_ignored, covered = 0, False, set[str]()
    for case in tracked(data.cases, "Writing", len(data), verbose):
        name, image = identifier(case.name), data.read_image(case)
        values = image.values[channel_order(image.channel_names, channels, names, channels)] if names else image.values
        images = folder / ("imagesTr" if case.name in known else "imagesTs")
        for number, channel in enumerate(np.broadcast_to(values, (channels, *case.shape))):
            _write(images, f"{name}_{number:04}", channel, case, ending)
        if case.name in known:
            masks = merge(data, case, rule).masks
            picture = label_map.paint(masks, case.shape)
            if ignored := data.ignored_by_all(case):
                picture[ignored.box][ignored.values], has_ignored = label_map.ignore, True
            _write(folder / "labelsTr", name, picture, case, ending)
            with_gaps += len(masks) < len(data.structures)
            covered |= {data.structures.names[k] for k, mask in masks.items() if label_map.loses(picture, k, mask)}
    if covered:
        warn(f"nnU-Net has one label per pixel, so other structures cover a part of {some(sorted(covered), 6)}.")
    if with_gaps:
        warn(f"Nobody drew some structure on {counted(with_gaps, 'image')}. nnU-Net will ignore where it could be.")
    folds = [{role: [identifier(name) for name in names] for role, names in split.items()} for split in splits]
    write_text(folder / SPLITS_NAME, json.dumps(folds, indent=1) + "\n")
    scalings = list(map(scaling_name, names)) or [f"channel {number}" for number in range(channels)]
    # The reader is named, as several of its own take TIFF files.
    description = {
        "channel_names": {str(number): "CT" if data.modality == "ct" else name for number, name in enumerate(scalings)},
        **label_map.description(data.structures.names, with_gaps > 0 or has_ignored),
        "numTraining": len(training),
        "file_ending": ending,
        "overwrite_image_reader_writer": _reader(folder, ending),
        "description": f"Written by raterseg. The labels are the raters' masks, fused by the rule {fusion}.",
    }
    write_json(folder / DESCRIPTION_NAME, description)


def _reader(folder: Path, ending: str) -> str:
    if ending != ".nii.gz":
        return "NaturalImage2DIO"
    return "SimpleITKIO" if all(map(opens_in_itk, folder.glob(f"images*/*_0000{ending}"))) else "NibabelIO"


def _write(folder: Path, name: str, values: Array, case: Case, ending: str) -> None:
    if ending == ".tif":
        write_image(folder / name, values[..., None].astype(np.promote_types(values.dtype, np.uint16)))
    else:
        with warnings.catch_warnings(action="ignore"):  # that ITK refuses a shear is for `_reader` to find
            write_map(folder, name, np.ascontiguousarray(values), case.grid)
