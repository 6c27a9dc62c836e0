"""`model.json`: everything about a model but its weights."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from raterseg.data.structures import Structures
from raterseg.errors import RatersegError
from raterseg.io.output import write_json
from raterseg.io.text import read_versioned_json
from raterseg.methods.base import Method, Task, VariantKind
from raterseg.methods.options import parse_options
from raterseg.methods.registry import find_method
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


@dataclass(frozen=True)
class ModelCard:
    method: str
    options: Any
    encoder: str
    structures: Structures
    variants: tuple[str, ...]
    preprocessing: Preprocessing
    split: tuple[KnownImage, ...]
    training: Mapping[str, Any]
    """How it was trained, for the record. Nothing is computed from this."""

    @property
    def variant_kind(self) -> VariantKind:
        return find_method(self.method).variant_kind(self.options)

    def build_network(self, encoder: EncoderChoice | None = None) -> Method:
        task = Task(
            self.preprocessing.channels,
            len(self.structures),
            len(self.variants),
            encoder or EncoderChoice(self.encoder),
        )
        return find_method(self.method)(task, self.options)

    def write(self, path: Path) -> None:
        document = {
            "format_version": FORMAT_VERSION,
            "method": self.method,
            "settings": {"encoder": self.encoder, "options": asdict(self.options), "training": dict(self.training)},
            "structures": self.structures.to_json(),
            "variants": self.variants,
            "preprocessing": asdict(self.preprocessing),
            "split": [asdict(image) for image in self.split],
        }
        write_json(path, document)

    @classmethod
    def read(cls, path: Path) -> "ModelCard":
        document = read_versioned_json(path, FORMAT_VERSION)
        try:
            settings, stored = document["settings"], document["preprocessing"]
            sizes, cut = stored["geometry"], stored["geometry"].get("slicing")
            slicing = cut and Slicing(cut["plane"], tuple(cut["spacing"]), cut["window"] and tuple(cut["window"]))
            geometry = Geometry(tuple(sizes["input_shape"]), sizes["patch_scale"], slicing)
            mean, std = (tuple(map(float, stored[key])) for key in ("mean", "std"))
            return cls(
                document["method"],
                parse_options(find_method(document["method"]).options_type, settings["options"]),
                str(settings["encoder"]),
                Structures.from_json(document["structures"]),
                tuple(map(str, document["variants"])),
                Preprocessing(geometry, mean, std, bool(stored["apply_exif"])),
                tuple(KnownImage(**image) for image in document["split"]),
                dict(settings["training"]),
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise RatersegError(f"{path}: damaged ({cause}). Restore it from a copy, or train again.") from error
        except RatersegError as error:
            raise RatersegError(f"{path}: {error} A newer raterseg may know it.") from error
