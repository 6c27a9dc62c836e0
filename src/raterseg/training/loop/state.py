"""`resume.safetensors`: all that a run needs to go on, in one file, so that it is never half new."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from raterseg.core.errors import RatersegError, brief
from raterseg.data.manifest import path_text
from raterseg.inference.model import Model
from raterseg.model import migrations
from raterseg.model.card import ModelCard
from raterseg.model.history import LogEntry
from raterseg.model.storage import check_method_is_here, stored_tensors
from raterseg.storage.output import write_bytes
from raterseg.storage.stored import StoredFormat

STATE_NAME = "resume.safetensors"


@dataclass
class Position:
    step: int = 0
    seconds: float = 0.0
    progress: float = 0.0
    validated_at: float = 0.0
    """The progress at the last validation."""
    best_score: float = -1.0
    losses: list[float] = field(default_factory=list)
    """Since the last validation."""


@dataclass
class RunState:
    card: ModelCard
    """As the run was planned."""
    position: Position = field(default_factory=Position)
    history: tuple[LogEntry, ...] = ()
    best: Model | None = None
    network: dict[str, Tensor] = field(default_factory=dict)
    optimizer: dict[str, Tensor] = field(default_factory=dict)
    random: dict[str, Tensor] = field(default_factory=dict)
    paths: dict[str, Any] = field(default_factory=dict)
    """The settings that are paths, of which the card keeps only the names. They are stored relative to the folder."""

    def write(self, folder: Path) -> None:
        best = stored_tensors(self.best.network) if self.best else {}
        parts = {"network": self.network, "optimizer": self.optimizer, "random": self.random, "best": best}
        kept = self.best.card if self.best else None
        paths = {name: path_text(Path(path), folder) for name, path in self.paths.items()}
        header = _FORMAT.document(_Header(self.card, kept, self.position, self.history, paths))
        tensors = {f"{part}/{name}": tensor for part, named in parts.items() for name, tensor in named.items()}
        write_bytes(folder / STATE_NAME, safetensors.torch.save(tensors, {"run": json.dumps(header)}), durable=True)

    @classmethod
    def read(cls, folder: Path) -> "RunState":
        path = folder / STATE_NAME
        parts: dict[str, dict[str, Tensor]] = {"network": {}, "optimizer": {}, "random": {}, "best": {}}
        try:
            with safe_open(path, "pt") as file:
                document = json.loads(file.metadata()["run"])
                for key in file.keys():  # noqa: SIM118 (it is no dict)
                    part, _, name = key.partition("/")
                    parts[part][name] = file.get_tensor(key).clone()
            check_method_is_here(document["card"], folder)
            header = _FORMAT.parse(document, path)
            if document["format_version"] == 1:
                parts = {part: migrations.tensors_from_1(tensors) for part, tensors in parts.items()}
            weights = parts.pop("best")
            best = Model(header.best, header.best.build(weights)) if header.best else None
            paths = {name: folder / path for name, path in header.paths.items()}
            return cls(header.card, header.position, header.history, best, paths=paths, **parts)
        except (SafetensorError, RuntimeError, KeyError, TypeError, ValueError) as error:
            raise RatersegError(f"{path}: damaged ({brief(error)}). {_FORMAT.fix}") from error


@dataclass(frozen=True)
class _Header:
    card: ModelCard
    best: ModelCard | None
    position: Position
    history: tuple[LogEntry, ...]
    paths: dict[str, str]


_FORMAT = StoredFormat(
    _Header, migrations.RUN_MIGRATIONS, "Delete it and train into a new folder; the model still works."
)
