"""`resume.safetensors`: all that a run needs to go on, in one file, so that it is never half new."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from raterseg.errors import RatersegError, brief
from raterseg.io.output import write_bytes
from raterseg.io.text import check_version, stored_fields
from raterseg.model.card import ModelCard
from raterseg.model.history import LogEntry
from raterseg.model.model import Model
from raterseg.model.storage import built_network, stored_tensors

FORMAT_VERSION = 1
STATE_NAME = "resume.safetensors"
_FIX = "Delete it and train into a new folder; the model beside it still works."


@dataclass
class Position:
    step: int = 0
    seconds: float = 0.0
    progress: float = 0.0
    validated_at: float = 0.0
    """The progress at the last validation."""
    best_score: float = -math.inf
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

    def write(self, folder: Path) -> None:
        best = stored_tensors(self.best.network) if self.best else {}
        parts = {"network": self.network, "optimizer": self.optimizer, "random": self.random, "best": best}
        document = {
            "format_version": FORMAT_VERSION,
            "card": self.card.to_json(),
            "best": self.best and self.best.card.to_json(),
            "position": asdict(self.position),
            "history": [asdict(entry) for entry in self.history],
        }
        tensors = {f"{part}/{name}": tensor for part, own in parts.items() for name, tensor in own.items()}
        write_bytes(folder / STATE_NAME, safetensors.torch.save(tensors, {"run": json.dumps(document)}), durable=True)

    @classmethod
    def read(cls, folder: Path) -> "RunState":
        path = folder / STATE_NAME
        parts: dict[str, dict[str, Tensor]] = {"network": {}, "optimizer": {}, "random": {}, "best": {}}
        try:
            with stored_fields(path, _FIX), safe_open(path, "pt") as file:
                document: dict[str, Any] = json.loads(file.metadata()["run"])
                check_version(path, document["format_version"], FORMAT_VERSION)
                for key in file.keys():  # noqa: SIM118 (it is no dict)
                    part, _, name = key.partition("/")
                    parts[part][name] = file.get_tensor(key).clone()
                best, best_weights = None, parts.pop("best")
                if document["best"]:
                    best_card = ModelCard.from_json(document["best"], path)
                    best = Model(best_card, built_network(best_card, best_weights))
                return cls(
                    ModelCard.from_json(document["card"], path),
                    Position(**document["position"]),
                    tuple(LogEntry(**entry) for entry in document["history"]),
                    best,
                    **parts,
                )
        except (SafetensorError, RuntimeError) as error:
            raise RatersegError(f"{path}: damaged ({brief(error)}). {_FIX}") from error
