"""`dataset.toml`: what a data set's files cannot say themselves."""

import json
import math
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from raterseg.errors import RatersegError, unknown
from raterseg.io.labels import label_text, parse_label
from raterseg.io.output import write_text
from raterseg.io.stored import check_version
from raterseg.io.text import read_text

CONFIG_NAME = "dataset.toml"
FORMAT_VERSION = 1
_MODALITIES = ("ct", "mr")
_KEYS = {
    "": ("format_version", "spacing", "structures", "masks", "images"),
    "masks": ("invert", "resize", "ignore_geometry", "soft", "background"),
    "images": ("apply_exif", "modality"),
}


@dataclass(frozen=True)
class DatasetConfig:
    structures: dict[str, tuple[int, ...]] = field(default_factory=dict)
    background: tuple[int, ...] = (0,)
    spacing: tuple[float, float] | None = None
    """Millimetres from row to row, and from column to column."""
    invert: bool | None = None
    """None: refuse masks that look inverted."""
    resize: bool = False
    soft: bool = False
    """Grey values are shares of votes, as `fuse --method mean` writes them."""
    apply_exif: bool = True
    ignore_geometry: bool = False
    """A volume mask of its image's size is on that grid, whatever its header says."""
    modality: str | None = None
    """How the intensities of volumes are scaled. None: by what they look like."""

    def with_flags(self, invert: bool, resize: bool) -> "DatasetConfig":
        return replace(self, invert=invert or self.invert, resize=resize or self.resize)


def read_config(path: Path) -> DatasetConfig:
    if not path.exists():
        return DatasetConfig()
    try:
        document = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise RatersegError(
            f"{path}: not valid TOML: {error}. A structure is written as `cup = [255]`, under `[structures]`."
        ) from error
    check_version(path, document.get("format_version", 1), FORMAT_VERSION)
    try:
        return parse_config(document)
    except RatersegError as error:
        raise RatersegError(f"{path}: {error}") from error


def write_config(path: Path, config: DatasetConfig) -> None:
    def labels(values: tuple[int, ...]) -> list[int | str]:
        return [label_text(label) for label in values]

    sections: dict[str, dict[str, object]] = {
        "": {"format_version": FORMAT_VERSION, "spacing": config.spacing},
        "structures": {_toml(name): labels(values) for name, values in config.structures.items()},
        "masks": {
            "background": labels(config.background),
            "invert": config.invert,
            "resize": config.resize,
            "ignore_geometry": config.ignore_geometry or None,
            "soft": config.soft,
        },
        "images": {"apply_exif": config.apply_exif, "modality": config.modality},
    }
    lines = []
    for name, section in sections.items():
        lines += [f"\n[{name}]"] if name and section else []
        lines += [f"{key} = {_toml(value)}" for key, value in section.items() if value is not None]
    write_text(path, "\n".join(lines) + "\n")


def _toml(value: object) -> str:
    """JSON spells text, numbers, switches and lists as TOML does."""
    return json.dumps(value, ensure_ascii=False)


def parse_config(document: dict[str, Any]) -> DatasetConfig:
    _check_keys(document, "")
    masks, images = _section(document, "masks"), _section(document, "images")
    structures = {name.strip(): _labels(name, values) for name, values in _section(document, "structures").items()}
    background = _labels("background", masks.get("background", [0]))
    for name, labels in structures.items():
        if shared := set(labels) & set(background):
            raise RatersegError(
                f"structure '{name}' has the value {label_text(min(shared))}, which is the background. "
                "Remove it, or set `background = [...]` under [masks]."
            )
    modality = str(images.get("modality", "")).lower() or None
    if modality not in (None, *_MODALITIES):
        raise unknown("modality", str(modality), _MODALITIES)
    return DatasetConfig(
        structures,
        background,
        _spacing(document.get("spacing")),
        _switch(masks, "invert"),
        bool(_switch(masks, "resize")),
        bool(_switch(masks, "soft")),
        _switch(images, "apply_exif") is not False,
        bool(_switch(masks, "ignore_geometry")),
        modality,
    )


def _section(document: dict[str, Any], name: str) -> dict[str, Any]:
    section = document.get(name, {})
    if not isinstance(section, dict):
        raise RatersegError(f"'{name}' must be a section. Write [{name}] on a line of its own.")
    if name in _KEYS:
        _check_keys(section, name)
    elif misplaced := [key for key in ("spacing", "format_version") if key in section]:
        raise RatersegError(f"'{misplaced[0]}' stands under [{name}]. Move it to the top of the file.")
    return section


def _check_keys(section: dict[str, Any], name: str) -> None:
    for key in section:
        if key not in _KEYS[name]:
            if homes := [home for home, keys in _KEYS.items() if key in keys]:
                place = f"under [{homes[0]}]" if homes[0] else "at the top of the file"
                raise RatersegError(f"'{key}' is in the wrong place. Put it {place}.")
            raise unknown(f"[{name}] setting" if name else "setting", key, _KEYS[name])


def _labels(name: str, values: object) -> tuple[int, ...]:
    parsed = [parse_label(value) for value in (values if isinstance(values, list | tuple) else [values])]
    if not name.strip() or not parsed or None in parsed:
        raise RatersegError(
            f"'{name}' is {values!r}. Give a name and mask values from 0 to 65535 or colours, "
            'such as `disc = [128, 255]` or `artery = ["#ff0000"]`.'
        )
    return tuple(dict.fromkeys(label for label in parsed if label is not None))


def _spacing(value: Any) -> tuple[float, float] | None:
    if value is None:
        return None
    pair = list(value) if isinstance(value, list | tuple) else [value, value]
    if len(pair) != 2 or not all(
        isinstance(step, int | float) and step is not True and 0 < step < math.inf for step in pair
    ):
        raise RatersegError(f"spacing is {value!r}. Give millimetres per pixel, as 0.5 or as [rows, columns].")
    return float(pair[0]), float(pair[1])


def _switch(section: dict[str, Any], key: str) -> bool | None:
    value = section.get(key)
    if value is not None and not isinstance(value, bool):
        raise RatersegError(f"{key} is {value!r}. Write true or false, without quotation marks.")
    return value
