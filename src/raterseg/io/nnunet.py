"""nnU-Net's files, and the Medical Segmentation Decathlon's: `dataset.json`, the names of cases, and label maps."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from raterseg.core.arrays import Array, Shape
from raterseg.core.channels import checked_names
from raterseg.core.crops import Crop
from raterseg.core.errors import RatersegError
from raterseg.storage.stored import read_document
from raterseg.storage.text import read_text

DESCRIPTION_NAME = "dataset.json"
SPLITS_NAME = "splits_final.json"
BACKGROUND, IGNORE = "background", "ignore"
NUMBERED = re.compile(r"(.+)_(\d{4})")
"""nnU-Net's stem for a case's channel."""


@dataclass(frozen=True)
class Description:
    channels: tuple[str, ...]
    """Distinct, though the file may use one name for several, as it also chooses their scaling."""
    labels: dict[str, tuple[int, ...]]
    """A region has several values. Neither the background nor `IGNORE` is among them."""
    ignored: int | None


def read_description(folder: Path) -> Description | None:
    """None if the folder has no such file, or one that describes no channels."""
    if not (path := folder / DESCRIPTION_NAME).is_file():
        return None
    try:
        document = json.loads(read_text(path))
        channels = document.get("channel_names") or document.get("modality") if isinstance(document, dict) else None
        return _description(channels, document["labels"]) if isinstance(channels, dict) else None
    except json.JSONDecodeError as error:
        raise RatersegError(f"{path}: not valid JSON at line {error.lineno} ({error.msg}). Mend it.") from error
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError, RatersegError) as error:
        example = '{"channel_names": {"0": "CT"}, "labels": {"background": 0, "liver": 1}}'
        raise RatersegError(f"{path}: its channels or labels cannot be read. Write them as in {example}.") from error


def predicted_labels(folder: Path) -> dict[str, tuple[int, ...]]:
    """From the `dataset.json` that nnU-Net leaves with its predictions, in the file's order. Empty if there is none."""
    home = folder.resolve().parent.parent if folder.name == "validation" else folder  # <model>/fold_0/validation
    labels = read_document(path).get("labels") if (path := home / DESCRIPTION_NAME).is_file() else None
    if not isinstance(labels, dict) or BACKGROUND not in labels:
        return {}
    try:
        return {name: values for name, values in _values(labels).items() if name not in (BACKGROUND, IGNORE)}
    except (TypeError, ValueError, OverflowError) as error:
        raise RatersegError(f"{path}: its labels are not whole numbers. Restore it from nnU-Net's data set.") from error


def read_first_fold(folder: Path) -> tuple[Path, dict[str, str]] | None:
    """A raw data set's `splits_final.json`, and the split of each case in its first fold."""
    homes = folder, folder.parent.parent / "nnUNet_preprocessed" / folder.name
    if not (path := next((home / SPLITS_NAME for home in homes if (home / SPLITS_NAME).is_file()), None)):
        return None
    try:
        fold = json.loads(read_text(path))[0]
        splits = {str(case): split for split in ("val", "train") for case in fold[split]}
    except (LookupError, TypeError, ValueError) as error:
        example = '[{"train": ["case1", "case2"], "val": ["case3"]}]'
        raise RatersegError(f"{path}: its folds cannot be read. Write them as in {example}.") from error
    return path, splits


def scaling_name(channel: str) -> str:
    """nnU-Net scales a channel by its name, so one that was repeated loses the number that `Description` gave it."""
    return re.sub(r"(?i)^(ct|nonorm|rescale_to_0_1|rgb_to_0_1)-\d+$", r"\1", channel)


def identifier(image: str) -> str:
    """nnU-Net keeps all its cases in one folder."""
    return image.replace("/", "--")


def channels_by_case(files: dict[str, Path]) -> dict[str, dict[int, Path]]:
    cases: dict[str, dict[int, Path]] = defaultdict(dict)
    for stem, path in files.items():
        if match := NUMBERED.fullmatch(stem):
            cases[match[1]][int(match[2])] = path
    return cases


@dataclass(frozen=True)
class LabelMap:
    """nnU-Net wants labels from 1 up. A structure that holds others is a region: its own label and theirs."""

    labels: dict[int, list[int]]
    """By structure, its own label first. Outer structures come first, so that inner ones are painted over them."""

    @classmethod
    def of(cls, structures: int, pairs: Sequence[tuple[int, int]]) -> "LabelMap":
        """`pairs` are the nested structures, the inner one first."""
        order = sorted(range(structures), key=[inner for inner, _ in pairs].count)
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

    def paint(self, masks: Mapping[int, Crop], shape: Shape) -> Array:
        """Wherever a structure that nobody drew could be, nnU-Net is told to ignore the pixels."""
        picture = np.zeros(shape, np.min_scalar_type(self.ignore))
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


def _values(labels: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    # The Decathlon and nnU-Net 1 go from the value to the name.
    pairs = (
        [(name, value) for value, name in labels.items()]
        if all(map(str.isdecimal, labels)) and all(isinstance(name, str) for name in labels.values())
        else list(labels.items())
    )
    values: dict[str, tuple[int, ...]] = {}
    for name, given in pairs:
        values[name] = (*values.get(name, ()), *map(int, given if isinstance(given, list) else [given]))
    return values


def _description(channels: dict[str, Any], labels: dict[str, Any]) -> Description:
    numbered = {int(number): name.strip() for number, name in channels.items()}
    names = [numbered[number] for number in range(len(numbered))]
    distinct = [name if names.count(name) == 1 else f"{name}-{number + 1}" for number, name in enumerate(names)]
    values = _values(labels)
    ignored = values.pop(IGNORE, (None,))[0]
    return Description(checked_names(distinct), {name: each for name, each in values.items() if any(each)}, ignored)
