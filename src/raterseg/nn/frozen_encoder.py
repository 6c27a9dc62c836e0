"""SAM 2.1's image encoder, which is never trained. A decoder on its features learns from a handful of images."""

import hashlib
import math
import re
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from timm.models.hieradet_sam2 import HieraDet
from torch import Tensor, nn
from torch.nn import functional as F

from raterseg.core.errors import RatersegError, argument, brief
from raterseg.nn.encoder import Pretraining
from raterseg.nn.sam_weights import FILE, NAME, sam_file

FROZEN_ENCODER = "sam2.1-hiera-tiny"
_STAGES = (1, 2, 7)
"""Blocks at 1/4, 1/8 and 1/16. The stage at 1/32 would double the size."""
_WIDTHS = (96, 192, 384)
_WINDOWS = (8, 4, 0)
"""At 1/16 an input is about as large as one of SAM's windows, so it is taken whole, and not padded to several."""
_DROPOUT = 0.4
"""Of whole channels. Without it, a decoder fits a few images by channels that say nothing about others."""
_TIMM_NAMES = {
    r"^vision_encoder\.backbone\.": "",
    r"layer_norm": "norm",
    r"proj_in": "fc1",
    r"proj_out": "fc2",
    r"projection": "proj",
}


class FrozenEncoder(nn.Module):
    """Feature maps at these strides. The images are enlarged as far as the finest needs, three channels at a time."""

    def __init__(self, channels: int, strides: tuple[int, ...], pretraining: Pretraining) -> None:
        super().__init__()
        self._strides, self._triples = strides, math.ceil(channels / 3)
        self._stages = [min(level, len(_STAGES) - 1) for level in range(len(strides))]
        self.widths = [self._triples * _WIDTHS[stage] for stage in self._stages]
        self.hiera = _hiera(pretraining)
        self.norms = nn.ModuleList(nn.BatchNorm2d(self._triples * width, affine=False) for width in _WIDTHS)
        self.memory = _Memory()

    def forward(self, images: Tensor) -> list[Tensor]:
        stages = self._remembered(images) if self.memory.capacity else self._encode(images)
        stages = [norm(maps) for norm, maps in zip(self.norms, stages, strict=True)]
        maps = (
            F.avg_pool2d(stages[stage], 2 ** (level - stage)) if level > stage else stages[stage]
            for level, stage in enumerate(self._stages)
        )
        return [F.dropout2d(each, _DROPOUT, self.training) for each in maps]

    def _encode(self, images: Tensor) -> list[Tensor]:
        channels = torch.arange(3 * self._triples, device=images.device).clamp(max=images.shape[1] - 1)
        pictures = images[:, channels].unflatten(1, (self._triples, 3)).flatten(0, 1)
        pictures = F.interpolate(pictures, scale_factor=4 / self._strides[0], mode="bilinear")
        stages = self.hiera.forward_intermediates(pictures, intermediates_only=True, output_fmt="NHWC")
        return [each.unflatten(0, (-1, self._triples)).movedim(1, 3).flatten(3).movedim(3, 1) for each in stages]

    def _remembered(self, images: Tensor) -> list[Tensor]:
        keys, known = [hashlib.blake2b(each.contiguous().numpy()).digest() for each in images], self.memory.features
        new = list({key: index for index, key in enumerate(keys) if key not in known}.items())
        for key, index in new:
            # One at a time, so that an image's features never depend on its batch, and a resumed run is exact.
            with torch.no_grad():
                known[key] = [maps.half() for maps in self._encode(images[index : index + 1])]
        stages = [torch.cat(parts).float() for parts in zip(*(known[key] for key in keys), strict=True)]
        for key in keys:
            known.move_to_end(key)
        while len(known) > self.memory.capacity:
            known.popitem(last=False)
        return stages


class _Memory:
    """The features of the latest inputs. Copies of a network share it."""

    def __init__(self) -> None:
        self.capacity = 0
        self.features = OrderedDict[bytes, list[Tensor]]()

    def __deepcopy__(self, memo: Any) -> "_Memory":
        return self


@contextmanager
def remembering(network: nn.Module, inputs: int) -> Iterator[None]:
    """Within this, a frozen encoder on the CPU encodes an input once, if it is among the last so many."""
    memories = [module.memory for module in network.modules() if isinstance(module, FrozenEncoder)]
    for memory in memories:
        memory.capacity = inputs // len(memories)
    try:
        yield
    finally:
        for memory in memories:
            memory.capacity = 0
            memory.features.clear()


def _hiera(pretraining: Pretraining) -> Any:
    with torch.device("meta"):
        hiera = HieraDet(
            num_classes=0,
            stages=_STAGES,
            window_spec=_WINDOWS,
            q_pool=len(_STAGES) - 1,
            global_att_blocks=(),
            weight_init="skip",
        )
    del hiera.head
    if pretraining:
        weights = _read(pretraining if isinstance(pretraining, Path) else _downloaded(), hiera.state_dict())
    else:
        weights = {name: _random(like, name) for name, like in hiera.state_dict().items()}
    # Half precision halves a stored model, and rounding now makes saving lossless.
    hiera.load_state_dict({name: tensor.half().float() for name, tensor in weights.items()}, assign=True)
    hiera.register_state_dict_post_hook(_in_half_precision)
    return hiera.requires_grad_(False)


def _downloaded() -> Path:
    return sam_file(f"Or choose another {argument('encoder')}, or random weights with {argument('pretrained', False)}.")


def _read(path: Path, wanted: dict[str, Tensor]) -> dict[str, Tensor]:
    try:
        stored = load_file(path)
        for theirs, ours in _TIMM_NAMES.items():
            stored = {re.sub(theirs, ours, name): tensor for name, tensor in stored.items()}
        return {name: stored[name].reshape(like.shape) for name, like in wanted.items()}
    except Exception as error:  # safetensors and torch each have their own
        raise RatersegError(
            f"{path}: does not hold the weights of {NAME} ({brief(error)}). Give the {FILE} from huggingface.co/{NAME}."
        ) from error


def _random(like: Tensor, name: str) -> Tensor:
    return 0.02 * torch.randn(like.shape) if like.ndim > 1 else torch.full(like.shape, float(name.endswith("weight")))


def _in_half_precision(module: nn.Module, tensors: dict[str, Tensor], prefix: str, metadata: Any) -> None:
    tensors.update({name: tensor.half() for name, tensor in tensors.items() if name.startswith(prefix)})
