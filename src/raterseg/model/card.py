"""`model.json`: everything about a model but its weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import count
from typing import Any, Literal

from torch import Tensor
from torch.random import fork_rng

from raterseg.core.errors import RatersegError, some
from raterseg.data.outputs import Output, list_outputs
from raterseg.data.structures import Structures
from raterseg.methods.base import Method, OptionValue, Task
from raterseg.methods.options import parse_options
from raterseg.methods.registry import build_method, find_method
from raterseg.model.calibration.record import Calibration
from raterseg.model.known_images import KnownImages
from raterseg.model.preprocessor import Preprocessor
from raterseg.model.settings import Settings
from raterseg.nn.unet import NetworkSpec

ObjectKind = Literal["region", "connected", "numbered"]
"""What a mask holds: one region, objects that lie apart, or objects that may touch. The network learns those with a gap
between them."""


@dataclass(frozen=True)
class PersonalStyle:
    """One that has the name of an earlier variant takes its place."""

    name: str
    same_as: str | None
    """The variant that it is another name for; None if a vector was fitted for it."""


@dataclass(frozen=True)
class TrainingRecord:
    """How a model was trained. Only resuming reads this."""

    raterseg: str
    asked: Settings
    """Of each path, only the last name."""
    chosen: dict[str, Any]
    """The recipe and the budget, as the plan completed them."""


@dataclass(frozen=True)
class ModelCard:
    method: str
    options: dict[str, OptionValue]
    network: NetworkSpec
    members: int
    preprocessing: Preprocessor
    structures: Structures
    raters: tuple[str, ...]
    styles: int
    training: TrainingRecord
    known: KnownImages
    finished: bool = False
    personal: tuple[PersonalStyle, ...] = ()
    style_errors: Mapping[int, float] | None = None
    calibration: Calibration = field(default_factory=Calibration)
    picture_spacing: tuple[float, float] | None = None
    """The training pictures' millimetres per pixel, where `dataset.toml` gave them."""
    objects: ObjectKind = "region"
    format_1_fingerprint: str | None = None
    """By which the predictions, reviews and exports that a migrated model once made still know it."""

    def __post_init__(self) -> None:
        try:
            declared = fields(self.method_options)
        except RatersegError as error:
            raise ValueError(f"{error} A newer raterseg may know it") from error
        if missing := [option.name for option in declared if option.name not in self.options]:
            raise ValueError(f"the option {some(missing)} is missing")
        if len(set(self.trained_variants)) < len(self.trained_variants):
            raise ValueError("two variants have one name")
        for index, style in enumerate(self.personal):
            if style.same_as not in (None, *self.trained_variants, *(each.name for each in self.personal[:index])):
                raise ValueError("a personal style stands for no variant")
        if len(self.calibration.cuts) not in (0, len(self.structures)) or not all(
            0 < cut < 1 for cut in self.calibration.cuts
        ):
            raise ValueError("its cuts are not one probability for each structure")
        if len(self.calibration.blends) not in (0, len(self.structures)):
            raise ValueError("its blends are not one for each structure")

    @property
    def trained_variants(self) -> tuple[str, ...]:
        return (*self.raters, *style_names(self.styles, self.raters))

    @property
    def variants(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.trained_variants, *(style.name for style in self.personal)]))

    @property
    def variant_indices(self) -> list[int]:
        """For each variant, its place among the trained ones and then the fitted ones."""
        indices, fitted = (
            {name: index for index, name in enumerate(self.trained_variants)},
            count(len(self.trained_variants)),
        )
        for style in self.personal:
            indices[style.name] = indices[style.same_as] if style.same_as else next(fitted)
        return list(indices.values())

    @cached_property
    def outputs(self) -> tuple[Output, ...]:
        return list_outputs(self.variants)

    @property
    def method_options(self) -> Any:
        return parse_options(find_method(self.method).options_type, self.options)

    @property
    def task(self) -> Task:
        fitted = sum(style.same_as is None for style in self.personal)
        return Task(len(self.structures), len(self.raters), self.styles, fitted)

    def calibrated(self, **measured: Any) -> "ModelCard":
        return replace(self, calibration=replace(self.calibration, **measured))

    def build(self, weights: Mapping[str, Tensor]) -> Method:
        with fork_rng(devices=[]):
            network = build_method(self.method, self.task, self.method_options, self.network, self.members)
        network.load_state_dict(weights)
        return network.eval()


def style_names(count: int, raters: tuple[str, ...]) -> tuple[str, ...]:
    """`style-1`, `style-2`, ..., passing over a name that a rater has."""
    names = (f"style-{number + 1}" for number in range(count + len(raters)))
    return tuple(name for name in names if name not in raters)[:count]
