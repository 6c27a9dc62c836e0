"""The files of a model folder. At any moment of a save, they hold one whole model."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from raterseg.errors import RatersegError, brief
from raterseg.io.output import write_bytes, write_json
from raterseg.io.text import read_versioned_json
from raterseg.methods.base import Method
from raterseg.methods.registry import find_method
from raterseg.model.card import FORMAT_VERSION, ModelCard

CARD_NAME = "model.json"
WEIGHTS_NAME = "model.safetensors"
LOG_NAME = "training-log.json"
NEXT_CARD_NAME = "model.next.json"
"""Two files cannot be replaced at once. The new card waits here until its weights are in place."""


def write_model(folder: Path, card: ModelCard, network: Method) -> None:
    _complete_cut_off_save(folder)
    weights = safetensors.torch.save(stored_tensors(network))
    write_json(folder / NEXT_CARD_NAME, {**card.to_json(), "weights_sha256": _checksum(weights)}, durable=True)
    try:
        write_bytes(folder / WEIGHTS_NAME, weights, durable=True)
    except RatersegError:
        (folder / NEXT_CARD_NAME).unlink()
        raise
    (folder / NEXT_CARD_NAME).replace(folder / CARD_NAME)


def read_model(folder: Path) -> tuple[ModelCard, Method]:
    path = folder / (NEXT_CARD_NAME if _was_cut_off(folder) else CARD_NAME)
    if not path.is_file():
        raise RatersegError(f"{folder}: not a model, as it has no {CARD_NAME}. Give the folder that `train` wrote.")
    document = read_versioned_json(path, FORMAT_VERSION)
    card = ModelCard.from_json(document, path)
    try:
        weights = (folder / WEIGHTS_NAME).read_bytes()
        if _checksum(weights) != document.get("weights_sha256"):
            raise ValueError(f"its checksum is not the one in {CARD_NAME}")
        return card, built_network(card, safetensors.torch.load(weights))
    except (OSError, SafetensorError, RuntimeError, ValueError) as error:
        raise RatersegError(
            f"{folder / WEIGHTS_NAME}: missing, damaged, cut short or from another model ({brief(error)}). "
            "Restore it from a copy."
        ) from error


def built_network(card: ModelCard, weights: Mapping[str, Tensor]) -> Method:
    with torch.random.fork_rng(devices=[]):
        network = find_method(card.method)(card.task, card.options)
    network.load_state_dict(weights)
    return network.eval()


def stored_tensors(network: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()}


def fingerprint(card: ModelCard, network: Method) -> str:
    """Equal for models that give the same outputs."""
    described = repr((card.method, card.variants, card.personal, card.structures, card.preprocessing))
    return _checksum(described.encode() + safetensors.torch.save(stored_tensors(network)))[:32]


def _was_cut_off(folder: Path) -> bool:
    waiting, weights = folder / NEXT_CARD_NAME, folder / WEIGHTS_NAME
    if not (waiting.is_file() and weights.is_file()):
        return False
    return read_versioned_json(waiting, FORMAT_VERSION).get("weights_sha256") == _checksum(weights.read_bytes())


def _complete_cut_off_save(folder: Path) -> None:
    if _was_cut_off(folder):
        (folder / NEXT_CARD_NAME).replace(folder / CARD_NAME)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
