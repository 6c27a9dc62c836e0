"""Image encoders from timm."""

import logging
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from raterseg.core.errors import RatersegError, argument, brief, unknown
from raterseg.nn.blocks import conv_block

Pretraining = bool | Path
"""Whether to download the encoder's pretrained weights, or the file that holds them."""
Adapter = Literal["none", "windows", "tokens"]
"""How an encoder comes to give a pyramid for images of any size: as it is, with windows that timm pads as Swin needs,
or as a plain ViT, whose position embedding timm resizes."""

_ADAPTERS: dict[Adapter, dict[str, bool]] = {
    "none": {},
    "windows": {"strict_img_size": False},
    "tokens": {"dynamic_img_size": True},
}
# Stored models with a plain ViT are rebuilt from these two.
_TOKEN_STRIDES = (2, 4, 8, 16)
_STEM_WIDTHS = (16, 32, 64)


class Encoder(nn.Module):
    """A timm model's feature maps at these strides.

    A plain ViT has one scale. Its last tokens become the map at 1/16, and three convolutions give the finer ones.
    """

    def __init__(
        self, name: str, channels: int, strides: tuple[int, ...], pretraining: Pretraining, adapter: Adapter = "none"
    ) -> None:
        super().__init__()
        _check_name(name)
        self.pretraining, self.adapter = pretraining, adapter
        levels = [-1] if adapter == "tokens" else list(range(len(strides)))
        self.features = _create(
            name, pretraining, in_chans=channels, features_only=True, out_indices=levels, **_ADAPTERS[adapter]
        )
        stem_widths = _STEM_WIDTHS if adapter == "tokens" else ()
        self.stem = nn.ModuleList(conv_block(a, b, stride=2) for a, b in pairwise([channels, *stem_widths]))
        self.widths: list[int] = [*stem_widths, *self.features.feature_info.channels()]
        self._frozen_norms: list[nn.Module] = []

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [images.contiguous(memory_format=torch.channels_last)]
        if self.adapter != "tokens":
            return _feature_maps(self.features, maps[0])
        for block in self.stem:
            maps.append(block(maps[-1]))
        patch, stride = self.features.feature_info.reduction()[-1], _TOKEN_STRIDES[-1]
        if patch != stride:  # DINOv2's patches have 14 pixels
            images = F.interpolate(images, [side // stride * patch for side in images.shape[2:]], mode="bilinear")
        tokens = _feature_maps(self.features, images)[-1].movedim(1, -1)
        # A few of a trained ViT's tokens are far larger than the rest.
        return [*maps[1:], F.layer_norm(tokens, tokens.shape[-1:]).movedim(-1, 1)]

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
            if not self.pretraining:  # a new residual block's scale is 0, and frozen there it would never learn
                nn.init.ones_(norm.get_parameter("weight"))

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
    return probe_encoder(name, deepest)[0]


def probe_encoder(name: str, deepest: int) -> tuple[tuple[int, ...], Adapter]:
    """The strides of an encoder's feature maps, down to `deepest`, and the adapter that it needs."""
    _check_name(name)
    errors = []
    for adapter in _ADAPTERS:
        try:
            strides = _probed_strides(name, adapter)
        except (RuntimeError, AssertionError, ValueError, TypeError) as error:
            errors.append(error)
            continue
        if deepest not in strides:
            raise RatersegError(f"The encoder '{name}' has no features at 1/{deepest}. Choose another.")
        return tuple(stride for stride in strides if stride <= deepest), adapter
    raise RatersegError(
        f"The encoder '{name}' gives no feature maps for images of any size ({brief(errors[0])}). "
        "Choose a convolutional one, or a Swin, PVT or ViT."
    ) from errors[0]


def _probed_strides(name: str, adapter: Adapter) -> tuple[int, ...]:
    """Found by a pass that computes only shapes."""
    with torch.device("meta"):
        probe = timm.create_model(name, features_only=True, **_ADAPTERS[adapter]).eval()
        strides = tuple(probe.feature_info.reduction())
        shape = (4 * strides[-1], 6 * strides[-1]) if adapter == "tokens" else (64, 96)
        maps = _feature_maps(probe, torch.empty(1, 3, *shape))
    if any(map_.shape[2:] != (shape[0] // step, shape[1] // step) for map_, step in zip(maps, strides, strict=True)):
        raise ValueError("its maps are not fractions of the image's size")
    if len(set(strides)) != (1 if adapter == "tokens" else len(strides)):
        raise ValueError("its maps form no pyramid")
    return _TOKEN_STRIDES if adapter == "tokens" else strides


def _feature_maps(features: Any, images: Tensor) -> list[Tensor]:
    has_channels_last = getattr(features, "output_fmt", None) == "NHWC"
    return [map_.movedim(-1, 1) if has_channels_last else map_ for map_ in features(images)]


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
