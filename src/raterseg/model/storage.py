"""The files of a model folder. At any moment of a save, they hold one whole model."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor, nn

from raterseg.core.errors import RatersegError, brief
from raterseg.methods.base import Method
from raterseg.methods.registry import METHODS, check_available
from raterseg.model import migrations
from raterseg.model.card import ModelCard
from raterseg.storage.output import write_bytes, write_json
from raterseg.storage.stored import StoredFormat, as_plain, read_document

CARD_NAME = "model.json"
WEIGHTS_NAME = "model.safetensors"
CARD_FORMAT = StoredFormat(ModelCard, migrations.CARD_MIGRATIONS, "Restore it from a copy, or train again.")
LOG_NAME = "training-log.json"
NEXT_CARD_NAME = "model.next.json"
"""Two files cannot be replaced at once. The new card waits here until its weights are in place."""


def write_model(folder: Path, card: ModelCard, network: Method) -> None:
    _complete_cut_off_save(folder)
    weights = safetensors.torch.save(stored_tensors(network))
    document = CARD_FORMAT.document(card) | {"variants": card.variants, "weights_sha256": _checksum(weights)}
    write_json(folder / NEXT_CARD_NAME, document, durable=True)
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
    document = read_document(path)
    check_method_is_here(document, folder)
    card = CARD_FORMAT.parse(document, path)
    if list(card.variants) != document.get("variants"):
        raise RatersegError(f"{path}: damaged (its variants are not its raters and styles). {CARD_FORMAT.fix}")
    try:
        content = (folder / WEIGHTS_NAME).read_bytes()
        if _checksum(content) != document.get("weights_sha256"):
            raise ValueError(f"its checksum is not the one in {CARD_NAME}")
        weights = safetensors.torch.load(content)
        if document["format_version"] == 1:
            card = replace(card, format_1_fingerprint=migrations.fingerprint_of_1(document, weights))
            weights = migrations.tensors_from_1(weights)
    except (OSError, SafetensorError, ValueError) as error:
        raise RatersegError(
            f"{folder / WEIGHTS_NAME}: missing, damaged, cut short or from another model ({brief(error)}). "
            "Restore it from a copy."
        ) from error
    try:
        return card, card.build(weights)
    except (RuntimeError, ValueError) as error:
        if card.method in METHODS:
            raise RatersegError(
                f"{folder / WEIGHTS_NAME}: from another model ({brief(error)}). {CARD_FORMAT.fix}"
            ) from error
        raise RatersegError(
            f"{folder}: its weights do not fit the class that is now registered as {card.method!r} ({brief(error)}). "
            "Use the version of that class that trained it."
        ) from error


def check_method_is_here(card: object, folder: Path) -> None:
    """Or a model of someone else's method would be called damaged."""
    if isinstance(card, dict) and isinstance(name := card.get("method"), str):
        check_available(name, folder)


def stored_tensors(network: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()}


def fingerprint(card: ModelCard, network: Method) -> str:
    """Equal for models that give the same outputs."""
    if card.format_1_fingerprint:
        return card.format_1_fingerprint
    deciding = ("method", "options", "network", "preprocessing", "structures", "raters", "styles", "personal")
    plain = {key: value for key, value in as_plain(card).items() if key in deciding}
    plain |= {"objects": card.objects} if card.objects == "numbered" else {}
    plain |= {key: value for key in ("levelled", "specks") if (value := getattr(card.calibration, key))}
    content = json.dumps(plain | {"cuts": card.calibration.cuts}, sort_keys=True)
    return _checksum(content.encode() + safetensors.torch.save(stored_tensors(network)))[:32]


def _was_cut_off(folder: Path) -> bool:
    waiting, weights = folder / NEXT_CARD_NAME, folder / WEIGHTS_NAME
    if not (waiting.is_file() and weights.is_file()):
        return False
    return read_document(waiting).get("weights_sha256") == _checksum(weights.read_bytes())


def _complete_cut_off_save(folder: Path) -> None:
    if _was_cut_off(folder):
        (folder / NEXT_CARD_NAME).replace(folder / CARD_NAME)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
