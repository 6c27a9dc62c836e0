"""Image encoders from timm."""

import logging
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from raterseg.errors import RatersegError, argument, brief, unknown

Pretraining = bool | Path
"""Whether to download the encoder's pretrained weights, or the file that holds them."""


class Encoder(nn.Module):
    """A timm model's feature maps at these strides."""

    def __init__(self, name: str, channels: int, strides: tuple[int, ...], pretraining: Pretraining) -> None:
        super().__init__()
        _check_name(name)
        self.pretraining, levels = pretraining, list(range(len(strides)))
        self.features = _create(name, pretraining, in_chans=channels, features_only=True, out_indices=levels)
        self.widths: list[int] = self.features.feature_info.channels()
        self._frozen_norms: list[nn.Module] = []

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.features(images.contiguous(memory_format=torch.channels_last))

    def freeze_early_layers(self) -> None:
        """Fix the stem, the first stage and every batch normalisation."""
        last_early = self.features.feature_info.module_name(1)
        for name, module in self.features.named_children():
            module.requires_grad_(False)
            if name == last_early:
                break
        else:
            fix = argument("options", {"freeze": False})
            raise RatersegError(f"This encoder's stages cannot be told apart to freeze them. Add {fix}.")
        self._frozen_norms = [module for module in self.modules() if isinstance(module, nn.BatchNorm2d)]
        for norm in self._frozen_norms:
            norm.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "Encoder":
        super().train(mode)
        for norm in self._frozen_norms:
            norm.eval()
        return self


def _check_name(name: str) -> None:
    # Only registered names: timm would take `hf-hub:...` in a model file as an address to fetch.
    if ":" in name or not timm.is_model(name):
        raise unknown("encoder", name, timm.list_models())


def encoder_strides(name: str, deepest: int) -> tuple[int, ...]:
    """The strides of a timm model's feature maps, down to `deepest`."""
    _check_name(name)
    try:
        with torch.device("meta"):
            probe = timm.create_model(name, features_only=True).eval()
            maps = probe(torch.empty(1, 3, 64, 96))
        reductions: list[int] = probe.feature_info.reduction()
        fits = all(map_.shape[2:] == (64 // step, 96 // step) for map_, step in zip(maps, reductions, strict=True))
    except (RuntimeError, AssertionError, ValueError, TypeError) as error:
        raise RatersegError(f"The encoder '{name}' cannot be used ({error}). Choose a convolutional one.") from error
    if not fits or len(set(reductions)) < len(reductions):
        raise RatersegError(f"The encoder '{name}' gives no pyramid of feature maps. Choose a convolutional one.")
    if deepest not in reductions:
        raise RatersegError(f"The encoder '{name}' has no features at 1/{deepest}. Choose another.")
    return tuple(stride for stride in reductions if stride <= deepest)


def _create(name: str, pretraining: Pretraining, **arguments: Any) -> Any:
    if isinstance(pretraining, Path):
        return _create_from_file(name, pretraining, arguments)
    if not pretraining:
        return timm.create_model(name, **arguments)
    for noisy in ("timm", "huggingface_hub"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    try:
        return timm.create_model(name, pretrained=True, **arguments)
    except Exception as error:  # the hub client, its HTTP library and timm each have their own
        raise RatersegError(
            f"The pretrained weights of '{name}' could not be downloaded ({brief(error)}).\n"
            f"Give a local copy as {argument('encoder_weights')} (timm's model.safetensors, from huggingface.co/timm), "
            f"or train from random weights with {argument('pretrained', False)}."
        ) from error


def _create_from_file(name: str, path: Path, arguments: dict[str, Any]) -> Any:
    if not path.is_file():
        raise RatersegError(f"{path}: no such file. Give the weights of '{name}' as a .safetensors or .pth file.")
    try:
        # timm loads a feature extractor leniently, so a file of another network would pass unnoticed.
        whole = timm.create_model(name)
        stored = timm.models.load_state_dict(str(path), weights_only=True)
        classifier = whole.pretrained_cfg.get("classifier", ())
        wanted = {key: value for key, value in stored.items() if not key.startswith(classifier)}
        missing, extra = whole.load_state_dict(wanted, strict=False)
        if mismatches := [key for key in missing + extra if not key.startswith(classifier)]:
            raise ValueError(f"{len(mismatches)} tensors do not match, such as {mismatches[0]}")
        return timm.create_model(
            name, pretrained=True, pretrained_cfg_overlay={"state_dict": whole.state_dict()}, **arguments
        )
    except Exception as error:  # safetensors, pickle and torch each have their own
        raise RatersegError(
            f"{path}: does not hold plain weights of '{name}' ({brief(error)}). Check it and {argument('encoder')}."
        ) from error
