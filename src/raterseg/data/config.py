"""`dataset.toml`: what a data set's files cannot say themselves."""

import json
import math
import re
import tomllib
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from raterseg.data.ratios import Ratio, parse_ratios
from raterseg.data.spellings import spelt_as
from raterseg.errors import RatersegError, unknown
from raterseg.io.channels import checked_names
from raterseg.io.labels import label_text, parse_label
from raterseg.io.names import folded
from raterseg.io.output import write_text
from raterseg.io.stored import check_version
from raterseg.io.text import read_text

CONFIG_NAME = "dataset.toml"
FORMAT_VERSION = 1
_MODALITIES = ("ct", "mr")
_KEYS = {
    "": ("format_version", "spacing", "structures", "masks", "images", "spellings", "raters", "ratios"),
    "masks": ("invert", "resize", "ignore_geometry", "soft", "background", "only", "segment_names", "empty_rois"),
    "images": ("apply_exif", "modality", "channels"),
}


@dataclass(frozen=True)
class RaterConfig:
    values: dict[int, int] = field(default_factory=dict)
    """From the rater's labels to the data set's."""
    not_drawn: tuple[str, ...] | None = None
    """The structures that the rater was not asked for. None: nobody has said."""


_NO_SETTINGS = RaterConfig()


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
    spellings: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The other names of each structure, in which `*` is any text."""
    only: tuple[str, ...] = ()
    """The structures to use. Empty: all."""
    raters: dict[str, RaterConfig] = field(default_factory=dict)
    segment_names: str | None = None
    """A pattern that splits a segment's name into structure and rater."""
    empty_rois: bool = False
    """An RTSTRUCT's ROI without contours is an empty mask, and not an absent one."""
    ratios: tuple[Ratio, ...] = ()
    channels: tuple[str, ...] = ()
    """Their names, for the images whose files give none."""

    @property
    def declared_labels(self) -> tuple[int, ...]:
        labels = {label for labels in self.structures.values() for label in labels}
        return tuple(sorted(labels | set(self.background))) if labels else ()

    def structure_name(self, spelling: str) -> str:
        return spelt_as(spelling, self.spellings)

    def uses(self, structure: str) -> bool:
        return not self.only or folded(structure) in map(folded, self.only)

    def of_rater(self, rater: str | None) -> RaterConfig:
        return self.raters.get(rater or "", _NO_SETTINGS)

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
            "only": config.only or None,
            "segment_names": config.segment_names,
            "empty_rois": config.empty_rois or None,
        },
        "images": {"apply_exif": config.apply_exif, "modality": config.modality, "channels": config.channels or None},
        "spellings": {_toml(name): others for name, others in config.spellings.items()},
    }
    for name, rater in config.raters.items():
        values = {str(label_text(label)): label_text(meant) for label, meant in rater.values.items()}
        sections[rater_section(name)] = {"values": values or None, "not_drawn": rater.not_drawn}
    for ratio in config.ratios:
        sections[f"ratios.{_toml(ratio.name)}"] = {key: text for key, text in asdict(ratio).items() if key != "name"}
    lines = []
    for name, section in sections.items():
        lines += [f"\n[{name}]"] if name and section else []
        lines += [f"{key} = {_toml(value)}" for key, value in section.items() if value is not None]
    write_text(path, "\n".join(lines) + "\n")


def rater_section(rater: str) -> str:
    return f"raters.{_key(rater)}"


def setting_text(key: str, value: object) -> str:
    """A line of the file, for a message to offer."""
    return f"`{_key(key)} = {_toml(value)}`"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _toml(name)


def _toml(value: object) -> str:
    """JSON spells text, numbers, switches and lists as TOML does."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(str(key))} = {_toml(item)}" for key, item in value.items()) + " }"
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
        _spellings(_section(document, "spellings")),
        _names("only", masks.get("only", [])),
        {name.strip(): _rater(name, section) for name, section in _section(document, "raters").items()},
        next(iter(_names("segment_names", masks.get("segment_names", []))), None),
        bool(_switch(masks, "empty_rois")),
        parse_ratios(_section(document, "ratios")),
        checked_names(_names("channels", images.get("channels", []))),
    )


def _spellings(section: dict[str, Any]) -> dict[str, tuple[str, ...]]:
    spellings = {name.strip(): _names(name, others) for name, others in section.items()}
    owners: dict[str, str] = {}
    for name, others in spellings.items():
        for spelling in (name, *others):
            if (owner := owners.setdefault(folded(spelling), name)) != name:
                raise RatersegError(f"under [spellings], '{spelling}' stands for '{owner}' and for '{name}'. Keep one.")
    return spellings


def _rater(name: str, section: object) -> RaterConfig:
    place = f"[{rater_section(name)}]"
    example = '`values = { 2 = 1, "#ff0000" = 2 }` or `not_drawn = ["cup"]`'
    if not isinstance(section, dict) or not set(section) <= {"values", "not_drawn"}:
        raise RatersegError(f"{place} holds {section!r}. Under that heading, write {example}.")
    written, values = section.get("values", {}), {}
    for key, meant in written.items() if isinstance(written, dict) else [(None, None)]:
        if (label := parse_label(key)) is None or (target := parse_label(meant)) is None:
            raise RatersegError(f"under {place}, values is {written!r}. Give the rater's value first, as in {example}.")
        values[label] = target
    return RaterConfig(values, _names("not_drawn", section["not_drawn"]) if "not_drawn" in section else None)


def _names(key: str, value: Any) -> tuple[str, ...]:
    names = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise RatersegError(f'{key} is {value!r}. Give names in quotation marks, such as ["GTV", "CTV"].')
    return tuple(name.strip() for name in names)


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
            if key in ("values", "not_drawn"):
                raise RatersegError(f"'{key}' is in the wrong place. Put it under a rater, as in [raters.ann].")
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
        fix = "Give millimetres per pixel, as 0.5 or as [rows, columns]"
        raise RatersegError(f"spacing is {value!r}. {fix}{', without quotation marks' * isinstance(value, str)}.")
    return float(pair[0]), float(pair[1])


def _switch(section: dict[str, Any], key: str) -> bool | None:
    value = section.get(key)
    if value is not None and not isinstance(value, bool):
        raise RatersegError(f"{key} is {value!r}. Write true or false, without quotation marks.")
    return value
