"""What a training can be asked for. `train`, `compare`, their commands and `model.json` all take it from here."""

import inspect
import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from functools import wraps
from pathlib import Path
from typing import Any, Literal, TypeVar

from raterseg.core.errors import RatersegError, argument, unknown

Result = TypeVar("Result")
SIZE_STEP = 32
"""The networks halve their input five times."""
_AUGMENTATIONS = ("full", "no-flips", "none")
_MOST_STYLES = 32


def _setting(default: object, text: str, metavar: str | None = None, shared: bool = False) -> Any:
    """`text` is its help. A `shared` setting can be given to all the methods of a comparison."""
    return field(default=default, metadata={"help": text, "metavar": metavar, "shared": shared})


@dataclass(frozen=True)
class Settings:
    """None leaves the choice to the plan."""

    method: str | None = _setting(
        None,
        "prism (the default). With raters' names: tab, multi-net, mh-unet, mr-net, cm-net, padl, avap, d-persona. "
        "Without: styleseg, mhp, thresholds, mv-unet, naive, less-is-more, rand-annot-id, d-lema, ssn, prob-unet. "
        "Or a plug-in's name.",
    )
    minutes: float | None = _setting(None, "Budget: the time for the whole command.")
    steps: int | None = _setting(None, "Budget: optimiser steps, per member of an ensemble.", shared=True)
    epochs: int | None = _setting(None, "Budget: passes over the training images.", shared=True)
    styles: int | Literal["auto"] | None = _setting(
        None, "How many styles to discover. By default auto for prism, else 3.", "N|auto"
    )
    ignore_raters: bool = _setting(False, "Train as if every mask were unnamed.", shared=True)
    exclude_raters: tuple[str, ...] = _setting((), "Leave a rater out. Repeatable.", "NAME")
    exclude: str | None = _setting(None, "Leave out the masks listed here, such as an audit's redo.csv.", "FILE")
    decisions: str | None = _setting(None, "Apply what was decided in this folder of `raterseg review`.", "DIR")
    from_model: str | None = _setting(None, "Fine-tune this model with new images, masks or raters.", "MODEL")
    recipe: str = _setting("default", "default; adamw, without Muon; or paper, for TAB as it was published.")
    options: Mapping[str, str] | None = _setting(
        None, "An option of the method, such as ablation=diagonal. Repeatable.", "KEY=VALUE"
    )
    dimensions: int | None = _setting(
        None,
        "For volumes: 3 for a 3D network, 2 for slice by slice. By default chosen and printed.",
        "2|3",
        shared=True,
    )
    size: int | None = _setting(None, "The longer side of the network's input, a multiple of 32.", shared=True)
    patches: bool | None = _setting(None, "By default only where shrinking would destroy the masks.", shared=True)
    batch_size: int | None = _setting(None, "Images per step and process. By default 8; in 3D, 2 or 6.", shared=True)
    learning_rate: float | None = _setting(
        None, "The peak rate of the decoder and heads. The encoder's changes in proportion.", shared=True
    )
    augment: str | None = _setting(
        None, "full, no-flips or none. By default full, without flips that would swap a structure's side.", shared=True
    )
    encoder: str | None = _setting(
        None,
        "sam2.1-hiera-tiny, which stays frozen, or a timm model: convolutional, Swin, PVT or ViT. By default the "
        "first for up to 100 whole pictures, and else resnet18.a1_in1k.",
        "NAME",
        shared=True,
    )
    encoder_weights: str | None = _setting(None, "Its weights, instead of a download.", "FILE", shared=True)
    pretrained: bool = _setting(True, "Start from the encoder's published weights.", shared=True)
    seed: int = _setting(0, "The seed of everything random.")

    def __post_init__(self) -> None:
        raters = self.exclude_raters or ()
        vars(self).update(
            {name: os.fspath(getattr(self, name)) for name in PATHS if getattr(self, name) is not None},
            styles=_parsed_styles(self.styles),
            exclude_raters=(raters,) if isinstance(raters, str) else tuple(raters),
            options={key: str(value) for key, value in (self.options or {}).items()} or None,
        )
        budgets = [argument(name) for name in ("minutes", "steps", "epochs") if getattr(self, name) is not None]
        if len(budgets) > 1:
            raise RatersegError(f"{' and '.join(budgets)} are each a budget. Give only one.")
        for name in ("minutes", "steps", "epochs", "batch_size", "learning_rate"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise RatersegError(f"{argument(name)} is {value}. Give a number above 0.")
        if not 0 <= self.seed < 2**32:
            raise RatersegError(f"{argument('seed')} is {self.seed}. Give a number from 0 to {2**32 - 1}.")
        if self.size is not None and (self.size < 2 * SIZE_STEP or self.size % SIZE_STEP):
            nearest = max(2, round(self.size / SIZE_STEP)) * SIZE_STEP
            raise RatersegError(
                f"{argument('size')} must be a multiple of {SIZE_STEP}, from {2 * SIZE_STEP} up. Try {nearest}."
            )
        if self.dimensions not in (None, 2, 3):
            raise RatersegError(f"{argument('dimensions')} is {self.dimensions}. Give 2 or 3.")
        if self.augment not in (None, *_AUGMENTATIONS):
            raise unknown("augmentation", str(self.augment), _AUGMENTATIONS)
        if self.encoder_weights is not None and not self.pretrained:
            both = f"{argument('encoder_weights')} and {argument('pretrained', False)}"
            raise RatersegError(f"{both} contradict each other. Give only one.")

    def given(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        return {each.name: vars(self)[each.name] for each in ALL if vars(self)[each.name] != each.default}

    @property
    def paths(self) -> dict[str, Any]:
        return {name: value for name, value in self.given().items() if name in PATHS}

    def without_folders(self) -> "Settings":
        """For files that get shared, since a path can name people."""
        names: dict[str, Any] = {name: Path(path).name for name, path in self.paths.items()}
        return replace(self, **names)


ALL = fields(Settings)
SHARED = tuple(setting for setting in ALL if setting.metadata["shared"])
PATHS = ("exclude", "decisions", "from_model", "encoder_weights")
LEARNING = tuple(
    setting
    for setting in ALL
    if setting.name
    in (
        "minutes",
        "steps",
        "dimensions",
        "size",
        "patches",
        "augment",
        "encoder",
        "encoder_weights",
        "pretrained",
        "seed",
    )
)
"""Those that an audit takes for the models that it trains."""


def takes(
    settings: Iterable[Field[Any]], annotation: Callable[[Field[Any]], object] = lambda setting: setting.type
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Spell out a function's `**settings` in its signature, where `help`, editors and the command line find them."""

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        signature, keyword = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
        *declared, _ = signature.parameters.values()
        added = [
            inspect.Parameter(setting.name, keyword, default=setting.default, annotation=annotation(setting))
            for setting in settings
            if setting.name not in signature.parameters
        ]
        index = next(index for index, each in enumerate(declared) if each.name in ("resume", "device"))
        signature = signature.replace(parameters=[*declared[:index], *added, *declared[index:]])

        @wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Result:
            signature.bind(*arguments, **keywords)
            return function(*arguments, **keywords)

        vars(checked)["__signature__"] = signature
        return checked

    return decorate


def _parsed_styles(asked: object) -> int | str | None:
    choices: dict[str, int | str] = {"auto": "auto"} | {str(count): count for count in range(1, _MOST_STYLES + 1)}
    text = str(asked).strip().lower().lstrip("0").removesuffix(".0")
    if asked is not None and text not in choices:
        raise RatersegError(f"{argument('styles')} is {asked}. Give auto, or a number from 1 to {_MOST_STYLES}.")
    return choices.get(text)
