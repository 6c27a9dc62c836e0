"""`dataset.json`, as nnU-Net and the Medical Segmentation Decathlon write it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raterseg.errors import RatersegError
from raterseg.io.channels import checked_names
from raterseg.io.text import read_text

DESCRIPTION_NAME = "dataset.json"
BACKGROUND, IGNORE = "background", "ignore"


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
    except (AttributeError, KeyError, TypeError, ValueError, RatersegError) as error:
        example = '{"channel_names": {"0": "CT"}, "labels": {"background": 0, "liver": 1}}'
        raise RatersegError(f"{path}: its channels or labels cannot be read. Write them as in {example}.") from error


def _description(channels: dict[str, Any], labels: dict[str, Any]) -> Description:
    numbered = {int(number): name.strip() for number, name in channels.items()}
    names = [numbered[number] for number in range(len(numbered))]
    distinct = [name if names.count(name) == 1 else f"{name}-{number + 1}" for number, name in enumerate(names)]
    # The Decathlon and nnU-Net 1 go from the value to the name.
    pairs = (
        [(name, value) for value, name in labels.items()]
        if all(map(str.isdecimal, labels)) and all(isinstance(name, str) for name in labels.values())
        else list(labels.items())
    )
    values: dict[str, tuple[int, ...]] = {}
    for name, given in pairs:
        values[name] = (*values.get(name, ()), *map(int, given if isinstance(given, list) else [given]))
    ignored = values.pop(IGNORE, (None,))[0]
    return Description(checked_names(distinct), {name: each for name, each in values.items() if any(each)}, ignored)
