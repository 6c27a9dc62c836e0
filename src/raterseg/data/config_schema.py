"""What `dataset.toml` may hold. A field's description is the advice for a wrong value."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    StrictBool,
    StringConstraints,
    ValidationError,
    model_validator,
)

from raterseg.core.channels import checked_names
from raterseg.core.errors import RatersegError, unknown
from raterseg.core.names import folded
from raterseg.io.pictures.labels import label_text, parse_label

_ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
_NAMES = 'Give names in quotation marks, such as ["GTV", "CTV"]'
_LABELS = 'Give mask values from 0 to 65535 or colours, such as `disc = [128, 255]` or `artery = ["#ff0000"]`'
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Names = Annotated[tuple[Name, ...], _ONE_OR_MORE, Field(description=_NAMES)]
Label = Annotated[int, BeforeValidator(parse_label)]
Labels = Annotated[tuple[Label, ...], Field(min_length=1), _ONE_OR_MORE, AfterValidator(lambda x: (*dict.fromkeys(x),))]
Switch = Annotated[StrictBool, Field(description="Write true or false, without quotation marks")]
Step = Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)]
Spacing = Annotated[tuple[Step, Step], BeforeValidator(lambda x: x if isinstance(x, list | tuple) else (x, x))]
Modality = Annotated[Literal["ct", "mr"], BeforeValidator(lambda value: str(value).lower())]


class _Section(BaseModel, extra="forbid"):
    pass


class _Masks(_Section):
    background: Labels = Field(default=(0,), description=_LABELS)
    ignore: Labels = Field(default=(), description=_LABELS)
    unmarked: Literal["empty", "absent"] | None = Field(default=None, description='Give "empty" or "absent"')
    invert: Switch = Field(default=None)  # type: ignore[assignment]
    fill: Switch = Field(default=None)  # type: ignore[assignment]
    pieces: Switch = Field(default=None)  # type: ignore[assignment]
    instances: Switch = Field(default=None)  # type: ignore[assignment]
    complete: Switch = False
    allow_conflicts: Switch = False
    resize: Switch = False
    ignore_geometry: Switch = False
    soft: Switch = False
    empty_rois: Switch = False
    only: Names = ()
    segment_names: Name | None = Field(default=None, description='Give a pattern such as "{structure}_{rater}"')


class _Images(_Section):
    apply_exif: Switch = True
    one_per_name: Switch = False
    modality: Modality | None = Field(default=None, description='Give "ct" or "mr"')
    channels: Annotated[Names, AfterValidator(checked_names)] = ()


class _Rater(_Section):
    values: dict[Label, Label] = Field(
        default={}, description='Give the rater\'s value first: `{ 2 = 1, "#ff0000" = 2 }`'
    )
    not_drawn: Names | None = Field(default=None, description=_NAMES)


class ConfigFile(_Section):
    format_version: int = 1
    spacing: Spacing | None = Field(
        default=None, description="Give millimetres per pixel, as 0.5 or as [rows, columns], without quotation marks"
    )
    structures: dict[Name, Labels] = Field(
        default={}, description=f"Write [structures] on a line of its own. {_LABELS}"
    )
    masks: _Masks = Field(default=_Masks(), description="Write [masks] on a line of its own")
    images: _Images = Field(default=_Images(), description="Write [images] on a line of its own")
    spellings: dict[Name, Names] = Field(default={}, description=f"Write [spellings] on a line of its own. {_NAMES}")
    raters: dict[Name, _Rater] = Field(default={}, description="Give each a heading such as [raters.ann]")
    ratios: dict[str, object] = Field(default={}, description="Write [ratios] on a line of its own")

    @model_validator(mode="after")
    def _check_consistent(self) -> Self:
        for name, labels in self.structures.items():
            if shared := set(labels) & set(self.masks.background):
                raise RatersegError(
                    f"structure '{name}' has the value {label_text(min(shared))}, which is the background. "
                    "Remove it, or set `background = [...]` under [masks]."
                )
        if shared := set(self.masks.ignore) & set(self.masks.background).union(*self.structures.values()):
            raise RatersegError(f"the value {label_text(min(shared))} is under `ignore` and elsewhere too. Keep one.")
        owners: dict[str, str] = {}
        for name, others in self.spellings.items():
            for text in (name, *others):
                if (owner := owners.setdefault(folded(text), name)) != name:
                    raise RatersegError(f"under [spellings], '{text}' stands for '{owner}' and for '{name}'. Keep one.")
        return self


_PLACES: dict[str, tuple[type[BaseModel], str]] = {
    "": (ConfigFile, "at the top of the file"),
    "masks": (_Masks, "under [masks]"),
    "images": (_Images, "under [images]"),
    "raters": (_Rater, "under a rater, as in [raters.ann]"),
}


def checked(document: dict[str, Any]) -> ConfigFile:
    for name, section in document.items():
        if isinstance(section, dict) and (misplaced := {"spacing", "format_version"}.intersection(section)):
            raise RatersegError(f"'{min(misplaced)}' stands under [{name}]. Move it to the top of the file.")
    try:
        return ConfigFile.model_validate(document)
    except ValidationError as error:
        raise _explained(error.errors()[0]) from error


def _explained(error: Any) -> RatersegError:
    keys = [key for key in error["loc"] if isinstance(key, str) and key != "[key]"]
    depth = 2 if keys[0] == "raters" else 1
    section, key = (_PLACES[keys[0]][0], keys[depth]) if keys[0] in _PLACES and keys[depth:] else (ConfigFile, keys[0])
    if key in section.model_fields:
        return RatersegError(f"{'.'.join(keys)} has a wrong value. {section.model_fields[key].description}.")
    if place := next((place for other, place in _PLACES.values() if key in other.model_fields), None):
        return RatersegError(f"'{key}' is in the wrong place. Put it {place}.")
    return unknown("setting", key, section.model_fields)
