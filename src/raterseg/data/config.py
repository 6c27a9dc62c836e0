"""`dataset.toml`: what a data set's files cannot say themselves."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from raterseg.core.errors import RatersegError
from raterseg.core.names import folded
from raterseg.data.ratios import Ratio, parse_ratios
from raterseg.io.pictures.labels import label_text
from raterseg.storage.output import write_text
from raterseg.storage.stored import check_version
from raterseg.storage.text import read_text

CONFIG_NAME = "dataset.toml"
FORMAT_VERSION = 1
IGNORED = "__ignore__"
"""In place of a structure's name, it marks the pixels on which a rater gives no opinion."""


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
    ignore: tuple[int, ...] = ()
    """The values of the pixels on which a mask gives no opinion."""
    unmarked: Literal["empty", "absent"] | None = None
    """What a mask without any mark means, where nothing shows that its rater saw the image."""
    one_per_name: bool = False
    """In a tool's export, entries with one file name are one image."""
    fill: bool | None = None
    """Masks are outlines, and stand for the area within. None: ask if they look so."""
    pieces: bool | None = None
    """A rater's files of one image and structure are one mask, and not repeats. None: ask if they look so."""
    complete: bool = False
    """Every rater looked at every image for every structure that is not under their `not_drawn`."""
    allow_conflicts: bool = False
    """Raters who give the same pixels different values or names mean different things."""
    instances: bool | None = None
    """A mask's values number its objects, and its shapes and pieces stay apart. None: by the evidence."""

    @property
    def declared_labels(self) -> tuple[int, ...]:
        labels = {label for labels in self.structures.values() for label in labels}
        return tuple(sorted(labels | set(self.background))) if labels else ()

    def structure_name(self, spelling: str) -> str:
        return spelt_as(spelling, self.spellings)

    def uses(self, structure: str) -> bool:
        return not self.only or structure == IGNORED or folded(structure) in map(folded, self.only)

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
        fix = "A structure is written as `cup = [255]`, under `[structures]`."
        if "twice" in str(error) or "overwrite" in str(error):
            fix = "Write each heading and each setting once, with all of a heading's lines under it."
        raise RatersegError(f"{path}: not valid TOML: {error}. {fix}") from error
    check_version(path, document.get("format_version", 1), FORMAT_VERSION)
    try:
        return parse_config(document)
    except RatersegError as error:
        raise RatersegError(f"{path}: {error}") from error


def parse_config(document: dict[str, Any]) -> DatasetConfig:
    from raterseg.data.config_schema import checked  # pydantic is slow to import, and most data sets have no such file

    file = checked(document)
    raters = {name: RaterConfig(**vars(rater)) for name, rater in file.raters.items()}
    sections = {"structures": file.structures, "spellings": file.spellings, **vars(file.masks), **vars(file.images)}
    return DatasetConfig(spacing=file.spacing, raters=raters, ratios=parse_ratios(file.ratios), **sections)


def write_config(path: Path, config: DatasetConfig) -> None:
    import tomlkit

    def said(**settings: Any) -> dict[str, Any]:
        return {key: value for key, value in settings.items() if value not in (None, {})}

    def rater(settings: RaterConfig) -> dict[str, Any]:
        values = {label_text(label): label_text(meant) for label, meant in settings.values.items()}
        return said(values=_inline(values) if values else None, not_drawn=settings.not_drawn)

    masks = said(background=list(map(label_text, config.background)), invert=config.invert, resize=config.resize)
    masks |= said(ignore_geometry=config.ignore_geometry or None, soft=config.soft, only=config.only or None)
    masks |= said(ignore=list(map(label_text, config.ignore)) or None, unmarked=config.unmarked)
    masks |= said(fill=config.fill, pieces=config.pieces, complete=config.complete or None)
    masks |= said(allow_conflicts=config.allow_conflicts or None, instances=config.instances)
    images = said(apply_exif=config.apply_exif, modality=config.modality, channels=config.channels or None)
    document = said(
        format_version=FORMAT_VERSION,
        spacing=config.spacing,
        structures={name: list(map(label_text, labels)) for name, labels in config.structures.items()},
        masks=masks | said(segment_names=config.segment_names, empty_rois=config.empty_rois or None),
        images=images | said(one_per_name=config.one_per_name or None),
        spellings=config.spellings,
        raters={name: rater(settings) for name, settings in config.raters.items()},
        ratios={ratio.name: said(**asdict(ratio) | {"name": None}) for ratio in config.ratios},
    )
    write_text(path, tomlkit.dumps(document))


def rater_section(rater: str) -> str:
    import tomlkit

    return f"raters.{tomlkit.key(rater).as_string()}"


def settings_text(settings: Mapping[str, Any]) -> str:
    """Sections of the file, for a message to offer. A rater's `values` stay on one line."""
    import tomlkit

    def inlined(section: Mapping[str, Any]) -> dict[str, Any]:
        return {key: _inline(value) if isinstance(value, dict) else value for key, value in section.items()}

    raters = {name: inlined(rater) for name, rater in settings.get("raters", {}).items()}
    return tomlkit.dumps({**settings, "raters": raters} if raters else settings)


def spelt_as(spelling: str, spellings: Mapping[str, Sequence[str]]) -> str:
    """The structure that a name stands for, whatever its case. A name that is written out beats one with a `*`."""
    text = folded(spelling).strip()
    for name, others in spellings.items():
        if text in map(folded, (name, *others)):
            return name
    fitting = (
        name
        for name, others in spellings.items()
        if any(re.fullmatch(".*".join(map(re.escape, folded(other).split("*"))), text) for other in others)
    )
    return next(fitting, spelling)


def _inline(values: Mapping[Any, object]) -> Any:
    import tomlkit

    table = tomlkit.inline_table()
    table.update({str(key): value for key, value in values.items()})
    return table
