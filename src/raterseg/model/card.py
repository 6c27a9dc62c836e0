"""`model.json`: everything about a model but its weights."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal

from torch import Tensor
from torch.random import fork_rng

from raterseg.data.dataset import Case
from raterseg.data.outputs import Output, list_outputs
from raterseg.data.structures import Structures
from raterseg.errors import RatersegError, some
from raterseg.methods.base import Method, OptionValue, Task
from raterseg.methods.options import parse_options
from raterseg.methods.registry import build_method, find_method
from raterseg.model.habits import Habit
from raterseg.model.preprocessor import Preprocessor
from raterseg.nn.unet import NetworkSpec
from raterseg.settings import Settings


@dataclass(frozen=True)
class KnownImage:
    """An image of the data set that the model was made from."""

    name: str
    digest: str
    split: Literal["train", "val", "test"]
    group: str | None
    masks: str
    """A digest of its masks and their raters."""

    @classmethod
    def of(cls, case: Case, split: Any) -> "KnownImage":
        return cls(case.name, case.digest, split, case.group, case.masks_digest)


@dataclass(frozen=True)
class PersonalStyle:
    name: str
    same_as: str | None
    """The variant that it is another name for; None if a vector was fitted for it."""


@dataclass(frozen=True)
class TrainingRecord:
    """How a model was trained. Only resuming reads this."""

    raterseg: str
    asked: Settings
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
    split: tuple[KnownImage, ...]
    finished: bool = False
    personal: tuple[PersonalStyle, ...] = ()
    style_errors: Mapping[int, float] | None = None
    habits: tuple[Habit, ...] = ()
    format_1_fingerprint: str | None = None
    """By which the predictions, reviews and exports that a migrated model once made still know it."""

    def __post_init__(self) -> None:
        try:
            declared = fields(self.method_options)
        except RatersegError as error:
            raise ValueError(f"{error} A newer raterseg may know it") from error
        if missing := [option.name for option in declared if option.name not in self.options]:
            raise ValueError(f"the option {some(missing)} is missing")
        if len(set(self.variants)) < len(self.variants):
            raise ValueError("two variants have one name")
        if not all(style.same_as in (None, *self.variants) for style in self.personal):
            raise ValueError("a personal style stands for no variant")

    @property
    def trained_variants(self) -> tuple[str, ...]:
        return (*self.raters, *style_names(self.styles, self.raters))

    @property
    def variants(self) -> tuple[str, ...]:
        return (*self.trained_variants, *(style.name for style in self.personal))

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

    def build(self, weights: Mapping[str, Tensor]) -> Method:
        with fork_rng(devices=[]):
            network = build_method(self.method, self.task, self.method_options, self.network, self.members)
        network.load_state_dict(weights)
        return network.eval()


def style_names(count: int, raters: tuple[str, ...]) -> tuple[str, ...]:
    """`style-1`, `style-2`, ..., passing over a name that a rater has."""
    names = (f"style-{number + 1}" for number in range(count + len(raters)))
    return tuple(name for name in names if name not in raters)[:count]
