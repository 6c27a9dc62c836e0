"""`model.json`: everything about a model but its weights."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from raterseg.data.splits import SPLITS
from raterseg.data.structures import Structures
from raterseg.errors import RatersegError
from raterseg.io.text import stored_fields
from raterseg.methods.base import Task
from raterseg.methods.options import parse_options
from raterseg.methods.registry import find_method
from raterseg.model.habits import Habit
from raterseg.model.preprocessing import Geometry, Preprocessing
from raterseg.model.slicing import Slicing
from raterseg.nn.encoder import EncoderChoice

FORMAT_VERSION = 1


@dataclass(frozen=True)
class KnownImage:
    """An image of the data set that the model was made from."""

    name: str
    digest: str
    split: str
    group: str | None
    masks: str
    """A digest of its masks and their raters."""


@dataclass(frozen=True)
class PersonalStyle:
    name: str
    same_as: str | None
    """The variant that it is another name for; None if it has its own vector."""


@dataclass(frozen=True)
class ModelCard:
    method: str
    options: Any
    encoder: str
    structures: Structures
    raters: tuple[str, ...]
    styles: int
    members: int
    preprocessing: Preprocessing
    split: tuple[KnownImage, ...]
    training: Mapping[str, Any]
    """How it was trained. Only `--resume` reads this."""
    is_finished: bool = False
    personal: tuple[PersonalStyle, ...] = ()
    style_errors: Mapping[int, float] = field(default_factory=dict)
    habits: tuple[Habit, ...] = ()

    @property
    def trained_variants(self) -> tuple[str, ...]:
        return (*self.raters, *style_names(self.styles, self.raters))

    @property
    def variants(self) -> tuple[str, ...]:
        return (*self.trained_variants, *(style.name for style in self.personal))

    @property
    def task(self) -> Task:
        fitted = sum(style.same_as is None for style in self.personal)
        sizes = self.preprocessing.channels, len(self.structures), len(self.raters), self.styles
        return Task(*sizes, EncoderChoice(self.encoder), self.members, fitted)

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "method": self.method,
            "settings": {
                "encoder": self.encoder,
                "options": asdict(self.options),
                "members": self.members,
                "training": dict(self.training),
            },
            "finished": self.is_finished,
            "structures": self.structures.to_json(),
            "variants": self.variants,
            "raters": self.raters,
            "styles": self.styles,
            "personal": [asdict(style) for style in self.personal],
            "style_errors": {str(count): error for count, error in self.style_errors.items()},
            "habits": [asdict(habit) for habit in self.habits],
            "preprocessing": asdict(self.preprocessing),
            "split": [asdict(image) for image in self.split],
        }

    @classmethod
    def from_json(cls, document: dict[str, Any], path: Path) -> "ModelCard":
        with stored_fields(path, "Restore it from a copy, or train again."):
            settings, stored = document["settings"], document["preprocessing"]
            sizes, cut = stored["geometry"], stored["geometry"].get("slicing")
            slicing = cut and Slicing(cut["plane"], tuple(cut["spacing"]), cut["window"] and tuple(cut["window"]))
            geometry = Geometry(tuple(sizes["input_shape"]), sizes["patch_scale"], slicing)
            mean, std = (tuple(map(float, stored[key])) for key in ("mean", "std"))
            try:
                options = parse_options(find_method(document["method"]).options_type, settings["options"])
            except RatersegError as error:
                raise RatersegError(f"{path}: {error} A newer raterseg may know it.") from error
            card = cls(
                document["method"],
                options,
                str(settings["encoder"]),
                Structures.from_json(document["structures"]),
                tuple(map(str, document["raters"])),
                int(document["styles"]),
                int(settings["members"]),
                Preprocessing(geometry, mean, std, bool(stored["apply_exif"])),
                tuple(KnownImage(**image) for image in document["split"]),
                dict(settings["training"]),
                bool(document["finished"]),
                tuple(PersonalStyle(**style) for style in document["personal"]),
                {int(count): float(error) for count, error in document["style_errors"].items()},
                tuple(Habit(**habit) for habit in document["habits"]),
            )
            if card.variants != tuple(document["variants"]) or len(set(card.variants)) < len(card.variants):
                raise ValueError("its variants are not its raters, styles and personal styles, each once")
            if not all(style.same_as in (None, *card.variants) for style in card.personal):
                raise ValueError("a personal style stands for no variant")
            if strays := [image for image in card.split if image.split not in SPLITS]:
                raise ValueError(f"the split of {strays[0].name} is {strays[0].split!r}, not train, val or test")
            return card


def style_names(count: int, raters: tuple[str, ...]) -> tuple[str, ...]:
    """`style-1`, `style-2`, ..., passing over a name that a rater has."""
    names = (f"style-{number + 1}" for number in range(count + len(raters)))
    return tuple(name for name in names if name not in raters)[:count]
